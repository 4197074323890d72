"""The strategy `scan_staged`, for short lines on a GPU.

A group copies neighbouring lines to local memory, where a work-item scans each one in order. So the
accesses to global memory are those of a plain map, however short or odd the lines are.
"""

from __future__ import annotations

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.sizes import Condition
from castwise.passes.schedule.scans.lines import Line
from castwise.passes.schedule.scans.parts import ScanScheduler
from castwise.passes.schedule.scans.team import local_arrays
from castwise.rewriting.loops import State

_BANKS = 32


def padded(place: Index) -> Index:
    """Keeps lines whose length is a power of two from all starting in one bank."""
    return place + place // _BANKS


def emit(out: ScanScheduler) -> None:
    """Each work-item moves `slots` elements. The group's room holds at least one row."""
    group, slots, axes, length = (
        out.schedule["group"],
        out.schedule["slots"],
        out.axes,
        out.scan.length,
    )
    shape = [axes.rows, length, axes.columns]
    each, total = length * axes.columns, extents.product(shape)
    rows = group * slots // extents.maximum(1, each)

    def body(which: Index, member: Index) -> None:
        plain, first = Line(out, out.scan), which * rows * each
        arrays = local_arrays(plain, extents.evaluate(padded(group * slots), {}))

        def located(place: Index) -> tuple[Line, Index]:
            row, at, column = unflatten(extents.minimum(first + place, total - 1), shape)
            return Line(out, out.scan, lambda lane: axes.names(row, column)), at

        def load(slot: Index, _: State) -> State:
            line, at = located(place := slot * group + member)
            line.write(line.items(at), arrays, padded(place))
            return []

        def walk(turn: Index, _: State) -> State:
            row, column = unflatten(turn * group + member, [rows, axes.columns])

            def advance(k: Index, state: State) -> State:
                place = padded(row * each + k * axes.columns + column)
                plain.write(state := plain.join(state, plain.read(arrays, place)), arrays, place)
                return state

            out.count(length, plain.identity(), advance)
            return []

        def store(slot: Index, _: State) -> State:
            line, at = located(place := slot * group + member)
            own = extents.minimum(rows * each, total - first)
            with out.assuming(when=[Condition(place, "<", own)]):
                line.finish(at, line.read(arrays, padded(place)))
            return []

        out.count(slots, [], load)
        out.emit(kernel.BarrierOp, (), (), local=True)
        out.count((rows * axes.columns + group - 1 - member) // group, [], walk)
        out.emit(kernel.BarrierOp, (), (), local=True)
        out.count(slots, [], store)

    out.launch([extents.ceil_div(axes.rows, rows), group], body, **out.fields())
