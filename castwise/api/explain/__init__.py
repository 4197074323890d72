"""`cw.explain`: the types and the kernels of a call, by source line."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from castwise import tracebacks
from castwise.api.explain.control import control_entries
from castwise.api.explain.launches import kernel_entries
from castwise.api.explain.lines import line_entries
from castwise.api.explain.origins import float64_origins
from castwise.api.explain.report import Entry, Note, Report, label_of, source_at
from castwise.api.explain.traffic import traffic_of
from castwise.api.jit import JIT_OPTIONS, Jitted, jit
from castwise.dialects import function
from castwise.dialects.array import mode_of
from castwise.dialects.function import level_of
from castwise.dialects.promotion import describe
from castwise.dialects.target import Target
from castwise.errors import Error, Place
from castwise.passes import pipeline


def _interface(func: FuncOp) -> str:
    takes = zip(function.argument_ports(func), function.argument_types(func))
    gives = zip(function.result_ports(func), function.result_types(func))
    arguments = (f"{port.name}: " * bool(port.name) + describe(port.host or t) for port, t in takes)
    results = (describe(port.host or tensor) for port, tensor in gives if not port.raises)
    return f"{func.sym_name.data}({', '.join(arguments)}) -> {', '.join(results) or 'None'}"


def _settings(func: FuncOp) -> str:
    target, options, mode = function.target_of(func), function.options_of(func), mode_of(func)
    has = {"double": target.double, "half": target.half, "float32 subnormals": target.subnormals}
    features = ", ".join("no " * (not present) + name for name, present in has.items())
    working = f" (working float {mode.working.name})" * (mode.name != "numpy")
    return (
        f'For {target.name} ({features}), with promotion="{options.promotion}"{working}, '
        f'fp64="{options.fp64}"'
        + ", fast_math=True" * options.fast_math
        + ", tune=True" * options.tune
    )


def _draw_entries(draws: Iterable[tuple[Place, str]]) -> list[Entry]:
    notes: dict[Place, dict[Note, None]] = {}
    for place, text in sorted(draws):
        notes.setdefault(place._replace(column=0), {})[Note("draw", text)] = None
    return [Entry(label_of(line), source_at(line), list(notes[line])) for line in notes]


def explain_module(
    module: ModuleOp,
    as_numpy: FuncOp | None = None,
    unrolled: Iterable[tuple[Place | None, str]] = (),
    lower: Callable[[ModuleOp, str], None] = pipeline.lower,
    draws: Iterable[tuple[Place, str]] = (),
) -> Report:
    """The report for IR of any level, with the target and the sizes that its function holds."""
    func = function.first_function(module)
    summary, sections = [_interface(func), _settings(func)], {}
    if level_of(func) == "array":
        summary += float64_origins(func)
        sections["Types"] = line_entries(func, as_numpy)
    copy = module.clone()
    lowered: FuncOp | None = None
    try:
        lower(copy, "kernel")
        traffic = traffic_of(function.first_function(copy))
        pipeline.run(copy, (each() for each in pipeline.STAGES["ocl"]))
        lowered = function.first_function(copy)
    except Error as error:  # still report the types, which often show why it is refused
        summary.append(f"It does not compile: {error}")
    if control := control_entries(func, lowered, unrolled):
        sections["Loops and branches"] = control
    if drawn := _draw_entries(draws):
        sections["Random draws"] = drawn
    if lowered is not None:
        kernels = kernel_entries(lowered, traffic)
        sections[f"{len(kernels)} kernel{'s' * (len(kernels) != 1)}"] = kernels
    return Report(summary, sections)


@tracebacks.entry
def explain(
    fn: Callable[..., Any], /, *args: Any, target: str | Target | None = None, **options: Any
) -> Report:
    """Says what `jit` makes of this call, without running it. Print the report, or display it.

    `options` are `jit`'s; any other keyword goes to `fn`. A named `target` needs no device.
    """
    chosen = {name: options.pop(name) for name in JIT_OPTIONS if name in options}
    jitted = (fn if isinstance(fn, Jitted) else jit(fn)).with_options(**chosen)
    lowered = jitted.lower(*args, target=target, **options)
    module, as_numpy = lowered.module(), None
    function.set_target(function.first_function(module), lowered.target)
    if jitted.options.promotion != "numpy":
        try:
            plain = jitted.with_options(promotion="numpy").lower(*args, **options)
        except Error:  # NumPy's wider types may not fit an `out=`; each op still has its own note
            pass
        else:
            as_numpy = function.first_function(plain.module())
    unrolled = [each[:2] for each in lowered.program.unrolled]
    return explain_module(module, as_numpy, unrolled, lowered._lower, lowered.program.draws)
