"""The launches of an `array.put`: work-items that each take a run of items, in order."""

from __future__ import annotations

from collections.abc import Sequence

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced
from castwise.passes.expand_routines import bins
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value

_THREAD_ITEMS = 2**12
_THREAD_COLUMNS = 256
_LONGEST_RUN = 2**12
"""A GPU's work-item takes no more items in one launch, which then ends well before any watchdog."""
_SCALAR_WORK = 24
"""A thread computes a longer formula faster in vectors, in a launch of its own."""


def expand(out: Writer, op: array.PutOp) -> None:
    *both, indices = out.operands
    items = both[len(out.results) :]
    if out.sizes.is_empty(items[0].shape):
        return
    if bins.pay(out, op, items[0].shape, indices.shape):
        bins.expand(out, op, items, indices)
    else:
        _Runs(out, op, items, indices).emit()


class _Runs:
    def __init__(self, out: Writer, op: array.PutOp, items: Sequence[Held], indices: Held) -> None:
        self.out, self.op, self.items, self.indices = out, op, items, indices
        self.axis, self.shape = op.axis.data, items[0].shape
        rows = self.axis < len(self.shape) - 1 and indices.shape[-1] == 1 != self.shape[-1]
        self.in_rows = out.target.cpu and rows
        """A thread takes a stretch of the last axis with each index."""
        self.atomic = "" if out.target.cpu else op.atomic.data

    def emit(self) -> None:
        out, count = self.out, self.shape[self.axis]
        if self.op.unique.data or self.atomic:
            self._launch(0, count, _THREAD_ITEMS if out.target.cpu else 1)
        elif out.target.cpu or out.sizes.at_most(count, _LONGEST_RUN):
            self._launch(0, count, None)
        else:
            out.steps(
                extents.ceil_div(count, _LONGEST_RUN),
                lambda k: self._launch(
                    k * _LONGEST_RUN, extents.minimum(_LONGEST_RUN, count - k * _LONGEST_RUN), None
                ),
            )

    def _launch(self, first: Index, count: Index, run: int | None) -> None:
        """Of `count` items from `first` on. A point takes a `run` of them, or else all."""
        out, axis = self.out, self.axis
        if run and count in range(run + 1):
            run = None
        points = replaced(self.shape, axis, extents.ceil_div(count, run) if run else 1)
        if self.in_rows:
            points = (*points[:-1], extents.ceil_div(points[-1], _THREAD_COLUMNS))

        def body(*point: Index) -> None:
            start = point[axis] * (run or 0)
            length = 1 if run == 1 else extents.minimum(run, count - start) if run else count
            out.for_each(length, lambda k: self._item(replaced(point, axis, first + start + k)))

        out.launch(points, body, why="it scatters")

    def _element(self, operand: Held, position: Sequence[Index]) -> Value:
        slow = self.out.target.cpu and operand.work > _SCALAR_WORK and not self.in_rows
        return operand.load(*position) if slow else operand.compute(*position)

    def _item(self, position: Sequence[Index]) -> None:
        out, length = self.out, self.out.results[0].shape[self.axis]

        def row(place: Index) -> None:
            first = position[-1] * _THREAD_COLUMNS
            count = extents.minimum(_THREAD_COLUMNS, self.shape[-1] - first)
            out.for_each(count, lambda k: self._join((*position[:-1], first + k), place))

        index = self._element(self.indices, position)
        out.if_inside(index, length, row if self.in_rows else lambda at: self._join(position, at))

    def _join(self, position: Sequence[Index], place: Index) -> None:
        out, target = self.out, replaced(position, self.axis, place)
        new = [self._element(each, position) for each in self.items]
        if not self.atomic:
            new = out.inline(self.op.block(), [*(base.load(*target) for base in out.results), *new])
        for base, value in zip(out.results, new):
            if self.atomic:
                base.join(self.atomic, value, *target)
            else:
                base.store(value, *target)
