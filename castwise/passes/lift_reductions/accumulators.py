"""Finds the carried values into which a loop's steps only combine terms, in one associative way.

A step turns such a value `a` into `a + step(0)`, with its own op and identity for `+` and 0. So a
step's term is what it yields when it starts from the identity.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.dialects.array import BranchOp, CheckOp, ElementwiseOp, LoopOp
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, I64
from castwise.ir.extents import Shape
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import Tensor, type_of

_EXACT_ON_INTEGERS = frozenset(array.REORDERABLE) - {"gcd"}
_MIRRORED = {
    "greater": "less",
    "less": "greater",
    "greater_equal": "less_equal",
    "less_equal": "greater_equal",
}


class Rule(NamedTuple):
    kind: str
    """As `array.reduce` names it."""
    tie: str = ""
    """Which of two equal floats an extreme keeps, `first` or `last`. It shows in a zero's sign."""
    test: str = ""
    """If it is set, a term replaces the total where this comparison holds, and so a NaN never."""


def _name(value: SSAValue) -> str:
    return value.owner.row.name if isinstance(value.owner, ElementwiseOp) else ""


def _operands(value: SSAValue, name: str) -> Sequence[SSAValue]:
    return value.owner.operands if isinstance(value.owner, Op) and _name(value) == name else ()


def checked_sum(check: CheckOp) -> tuple[SSAValue, list[SSAValue]] | None:
    """The sum or difference whose signed overflow `check` tests, and the values of that test."""
    if check.flag is None or not (sides := _operands(check.flag, "less")):
        return None
    xors = _operands(sides[0], "bitwise_and")
    pairs = {frozenset(_operands(each, "bitwise_xor")) for each in xors}
    for total in frozenset().union(*pairs) if array.constant_of(sides[1]) == 0 else ():
        if (name := _name(total)) in ("add", "subtract") and type_of(total).dtype == I64:
            a, b = _operands(total, name)
            if pairs == {frozenset((a, total)), frozenset((b, total if name == "add" else a))}:
                return total, [*xors, sides[0], check.flag]
    return None


class Accumulator:
    """Carried value number `index`, if `rule` is not None."""

    def __init__(self, loop: LoopOp, index: int, fast_math: bool) -> None:
        self.index, self.start = index, loop.block().args[index]
        self.type: Tensor = type_of(self.start)
        """That of a term."""
        self.at: Shape | None = None
        """The position of the total, if it is a part of the carried array."""
        self.totals: set[SSAValue] = {self.start}
        """Each is the start, combined with some terms."""
        self.wholes: set[SSAValue] = {self.start}
        """Those that have the carried array's other elements too."""
        self.overflow: CheckOp | None = None
        """One of the checks that the total, a Python int, does not wrap."""
        self._fast_math = fast_math
        self._rules: set[Rule] = set()
        self._tests: set[SSAValue] = set()
        """What compares a total with a term, or looks for its overflow."""
        checks = (checked_sum(op) for op in loop.walk() if isinstance(op, CheckOp))
        self._for_overflow = {value for found in checks if found for value in found[1]}
        only_combines = self._carried(loop, [index]) and len(self._rules) == 1
        self.rule = self._rules.pop() if only_combines else None

    def _through(self, block: Block) -> bool:
        return all(map(self._follow, ops_of(block))) and self._tests.isdisjoint(yielded(block))

    def _carried(self, loop: LoopOp, slots: list[int]) -> bool:
        """Whether `loop` yields totals in the `slots` in which it takes them, and in no others."""
        if not self._through(loop.block()):
            return False
        gives = {k: value for k, value in enumerate(yielded(loop.block())) if value in self.totals}
        return list(gives) == slots and all(self._add(loop.results[k], gives[k]) for k in slots)

    def _either(self, result: SSAValue, *sides: SSAValue) -> bool:
        """Where one side is a total, so is the other. `found = True` is `found |= True`."""
        totals = [side for side in sides if side in self.totals]
        if len(totals) != 1:
            return not totals or self._add(result, *totals)
        flag = array.constant_of(sides[sides[0] in self.totals])
        if self.at is not None or not isinstance(flag, bool):
            return False
        return self._combines(result, Rule("logical_or" if flag else "logical_and"), totals[0])

    def _add(self, total: SSAValue, *sources: SSAValue) -> bool:
        self.totals.add(total)
        if self.wholes.issuperset(sources):
            self.wholes.add(total)
        return True

    def _follow(self, op: Op) -> bool:
        """Whether `op` does nothing with a total but combine a term into it, or pass it on."""
        used = [k for k, value in enumerate(op.operands) if value in self.totals]
        tested = not self._tests.isdisjoint(op.operands)
        if isinstance(op, LoopOp):
            for k in used:
                self._add(op.block().args[k], op.initial[k])
            decides = op.guarded.data and 0 in used
            return not tested and not decides and self._carried(op, used)
        if isinstance(op, BranchOp) and tested:
            plain = all(region.block.first_op is region.block.last_op for region in op.regions)
            sides = [value for region in op.regions for value in yielded(region.block)]
            plain = plain and len(sides) == 2 and (not op.when.data or sides[1] in self.totals)
            return plain and self._choice(op.results[0], op.operands[0], *sides)
        if isinstance(op, BranchOp):
            if used or not all(self._through(region.block) for region in op.regions):
                return False
            return all(map(self._either, op.results, yielded(op.block(0)), yielded(op.block(1))))
        if not (used or tested):
            return True
        if isinstance(op, CheckOp):
            self.overflow = op
            return checked_sum(op) is not None
        if isinstance(op, array.ViewOp | array.UpdateOp):
            return not tested and self._part(op, used)
        return isinstance(op, ElementwiseOp) and self._elementwise(op, used, tested)

    def _part(self, op: array.ViewOp | array.UpdateOp, used: list[int]) -> bool:
        part = op.type if isinstance(op, array.ViewOp) else type_of(op.part)
        if self.at is None and not self._rules and part != self.type:
            self.at, self.type = op.at.data, part
        if (op.at.data, part) != (self.at, self.type) or len(used) < len(op.operands):
            return False
        self.totals.add(op.result)
        if isinstance(op, array.UpdateOp):
            self.wholes.add(op.result)
        return [value in self.wholes for value in op.operands] == [True, False][: len(used)]

    def _elementwise(self, op: ElementwiseOp, used: list[int], tested: bool) -> bool:
        name, dtype = op.row.name, self.type.dtype
        if op.result in self._for_overflow or (name in _MIRRORED and not tested):
            self._tests.add(op.result)
            return True
        if name == "where" and tested:
            return self._choice(op.result, *op.operands)
        if name == "where":
            return (
                0 not in used and op.type == self.type and self._either(op.result, *op.operands[1:])
            )
        if tested or len(used) > 1 or op.type != self.type:
            return False
        rule = Rule("add" if (name, used) == ("subtract", [0]) else name)
        if not dtypes.is_inexact(dtype):
            allowed = rule.kind in _EXACT_ON_INTEGERS
        elif name in ("maximum", "minimum"):
            rule, allowed = Rule(name, "last" if used == [0] else "first"), dtype in (F32, F64)
        elif name in ("fmax", "fmin", "multiply"):
            allowed = not dtypes.is_complex(dtype) and (self._fast_math or name != "multiply")
        else:
            allowed = self._fast_math and rule.kind == "add"
        return allowed and self._combines(op.result, rule, op.operands[used[0]])

    def _choice(self, result: SSAValue, test: SSAValue, yes: SSAValue, no: SSAValue) -> bool:
        """`yes if test else no`, where `test` compares the two, and one of them is a total."""
        name, dtype = _name(test), self.type.dtype
        sides = tuple(_operands(test, name))
        if name not in _MIRRORED or set(sides) != {yes, no} or len(self.totals & {yes, no}) != 1:
            return False
        name = name if sides[0] is yes else _MIRRORED[name]
        kind = "maximum" if name.startswith("greater") else "minimum"
        if not dtypes.is_inexact(dtype):
            return self._combines(result, Rule(kind), no if no in self.totals else yes)
        rule = Rule(kind, "last" if name.endswith("equal") else "first", name)
        return no in self.totals and dtype in (F32, F64) and self._combines(result, rule, no)

    def _combines(self, result: SSAValue, rule: Rule, total: SSAValue) -> bool:
        self._rules.add(rule)
        return (self.at is None) == (total in self.wholes) and self._add(result, total)
