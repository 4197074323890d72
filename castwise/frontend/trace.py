"""Runs a Python function on tracers, and gives the program that it stands for."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from castwise.dialects.function import Options, Port
from castwise.dialects.promotion import Mode, working_float
from castwise.errors import Error, Place, PlainArrayError, TraceError
from castwise.frontend.arguments import ArrayKind, DescribedCall, Static, leaf_names
from castwise.frontend.numpy import interception, labelled, makers
from castwise.frontend.numpy.catalogue import NUMPY
from castwise.frontend.program import Result, TracedProgram, Write
from castwise.frontend.python import frames, trees
from castwise.frontend.python.captures import Captures
from castwise.frontend.tracing import context, primitives
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.emit import Listing
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.operands import listed_dtype
from castwise.frontend.tracing.scalars import (
    HostScalar,
    from_slot,
    is_number,
    sample_of,
    scalar_type,
)
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.types import Tensor


class _ListTracer(Tracer):
    """A list of numbers is an array, but its items are Python numbers, as they are in NumPy."""

    __slots__ = ("slot",)
    slot: Slot

    def __getitem__(self, key: Any) -> Any:
        trace = self.cell.trace
        if not isinstance(key, int) or self.cell.first_write is not None:
            return super().__getitem__(key)
        super().__getitem__(key)  # checks the bounds
        item = trace.tape.record(trace.values, operator.getitem, self.slot, operator.index(key))
        return from_slot(trace, item)

    def forced(self, message: str | None = None) -> Any:
        trace = self.cell.trace
        if self.cell.first_write is not None or trace is not context.THREAD.trace:
            return super().forced(message)
        trace.force(trace.tape.record(trace.values, copy.deepcopy, self.slot))
        return np.array(trace.values[self.slot])

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(self.cell.trace.symbols.pin(self.dims[0])))


def _unwrapped(function: Callable[..., Any]) -> Any:
    """The Python function that does the work, or else `function` itself."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _unwrapped(function.func)
    method = type(function).__call__
    return method if inspect.isfunction(method) else function


def _mode(promotion: str, arrays: Sequence[Any], numbers: Sequence[Any]) -> Mode:
    """From the dtypes of a call's arrays, and its numbers."""
    scalars = [scalar_type(number, Mode(promotion)) for number in numbers]
    return Mode(promotion, working_float([*arrays, *(t.dtype for t in scalars if not t.weak)]))


def _compacted(values: Any, axes: tuple[int, ...]) -> Any:
    return values[tuple(slice(1 if axis in axes else None) for axis in range(values.ndim))]


def _array_argument(trace: Trace, slot: Slot, kind: ArrayKind, name: str) -> Tracer:
    dims = tuple(map(trace.symbols.fresh, kind.shape))
    stored = tuple(1 if axis in kind.repeated else extent for axis, extent in enumerate(dims))
    source, dtype = slot, kind.dtype
    if kind.repeated:
        source = trace.tape.record(trace.values, _compacted, slot, kind.repeated)
    elif kind.listed:
        dtype = listed_dtype(trace.values[slot], dtype, trace.mode)
        source = trace.tape.record(trace.values, np.asarray, slot, dtype)
    port = Port(name, order=kind.order)
    node = trace.input(slot, Tensor(dtype, stored), port, source, known=False)
    tracer = _ListTracer(node) if kind.listed else Tracer(node)
    tracer.cell.order, tracer.cell.strides, tracer.scalar = kind.order, kind.strides, False
    if isinstance(tracer, _ListTracer):
        tracer.slot = slot
    return primitives.broadcast(tracer, dims) if kind.repeated else tracer


def _stand_ins(
    trace: Trace, call: DescribedCall, names: list[str], same: Mapping[int, int]
) -> list[Any]:
    given: list[Any] = []
    for k, (leaf, kind, name) in enumerate(zip(call.leaves, call.kinds, names)):
        if k in same:
            given.append(given[same[k]])
        elif isinstance(kind, Static):
            given.append(leaf)
        elif isinstance(kind, type):
            tensor = scalar_type(leaf, trace.mode)
            trace.input(Slot(k), tensor, Port(name, scalar=not tensor.weak), Slot(k))
            given.append(HostScalar(trace, Slot(k)))
        else:
            given.append(_array_argument(trace, Slot(k), kind := ArrayKind(*kind), name))
            if kind.swapped:
                trace.swapped.add(trace.inputs[Slot(k)].node)
        if isinstance(kind, tuple):
            given[k] = labelled.argument(given[k], Slot(k), ArrayKind(*kind).labels)
    return given


def trace_call(
    function: Callable[..., Any],
    call: DescribedCall,
    options: Options,
    captures: Captures,
    *,
    same: Mapping[int, int] | None = None,
    loose: bool = False,
    place: Place | None = None,
) -> TracedProgram:
    """`same` maps a leaf to an earlier one that is the same array.

    With `loose`, numbers from outside the function are passed at run time, since they change.
    """

    def attempt(*, thorough: bool) -> TracedProgram:
        trace = _start(call, options, place or definition_place(function))
        trace.forced, trace.thorough = loose, thorough
        with interception.intercepting(captures, thorough):
            program = _record(trace, function, call, options, captures, same or {})
        captures.accept_growth()
        return program

    try:
        return attempt(thorough=False)
    except PlainArrayError:
        # A tracer met a plain array where NumPy does not dispatch, as in `TABLE[codes]`. The cure
        # is to replace plain arrays too. That is slower and easier to notice, so it is tried last.
        pass
    return attempt(thorough=True)


def definition_place(function: Callable[..., Any]) -> Place:
    """Where the user defined the function, or else the user's line that is running."""
    code = getattr(_unwrapped(function), "__code__", None)
    if code and frames.is_users_file(code.co_filename):
        return Place(code.co_filename, code.co_firstlineno)
    return frames.user_place(Place("<function>", 1), None)


def _start(call: DescribedCall, options: Options, place: Place) -> Trace:
    kinds = [ArrayKind(*kind) for kind in call.kinds if isinstance(kind, tuple)]
    numbers = [leaf for leaf, kind in zip(call.leaves, call.kinds) if isinstance(kind, type)]
    mode = _mode(options.promotion, [kind.dtype for kind in kinds if not kind.listed], numbers)
    return Trace(mode, call.leaves, place, labelled.minding_labels(NUMPY))


def _record(
    trace: Trace,
    function: Callable[..., Any],
    call: DescribedCall,
    options: Options,
    captures: Captures,
    same: Mapping[int, int],
) -> TracedProgram:
    options = dataclasses.replace(options, working_float=dtypes.name_of(trace.mode.working))
    names = leaf_names(function, call.structure)
    states, trace.root = captures.stream_states(), sys._getframe()
    try:
        with context.recording(trace):
            given = _stand_ins(trace, call, names, same)
            args, kwargs = trees.unflatten(call.structure, given)
            returned = interception.with_promotion(function, *args, **kwargs)
            leaves, structure = trees.flatten(returned)
            results, outputs, writes = _results(trace, given, leaves)
    except Error as error:
        error.place = (
            error.place or frames.blamed_place(error.__traceback__) or definition_place(function)
        )
        raise
    except ValueError as error:
        # NumPy hides the refusal behind its own error when one element of an array is assigned.
        if not isinstance(cause := error.__cause__, Error):
            raise
        cause.place = frames.blamed_place(error.__traceback__)
        raise cause from None
    finally:
        trace.root = None

    trace.symbols.finish()
    nodes = trace.graph.needed_for(node for node, _ in results)
    needed = set(nodes)
    inputs = [
        each
        for key, each in trace.inputs.items()
        if each.node in needed or (type(key) is Slot and key < len(given))
    ]
    name = getattr(_unwrapped(function), "__name__", "function")
    arguments = [(node, port) for node, port, _ in inputs]
    listing = Listing(name, trace.place, options, trace.symbols, nodes, arguments, results)
    sources = [source for _, _, source in inputs]
    volatile = trace.volatile or states != captures.stream_states()
    return TracedProgram(
        listing, trace.tape, sources, outputs, structure, writes, names, captures, volatile
    )


def inline(function: Callable[..., Any], promotion: str, args: Any, kwargs: Any) -> Any:
    """Calls a jitted function from within a trace. It keeps its own promotion rules."""
    trace = context.current()
    leaves, structure = trees.flatten((args, kwargs))
    leaves = [_as_argument(leaf) for leaf in leaves]
    arrays = [leaf.dtype for leaf in leaves if isinstance(leaf, Tracer)]
    numbers = [sample_of(leaf) for leaf in leaves if is_number(leaf)]
    args, kwargs = trees.unflatten(structure, leaves)
    outer = trace.mode
    own = _mode(promotion, arrays, [number for number in numbers if not isinstance(number, bool)])
    trace.mode = own if arrays else Mode(promotion, outer.working)
    try:
        return interception.with_promotion(function, *args, **kwargs)
    finally:
        trace.mode = outer


def _as_argument(leaf: Any) -> Any:
    """A captured array becomes a tracer, so that the nested function can treat it as its own."""
    if isinstance(leaf, Tracer) or is_number(leaf) or not hasattr(type(leaf), "__array__"):
        return leaf
    return labelled.lifted(leaf) if labelled.signature(leaf) else makers.asarray(leaf)


def _results(
    trace: Trace, given: list[Any], leaves: list[Any]
) -> tuple[list[tuple[Node, Port]], list[Any], list[Write]]:
    """The IR function's results, and how the returned leaves and the writes map to them."""
    arrays = {k: g for k, g in enumerate(given) if isinstance(g, Tracer) and k in trace.inputs}
    written = {k: array for k, array in arrays.items() if array.cell.first_write is not None}
    results: list[tuple[Node, Port]] = []
    seen: dict[int, Any] = {id(array): Slot(k) for k, array in written.items()}

    def output(leaf: Any) -> Any:
        if type(leaf) is HostScalar:
            leaf.sample  # noqa: B018 (refuses one of another trace)
            return leaf.slot
        if leaf is None or is_number(leaf) or isinstance(leaf, str | bytes | type | np.dtype):
            return leaf
        if id(leaf) not in seen:
            if not (hasattr(leaf, "__array__") or isinstance(leaf, extents.Expr)):
                raise TraceError(
                    f"cannot return a {type(leaf).__name__}; return arrays and numbers, "
                    "in tuples, lists and dicts"
                )
            value = primitives.asarray(leaf)
            seen[id(leaf)] = Result(len(results), value.scalar)
            results.append((value.node, Port()))
        return seen[id(leaf)]

    outputs = [output(leaf) for leaf in leaves]
    writes, positions = [], {key: position for position, key in enumerate(trace.inputs)}
    for k, array in written.items():
        since, place = array.cell.first_write or 0, array.cell.written_at or trace.place
        used = (j for j, other in arrays.items() if j in written or other.cell.last_read >= since)
        writes.append(Write(k, len(results), tuple(j for j in used if j != k), place))
        results.append((array.cell.node, Port(writes=positions[k])))
    results += [(node, Port(raises=message)) for node, message in trace.checks.items()]
    return results, outputs, writes
