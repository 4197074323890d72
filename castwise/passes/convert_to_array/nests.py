"""Converts a structured op: a nest of loops over operands that affine maps index.

As many of the loops as can be become axes of whole tensors. The others stay loops, in their order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineDimExpr, AffineExpr

from castwise.errors import IRError
from castwise.ir.extents import Index, Shape
from castwise.passes.convert_to_array import access
from castwise.passes.convert_to_array.arithmetic import affine_value
from castwise.passes.convert_to_array.control import loops
from castwise.passes.convert_to_array.converter import Converter
from castwise.passes.convert_to_array.emitter import Emitter, Points, joined, plainest
from castwise.passes.convert_to_array.reductions import reduced
from castwise.passes.convert_to_array.selections import Selection, selected
from castwise.rewriting.builder import Value

Map = Sequence[AffineExpr]


class Outcome(NamedTuple):
    """What a body gives for one output."""

    value: Value
    term: Value | None = None
    """What its combiner joins to the total, or what its selection may put in its place."""


class Body(NamedTuple):
    run: Callable[[list[Value]], list[Outcome]]
    """It takes an element of each input, and then of each output."""
    combiners: Sequence[str]
    """For each output, the name of the op that joins it with a term in any order, or ""."""
    needs_single_points: bool = False
    selection: Selection | None = None


class Nest(NamedTuple):
    inputs: list[Value]
    outputs: list[Value]
    maps: Sequence[Map]
    """For each input, and then each output."""
    depth: int
    body: Body


def _loop_extents(emitter: Emitter, nest: Nest) -> Shape:
    found: list[list[Index]] = [[] for _ in range(nest.depth)]
    for operand, mapping in zip([*nest.inputs, *nest.outputs], nest.maps):
        if len(mapping) != len(operand.shape):
            raise IRError(f"an operand of rank {len(operand.shape)} needs {len(mapping)} axes")
        for expression, extent in zip(mapping, operand.shape):
            if isinstance(expression, AffineDimExpr):
                found[expression.position].append(extent)
    if [] in found:
        raise IRError(f"no operand gives the extent of loop {found.index([])}")
    shape = tuple(map(plainest, found))
    for extent, others in zip(shape, found):
        for other in others:
            emitter.equate(other, extent, "the operands' shapes do not fit together")
    return shape


def _conformed(emitter: Emitter, operand: Value, mapping: Map, shape: Shape) -> Value:
    own = tuple(
        shape[each.position] if isinstance(each, AffineDimExpr) else extent
        for each, extent in zip(mapping, operand.shape)
    )
    return emitter.conform(operand, own, "the operands' shapes do not fit together")


def _loops_in(expression: AffineExpr) -> set[int]:
    return {each.position for each in expression.dfs() if isinstance(each, AffineDimExpr)}


def _separating(mapping: Map) -> set[int]:
    """The loops whose different steps never reach the same element."""
    found = set()
    for expression in mapping:
        kinds = {each.kind for each in expression.dfs() if isinstance(each, AffineBinaryOpExpr)}
        if kinds <= {AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul}:
            own = [*_loops_in(expression)]
            if len(own) == 1 and len({expression.eval([n] * (own[0] + 1), []) for n in (0, 1)}) > 1:
                found.add(own[0])
    return found


def _reduced_axes(mapping: Map, shape: Shape) -> list[int] | None:
    """The loops that the map ignores, if each of the others separates."""
    used = set[int]().union(*map(_loops_in, mapping))
    if any(shape[axis] != 1 for axis in used - _separating(mapping)):
        return None
    return [axis for axis, extent in enumerate(shape) if axis not in used and extent != 1]


def _run(
    converter: Converter,
    nest: Nest,
    outputs: list[Value],
    counters: Sequence[Value],
    shape: Shape,
    axes: Sequence[Sequence[int]],
) -> list[Value]:
    """The outputs after all the points of `shape`, each reduced along its own `axes`."""
    emitter, elements, positions = converter.emitter, [], []
    with emitter.at(None if nest.body.needs_single_points else Points(shape)):
        for operand, mapping in zip([*nest.inputs, *outputs], nest.maps):
            positions.append([affine_value(emitter, each, counters) for each in mapping])
            part = joined(*(index.shape for index in positions[-1]))
            elements.append(access.read(emitter, operand, positions[-1], part))
        outer, converter.counters = converter.counters, counters
        outcomes = nest.body.run(elements)
        converter.counters = outer
    if [each.value.dtype for each in outcomes] != [each.dtype for each in outputs]:
        raise IRError("its region must yield an element of each output")
    values = _totals(emitter, nest.body, elements[len(nest.inputs) :], outcomes, shape, axes)
    written = zip(outputs, positions[len(nest.inputs) :], values)
    return [access.write(emitter, *each) for each in written]


def _totals(
    emitter: Emitter,
    body: Body,
    starts: Sequence[Value],
    outcomes: Sequence[Outcome],
    shape: Shape,
    axes: Sequence[Sequence[int]],
) -> list[Value]:
    terms = [value if term is None else term for value, term in outcomes]
    if body.selection is not None and axes[0]:
        return selected(emitter, body.selection, starts, terms, shape, axes[0])
    return [
        reduced(emitter, body.combiners[k], starts[k], terms[k], shape, axes[k])
        if axes[k]
        else emitter.broadcast(outcome.value, shape)
        for k, outcome in enumerate(outcomes)
    ]


def _axes_to_reduce(nest: Nest, shape: Shape) -> list[list[int]] | None:
    """For each output, unless the order of the points matters to one."""
    found = []
    for mapping, combiner in zip(nest.maps[len(nest.inputs) :], nest.body.combiners):
        axes = _reduced_axes(mapping, shape)
        if axes is None or (axes and not combiner and nest.body.selection is None):
            return None
        found.append(axes)
    uneven = nest.body.selection is not None and any(axes != found[0] for axes in found)
    return None if uneven else found


def convert_nest(converter: Converter, nest: Nest) -> list[Value]:
    emitter, count = converter.emitter, len(nest.inputs)
    shape = _loop_extents(emitter, nest)
    operands = zip([*nest.inputs, *nest.outputs], nest.maps)
    fitted = [_conformed(emitter, operand, mapping, shape) for operand, mapping in operands]
    nest = nest._replace(inputs=fitted[:count], outputs=fitted[count:])
    if 0 in shape:
        return nest.outputs

    if nest.body.needs_single_points:
        whole = []
    elif (axes := _axes_to_reduce(nest, shape)) is not None:
        counters = [emitter.counter(shape, axis) for axis in range(nest.depth)]
        return _run(converter, nest, nest.outputs, counters, shape, axes)
    else:
        whole = sorted(set.intersection(*map(_separating, nest.maps[count:])))
    stepped = [axis for axis in range(nest.depth) if axis not in whole]
    part = tuple(shape[axis] for axis in whole)

    def step(steps: list[Index], outputs: list[Value]) -> list[Value]:
        counters = {axis: emitter.counter(part, k) for k, axis in enumerate(whole)}
        counters.update(zip(stepped, map(emitter.integer, steps)))
        ordered = [counters[axis] for axis in range(nest.depth)]
        return _run(converter, nest, outputs, ordered, part, [()] * len(outputs))

    return loops(emitter, [shape[axis] for axis in stepped], nest.outputs, step)
