"""Makes a failing case small, in fewer tries than Hypothesis takes: each costs driver builds."""

from dataclasses import replace

from generated.case import Case, defined_by, names_in

_DEFAULTS = {"promotion": "numpy", "fp64": "auto", "fast_math": False}


def _pruned(program):
    """Without what the results do not need. A write may reach any variable, so it stays."""
    needed, kept = set(program.results), []
    for statement in reversed(program.statements):
        if defined_by(statement) in (None, *needed):
            needed.update(names_in(statement))
            kept.insert(0, statement)
    arguments = {name: maker for name, maker in program.arguments.items() if name in needed}
    return replace(program, arguments=arguments, statements=kept)


def _smaller_programs(program):
    statements, results = program.statements, program.results
    for name in dict.fromkeys([*filter(None, map(defined_by, statements)), *results]):
        if results != [name]:
            yield replace(program, results=[name])
    for k, statement in enumerate(statements):
        name, rest = defined_by(statement), statements[k + 1 :]
        if name is None:
            yield replace(program, statements=statements[:k] + rest)
        elif name not in results:  # its operand stands in for it
            rest = [line.replace(name, names_in(statement)[1]) for line in rest]
            yield replace(program, statements=statements[:k] + rest)


def _smaller_cases(case):
    programs = case.programs
    if len(programs) > 1:
        yield from (replace(case, programs=[program]) for program in programs)
    for k, program in enumerate(programs):
        for smaller in _smaller_programs(program):
            yield replace(case, programs=[*programs[:k], _pruned(smaller), *programs[k + 1 :]])
    if case.on_device:
        yield replace(case, on_device=False)
    if case.growth:
        yield replace(case, growth=0)
    if case.features:
        yield replace(case, features={})
    for name, default in _DEFAULTS.items():
        if case.options[name] != default:
            yield replace(case, options=case.options | {name: default})


def shrink(case, error, check, tries=60):
    """The smallest case found on which `check` raises the same kind of error, and that error."""
    candidates = _smaller_cases(case)
    for _ in range(tries):
        if (smaller := next(filter(Case.runs_in_numpy, candidates), None)) is None:
            break
        try:
            check(smaller)
        except Exception as other:
            if type(other) is type(error):
                case, error, candidates = smaller, other, _smaller_cases(smaller)
    return case, error
