"""The op behind `np.roll` and most modes of `np.pad`. Each element is one read of its source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def

from castwise.dialects.array.base import ArrayOp, whole_extents
from castwise.ir import extents
from castwise.ir.attributes import IndexAttr, IntegerAttr, TensorType, TextAttr
from castwise.ir.boxes import Box
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import replaced
from castwise.ir.interfaces import Evaluator, Movement, Requirement, Source, Tile
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import type_of


@irdl_op_definition
class ExtendOp(ArrayOp, Movement):
    """Puts `source` at `start` along an axis, and goes on beyond its ends as `np.pad`'s `mode`.

    A margin is at most one period long. With `wrap` and the same extent, it is `np.roll`.
    """

    name = "array.extend"
    source = operand_def(TensorType)
    axis = prop_def(IntegerAttr)
    start = prop_def(IndexAttr)
    mode = prop_def(TextAttr)
    result = result_def(TensorType)

    MODES: ClassVar[tuple[str, ...]] = ("edge", "reflect", "symmetric", "wrap")
    WORK: ClassVar[int] = 2

    @property
    def length(self) -> Index:
        return type_of(self.source).shape[self.axis.data]

    @property
    def margins(self) -> tuple[Index, Index]:
        start = self.start.data
        return start, self.type.shape[self.axis.data] - self.length - start

    @property
    def rolls(self) -> bool:
        return self.mode.data == "wrap" and sum(self.margins) == 0

    def check(self) -> None:
        before, after, axis = type_of(self.source).shape, self.type.shape, self.axis.data
        self.expect_dtype_kept()
        self.expect(self.mode.data in self.MODES, f"needs a mode of {', '.join(self.MODES)}")
        self.expect(axis < len(before) == len(after), "has the wrong rank or axis")
        self.expect(replaced(before, axis) == replaced(after, axis), "changes only its axis")
        for condition, complaint in self._limits():
            self.expect(condition.decide() is not False, f"is not valid: {complaint}")

    def _limits(self) -> Iterator[Requirement]:
        period = self.length - (self.mode.data == "reflect")
        yield Requirement(Condition(self.length, ">=", 1), "an empty axis cannot be extended")
        for margin in self.margins:
            if not self.rolls:
                yield Requirement(Condition(margin, ">=", 0), "a margin is negative")
            if self.mode.data != "edge":
                yield Requirement(Condition(period, ">=", margin), "a margin exceeds one period")

    def requirements(self, sizes: Sizes) -> Iterator[Requirement]:
        yield from whole_extents(self.type.shape)
        yield from self._limits()

    def beyond(self, index: Index, side: int) -> Index:
        """The place in the source for an index before its start (side 0) or past its end (1)."""
        end, outwards = side * (self.length - 1), 2 * side - 1
        return {
            "edge": end,
            "reflect": 2 * end - index,
            "symmetric": 2 * end + outwards - index,
            "wrap": index - outwards * self.length,
        }[self.mode.data]

    def _moved(self, position: Shape) -> Shape:
        axis, mode, (before, after) = self.axis.data, self.mode.data, self.margins
        index = position[axis] - before

        def clamped(slack: int) -> Index:
            low = index if before == 0 else extents.maximum(index, -slack)
            return low if after == 0 else extents.minimum(low, self.length - 1 + slack)

        if mode == "wrap":
            return replaced(position, axis, extents.wrap(index, self.length))
        mirror = 0 if mode == "edge" else clamped(int(mode == "symmetric")) - index
        return replaced(position, axis, clamped(0) + mirror)

    def sources(self, position: Shape, sizes: Sizes) -> Sequence[Source]:
        return [Source(self.source, self._moved(position))]

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        shape = on.shape(self.type.shape)
        return [operands[0][on.positions(self._moved(extents.axis_symbols(len(shape))), shape)]]

    def tile(self, box: Box) -> Tile:
        return self.whole_along(self.axis.data, box)
