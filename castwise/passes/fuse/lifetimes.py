"""Which values a control op takes from around it, and whose memory its results could have."""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.interfaces import Control, Routine
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import type_of


def block_of(value: SSAValue) -> Block | None:
    owner = value.owner
    return owner if isinstance(owner, Block) else owner.parent


def fills_by_rows(loop: array.LoopOp, slot: int) -> bool:
    """Whether a constant is carried only to have one row written at each step, and so all of it."""
    argument, after = loop.block().args[slot], yielded(loop.block())[slot]
    update, shape = after.owner, type_of(argument).shape
    if loop.guarded.data or not (shape and isinstance(update, array.UpdateOp)):
        return False
    ((counter, count),) = loop.defines
    return (
        array.constant_of(loop.initial[slot]) is not None
        and update.base is argument
        and argument.has_one_use()
        and after.has_one_use()
        and shape[0] in (count, extents.maximum(count, 0))
        and update.at.data == (extents.symbol(counter), *extents.axis_symbols(len(shape) - 1))
        and type_of(update.part).shape == shape[1:]
    )


class Lifetimes:
    """It remembers its answers, so the IR must not change while it is in use."""

    def __init__(self) -> None:
        self._captures: dict[Op, dict[SSAValue, None]] = {}
        self._origins: dict[SSAValue, list[SSAValue]] = {}

    def captures(self, op: Op) -> dict[SSAValue, None]:
        """The values from outside that the regions of a control op use, in order."""
        if op not in self._captures:
            found = self._captures[op] = {}
            for block in (region.block for region in op.regions if isinstance(op, Control)):
                used = [v for each in ops_of(block) for v in (*each.operands, *self.captures(each))]
                found.update(
                    (v, None) for v in (*used, *yielded(block)) if block_of(v) is not block
                )
        return self._captures[op]

    def origins(self, value: SSAValue) -> list[SSAValue]:
        """The values of which `value` is a changed or a reshaped form, one op earlier."""
        match op := value.owner:
            case array.UpdateOp() | array.ReshapeOp():
                return [op.operands[0]]
            case Routine():
                number = op.results.index(value)
                return list(op.overwritten[number : number + 1])
            case array.LoopOp():
                return [op.initial[op.results.index(value)]]
            case array.BranchOp():
                if value not in self._origins:
                    number, arms = op.results.index(value), (op.block(0), op.block(1))
                    roots = (v for arm in arms for v in self._roots(yielded(arm)[number], arm))
                    self._origins[value] = list(dict.fromkeys(roots))
                return self._origins[value]
        return []

    def _roots(self, value: SSAValue, block: Block) -> list[SSAValue]:
        found, seen = [value], {value}
        for each in found:
            earlier = self.origins(each) if block_of(each) is block else []
            found += [origin for origin in earlier if origin not in seen]
            seen.update(earlier)
        return [each for each in found if block_of(each) is not block]
