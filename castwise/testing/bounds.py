"""`error_bound` and `assert_close`: from a Python function to its evaluated IR."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp

from castwise import tracebacks
from castwise.api.jit import JIT_OPTIONS, Jitted, jit
from castwise.api.lowered import Lowered
from castwise.dialects import function
from castwise.dialects.function import float64_form
from castwise.errors import ArgumentError, DeviceError, DTypeError, Error, TraceError, failed_check
from castwise.frontend.program import Built, Result
from castwise.frontend.python import trees
from castwise.frontend.tracing.operands import host_array
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes
from castwise.passes import pipeline
from castwise.runtime.selection import select_device
from castwise.testing.compare import doubt_about, exact_and_bound, has_wide_bound, problem_with
from castwise.testing.evaluate import BoundedFunction, Outcome, has_double
from castwise.testing.picks import Picker


class MismatchError(Error, AssertionError):
    """A result is not one that its program can give."""


class WideBoundError(Error, AssertionError):
    """A result is within its bound, but so would a wrong one be."""


class ErrorBound(NamedTuple):
    """Both are nested as the function's result is."""

    exact: Any
    """The value without rounding errors. A cast that the function asks for does round."""
    bound: Any
    """The largest `abs(result - exact)` of a correct result, for each element."""


class _Evaluation(NamedTuple):
    program: BoundedFunction
    outcomes: list[Outcome]
    structure: trees.Structure
    leaves: list[Any]
    """For each leaf of the function's result: a `Result`, or a value that Python computed."""


def _evaluate(
    fn: Any, args: tuple[Any, ...], accumulate: str, given: dict[str, Any], numpy: bool = True
) -> _Evaluation:
    if accumulate not in ("wide", "narrow"):
        raise ArgumentError(f"accumulate must be 'wide' or 'narrow', not {accumulate!r}")
    options = {name: given.pop(name) for name in JIT_OPTIONS if name in given}
    # A copy, so that the trace made here is not counted as one of the caller's.
    jitted = fn.with_options(**options) if isinstance(fn, Jitted) else jit(fn, **options)

    def bounded(lowered: Lowered) -> _Evaluation:
        module = lowered.module()
        pipeline.lower(module, "array")
        func = function.first_function(module)
        arguments = [
            x if isinstance(x, int | float | complex) else np.asarray(x) for x in lowered.arguments
        ]
        float64 = _float64(func, fn, jitted.device)
        narrow = accumulate == "narrow"
        return _nested(lowered, BoundedFunction(func, arguments, narrow, float64, numpy))

    lowered = _lower(jitted, args, given)
    try:
        return bounded(lowered)
    except Error as error:
        if error.raises in lowered.program.errors:
            raise lowered.program.errors[error.raises]() from None
        if error.raises not in lowered.program.retried:
            raise
    return bounded(jitted._cache.lower(args, given, unroll=True))  # as a call would


def _nested(lowered: Lowered, program: BoundedFunction) -> _Evaluation:
    traced, outcomes = lowered.program, program.evaluate()
    for port, outcome in zip(function.result_ports(program.func), outcomes):
        if port.raises and outcome.values.exact:
            raise failed_check(port.raises)
    written = {write.leaf: Result(write.position, False) for write in traced.writes}

    def build(results: Sequence[Any]) -> list[Any]:
        return [value for _, value in _leaves(lowered.nest(results), traced.structure, "")]

    exact = [np.asarray(outcome.values.exact) for outcome in outcomes]
    leaves, picker = build(exact), Picker(build, exact)
    for k, output in enumerate(traced.outputs):
        if (result := traced.result_at(output)) is not None:
            leaves[k] = result._replace(scalar=result.scalar or result is not output)
        elif type(output) is Slot and output in written:  # an argument that was written to
            leaves[k] = written[output]
        elif type(output) is Built:
            leaves[k] = picker.of(k, leaves[k])
    program = dataclasses.replace(program, picks=picker.picks)
    whole = trees.unflatten(traced.structure, leaves)
    leaves, structure = trees.flatten(whole, lambda leaf: type(leaf) is Result)
    return _Evaluation(program, program.with_picks(outcomes), structure, leaves)


def _lower(jitted: Jitted[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Lowered:
    """The host computes with lone numbers, which leaves no IR to bound, so they become arrays."""
    lowered = jitted.lower(*args, **kwargs)
    leaves, structure = trees.flatten(args)
    if all(map(lowered.program.result_at, lowered.program.outputs)):
        return lowered
    # Beside an array or a narrower scalar, a double array would change the dtypes.
    kinds: tuple[type, ...] = (np.float16, np.float32, np.complex64)
    if not any(isinstance(leaf, kinds) or getattr(leaf, "ndim", 0) for leaf in leaves):
        kinds = (float, complex)
    arrays = [np.asarray(leaf) if isinstance(leaf, kinds) else leaf for leaf in leaves]
    if all(map(operator.is_, arrays, leaves)):
        return lowered
    try:
        return jitted.lower(*trees.unflatten(structure, arrays), **kwargs)
    except TraceError:  # Python branches on one, or hands it to `math`
        return lowered


def _float64(func: FuncOp, fn: Any, device: Any) -> str:
    """Under `auto` it is the device that decides. Without one, float64 is taken to be native."""
    if function.options_of(func).fp64 != "auto":
        return float64_form(func)
    if has_double(func) and (isinstance(fn, Jitted) or device is not None):
        try:
            function.set_target(func, select_device(device).target)
        except DeviceError:
            if device is not None:
                raise
        else:
            return float64_form(func)
    return "native"


@tracebacks.entry
def error_bound(
    fn: Callable[..., Any], /, *args: Any, accumulate: str = "wide", **options: Any
) -> ErrorBound:
    """The exact value of `fn(*args)`, and for each element how far a correct result can be from it.

    The bound holds for any order of summation, and needs no device. It is infinite where a result
    may overflow, or may or may not be NaN.

    accumulate: "wide" if sums of float16, bfloat16 and complex32 are kept in float32 until their
        last rounding, as castwise keeps them; "narrow" if every step may round to the narrow type.
    options: `jit`'s, by default those of `fn` if it is jitted. Other keywords are passed to `fn`.
    """
    found = _evaluate(fn, args, accumulate, options)

    def pair(leaf: Any) -> tuple[Any, Any]:
        if type(leaf) is not Result:
            return leaf, 0.0
        exact, bound = exact_and_bound(found.outcomes[leaf.position])
        return (exact[()], bound[()]) if leaf.scalar else (exact, bound)

    pairs = [pair(leaf) for leaf in found.leaves]
    return ErrorBound(*(trees.unflatten(found.structure, (p[k] for p in pairs)) for k in (0, 1)))


@tracebacks.entry
def assert_close(
    result: Any, fn: Callable[..., Any], /, *args: Any, accumulate: str = "wide", **options: Any
) -> None:
    """Raises an `AssertionError` unless `result` is within `error_bound(fn, *args, ...)`.

    `result` may come from anywhere, in any numeric dtype. The error shows the worst element, its
    bound, and the line of `fn` that adds most to that bound. It is also raised where the bound has
    grown too wide to judge by, as over a long iteration.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    found = _evaluate(fn, args, accumulate, options)
    _compare(result, found)
    _refuse_wide_bounds(result, found)


def assert_as_promised(result: Any, fn: Callable[..., Any], /, *args: Any, **options: Any) -> None:
    """For castwise's own tests: `assert_close`, without what it allows only for NumPy's sake."""
    __tracebackhide__ = True
    _compare(result, _evaluate(fn, args, "wide", options, numpy=False))


def _compare(result: Any, found: _Evaluation) -> None:
    __tracebackhide__ = True
    for (name, given), leaf in zip(_leaves(result, found.structure, "result"), found.leaves):
        if type(leaf) is Result:
            values, outcome = _as_numbers(given, name), found.outcomes[leaf.position]
            if problem := problem_with(values, name, outcome, found.program, leaf.position):
                raise MismatchError(problem)
        elif not (np.array_equal(given, leaf) or (given != given and leaf != leaf)):
            raise MismatchError(f"{name} is {given!r}, but the function gives {leaf!r}")


def _refuse_wide_bounds(result: Any, found: _Evaluation) -> None:
    __tracebackhide__ = True
    smooth: list[Outcome] = []
    for (name, given), leaf in zip(_leaves(result, found.structure, "result"), found.leaves):
        if type(leaf) is Result and has_wide_bound(outcome := found.outcomes[leaf.position]):
            smooth = smooth or found.program.evaluate_smoothly()
            if doubt := doubt_about(_as_numbers(given, name), name, outcome, smooth[leaf.position]):
                raise WideBoundError(doubt)


def _as_numbers(given: Any, name: str) -> Any:
    """Long double is allowed, since an exact value may be one."""
    if getattr(given, "dtype", None) in (np.longdouble, np.clongdouble):
        return np.asarray(given)
    try:
        values = np.asarray(host_array(given))
        return values.astype(dtypes.wide(dtypes.supported(values.dtype)), copy=False)
    except DTypeError as error:
        error.message = f"{name}: {error.message}"
        raise


def _leaves(given: Any, structure: trees.Structure, name: str) -> Iterator[tuple[str, Any]]:
    """The parts of `given` in the order of the function's own. A list may stand for a tuple."""
    if structure is None:
        yield name, given
        return
    kind, keys, children = structure
    if issubclass(kind, dict):
        if not isinstance(given, Mapping) or set(given) != set(keys):
            raise MismatchError(f"{name} should be a dict with the keys {list(keys)}")
    elif not isinstance(given, tuple | list) or len(given) != len(children):
        raise MismatchError(f"{name} should be a {kind.__name__} of {len(children)} items")
    for key, child in zip(keys or range(len(children)), children):
        yield from _leaves(given[key], child, f"{name}[{key!r}]")
