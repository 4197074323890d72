"""What must hold for every generated program. Each check raises an AssertionError."""

import contextlib
from dataclasses import replace
from functools import partial

import numpy as np

import castwise as cw
from castwise.dialects import function
from castwise.ir import dtypes
from castwise.testing.bounds import WideBoundError, assert_as_promised
from generated.case import namespace, quietly

_REFUSALS = ("has no emulation", "float32's range", 'promotion="strict" forbids')
_SWAPPED_VIEW = "in the other byte order"


def check(case, device):
    """False if the case is refused for needing more than its options allow."""
    with quietly():
        try:
            check_trace(case)
        except cw.Error as error:
            if _SWAPPED_VIEW not in str(error):
                raise
            return False
        for program in case.programs:
            if program.flavour == "gradient":
                check_gradient(replace(case, programs=[program]))
        try:
            check_device(case, device.with_target(**case.features))
        except cw.Error as error:
            if not any(words in str(error) for words in _REFUSALS):
                raise
            return False
    return True


def _without_gradients(case):
    return replace(case, programs=[p for p in case.programs if p.flavour != "gradient"])


def _flat(results):
    return [np.asarray(result) for each in results for result in each]


def _native(dtype):
    return dtypes.supported(dtype).name


def _traced_dtypes(compiled, arguments):
    lowered = compiled.lower(*arguments)
    types = function.result_types(next(function.functions(lowered.module())))
    return [_native(each.dtype) for results in lowered.nest(types) for each in results]


def check_trace(case):
    """NumPy's own results have the traced dtypes and shapes, and are within the traced bound."""
    program, fresh = _without_gradients(case).load()
    expected, compiled = program(*fresh()), cw.jit(program, promotion="numpy", fp64="require")
    found, wanted = _traced_dtypes(compiled, fresh()), [_native(x.dtype) for x in _flat(expected)]
    assert found == wanted, f"traced dtypes {found} are not NumPy's {wanted}"
    with contextlib.suppress(WideBoundError):  # a random program may lose every digit
        cw.testing.assert_close(expected, compiled, *fresh(), accumulate="narrow")


def check_gradient(case):
    """In double precision, the traced gradient agrees with NumPy's finite differences."""
    program, fresh = case.load()
    scope, rng = namespace(), np.random.default_rng(0)
    exec("\n".join(case.programs[0].loss("loss")), scope)

    def noise(x):
        parts = rng.normal(size=(2, *x.shape))
        return np.asarray(
            parts[0] + 1j * parts[1] if dtypes.kind(dtypes.supported(x.dtype)) == "c" else parts[0]
        )

    # Narrow numbers often tie, where a maximum has no derivative.
    point, direction = [noise(x) for x in fresh()], [noise(x) for x in fresh()]
    (gradient,), _ = cw.testing.error_bound(program, *point, promotion="numpy")
    terms = [np.real(np.conj(g) * d) for g, d in zip(gradient, direction)]

    def difference(step):
        ahead, behind = (
            scope["loss"]([np.asarray(x + h * d) for x, d in zip(point, direction)])
            for h in (step, -step)
        )
        return (ahead - behind) / (2 * step)

    estimates = [difference(step) for step in (1e-5, 1e-6, 1e-7, 1e-8)]
    traced, scale = sum(map(np.sum, terms)), 1 + sum(np.sum(abs(term)) for term in terms)
    # Differences that disagree with each other have stepped over a kink, or are lost in rounding.
    if np.ptp(estimates) > 0.01 * (1 + np.max(np.abs(estimates))):
        return
    allowed = 1e-6 * scale + np.ptp(estimates)
    assert not abs(traced - estimates[-2]) > allowed, f"gradient {traced}, differences {estimates}"
    assert np.isfinite(traced) or not np.isfinite(allowed), "the gradient is not finite"


def check_device(case, device):
    program, fresh = case.load()
    compiled = cw.jit(program, device=device, **case.options)
    for growth in case.growths():
        _check_call(case, device, compiled, growth, partial(fresh, growth))


def _check_call(case, device, compiled, growth, fresh):
    given = fresh()
    if case.on_device:
        given = [cw.asarray(x, device) if isinstance(x, np.ndarray) else x for x in given]
    results = compiled(*given)
    found = [_native(x.dtype) for x in _flat(results)]
    wanted = _traced_dtypes(compiled.with_options(), fresh())
    assert found == wanted, f"dtypes {found} are not the traced {wanted}"
    assert_as_promised(results, compiled, *fresh())
    if case.on_device and not (device.target.double and case.options["fp64"] == "auto"):
        return
    names = [name for each in case.programs for name in each.arguments]
    after, before = dict(zip(names, given)), dict(zip(names, fresh()))
    for each, returned in zip(case.programs, results):
        _check_arguments(each, returned, before, after)
        if each.flavour == "exact" and _has_one_answer(case, device.target):
            alone, arguments = replace(case, programs=[each]).load()
            for name, result, expected in zip(each.results, returned, alone(*arguments(growth))[0]):
                _assert_same(result, expected, f"{name} is not exactly NumPy's")


def _check_arguments(program, returned, before, after):
    """The caller sees the writes to arguments, and gradients have their arguments' types."""
    for position, name in enumerate(program.arguments):
        if program.flavour == "gradient":
            gradient, argument = returned[position], before[name]
            same = (_native(gradient.dtype), gradient.shape) == (
                _native(argument.dtype),
                argument.shape,
            )
            assert same, f"the gradient for {name} has another dtype or shape"
        elif name in program.results:
            _assert_same(after[name], returned[program.results.index(name)], f"{name} is stale")
            continue
        if program.flavour == "gradient" or not program.mutates:
            _assert_same(after[name], before[name], f"{name} was written to")


def _has_one_answer(case, target):
    options = case.options
    as_numpy = options["promotion"] == "numpy" and not options["fast_math"]
    return as_numpy and target.subnormals and target.double and options["fp64"] == "auto"


def _assert_same(found, wanted, message):
    found, wanted = (np.asarray(x) for x in (found, wanted))
    found, wanted = (x.astype(dtypes.wide(dtypes.supported(x.dtype))) for x in (found, wanted))
    np.testing.assert_array_equal(found, wanted, message, strict=True)
