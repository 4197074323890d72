"""Says what cannot run on Dask's blocks, by the name of the function that the user called."""

from __future__ import annotations

from xdsl.ir import SSAValue

from castwise.api.dask.layout import Layouts
from castwise.dialects import array
from castwise.errors import ArgumentError
from castwise.frontend.tracing.callers import Callers
from castwise.ir import extents
from castwise.ir.interfaces import Routine
from castwise.ir.op import Op, place_of
from castwise.partition import tiles

_UNNAMED: dict[type[Op], str] = {
    array.SortOp: "sort or partition",
    array.SparseProductOp: "a sparse product",
    array.BindOp: "indexing by a mask",
    array.NonzeroOp: "indexing by a mask",
    array.LoopOp: "this loop",
    array.BranchOp: "this branch",
}
"""For the ops that a method, an operator or a statement makes."""
_LOOKUPS = ("np.isin", "np.interp")
"""They may sort the table that they look in, which every block needs as a whole anyway."""
_LAID_OUT = "with Dask arrays every step is laid out before any runs"


class Refusals:
    def __init__(self, callers: Callers, layouts: Layouts) -> None:
        self._callers, self._layouts = callers, layouts

    def caller_of(self, op: Op) -> str:
        """Empty if the user wrote it, and no function of NumPy's or SciPy's."""
        place = place_of(op)
        return " or ".join(sorted(self._callers.get((place, type(op)), ()))) if place else ""

    def _name(self, op: Op) -> str:
        return self.caller_of(op) or _UNNAMED.get(type(op), f"'{op.name}'")

    def is_refused(self, op: Op) -> bool:
        """Whether `op` is a part of a library function that must not merge or unroll."""
        return (name := self.caller_of(op)) != "" and name not in _LOOKUPS

    def merges(self, op: Op) -> bool:
        """Whether it makes one chunk of a table. Else a sort or the like must have one already."""
        if not isinstance(op, Routine | array.FftOp):
            return False
        tile = tiles.tile_of(op, box := tiles.any_box(len(op.type.shape)))
        corners = extents.names(*(start for start, _ in box))
        for operand, ranges in zip(op.operands, tile.operands):
            for axis, (start, _) in enumerate(ranges):
                if not extents.names(start) & corners and self._layouts.is_split(operand, [axis]):
                    if self.caller_of(op) in _LOOKUPS:
                        return True
                    raise self.needs_whole(op, operand, axis)
        return False

    def _remedy(self, value: SSAValue, axis: int) -> str:
        if (origin := self._layouts.origin(value, axis)) is None:
            shape = tuple(self._layouts.shape_of(value))
            return f"needs all of axis {axis} of an array of shape {shape}; rechunk it to one chunk"
        name, axis, count = origin
        return (
            f"needs all of axis {axis} of {name}, which is in {count} chunks; "
            f"pass {name}.rechunk({{{axis}: -1}})"
        )

    def needs_whole(self, op: Op, value: SSAValue, axis: int) -> ArgumentError:
        return ArgumentError(
            f"with Dask arrays, {self._name(op)} {self._remedy(value, axis)}", place_of(op)
        )

    def length_from_data(self, op: Op) -> ArgumentError:
        return ArgumentError(
            f"{_LAID_OUT}, but {self._name(op)} gives a length that comes from data; count or "
            "select with Dask outside the function, or pass the function to x.map_blocks",
            place_of(op),
        )

    def not_unrolled(self, op: Op, cause: str, needs: tuple[SSAValue, int] | None) -> ArgumentError:
        """`needs` is the axis that kept the op from running on each block."""
        subject = f"in {name}, " if (name := self.caller_of(op)) else ""
        remedy = "use np.where, call the function for each step, or pass it to x.map_blocks"
        if needs is not None:
            remedy = f"to run on each block instead, it {self._remedy(*needs)}. Or else {remedy}"
        return ArgumentError(f"{_LAID_OUT}, but {subject}{cause}; {remedy}", place_of(op))
