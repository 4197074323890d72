"""Loops, branches and index values as `ocl` ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from castwise.dialects import ocl
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I32, I64, DType
from castwise.ir.extents import Expr, Index
from castwise.ir.sizes import Condition, undecided
from castwise.ir.types import Tensor
from castwise.passes.lower_to_opencl.indices import Variables
from castwise.passes.lower_to_opencl.values import Arithmetic
from castwise.rewriting.builder import Builder, Value
from castwise.rewriting.loops import Advance, State


class Control:
    def __init__(self, out: Builder, math: Arithmetic, variables: Variables, wide: bool) -> None:
        self.root = out.scope
        self.rolls_branches = False
        """NVIDIA's compiler can get an address wrong when it unrolls a loop that branches."""
        self.verbatim = False
        self.out, self.math, self.variables = out, math, variables
        self.index_dtype = I64 if wide else I32
        self._ranges: dict[str, Index] = {}
        """The variables of the enclosing loops, with their extents."""

    def index(self, value: Index, dtype: DType) -> Value:
        math = self.math
        if isinstance(value, int):
            return math.literal(value, dtype)
        spelled = self.variables.spell(value)
        small = all(abs(factor) < 2**31 for factor in extents.terms(spelled).values())
        if self.index_dtype == I64 or (dtype == I32 and small) or extents.is_atomic(spelled):
            own = self.out.one(ocl.IndexOp, (), Tensor(self.index_dtype), value=spelled)
            return math.convert(own, dtype)
        # Each name fits in 32 bits, but their products need not.
        terms = []
        for monomial, factor in extents.terms(spelled).items():
            factors = [math.literal(factor, I64)] if factor != 1 or not monomial else []
            for name in monomial:
                factors.append(self.index(Expr({(name,): 1}), I64))
            terms.append(functools.reduce(functools.partial(math.operator, "*"), factors))
        return math.convert(functools.reduce(functools.partial(math.operator, "+"), terms), dtype)

    def test(self, conditions: Sequence[Condition]) -> Value:
        if not (left := undecided(conditions, self._ranges)):
            return self.math.literal(left is not None, BOOL)
        spelled = self.variables.spell_all(left)
        return self.out.one(ocl.TestOp, (), Tensor(I32), conditions=spelled)

    def branch(self, conditions: Sequence[Condition], *arms: Callable[[], object]) -> None:
        """Runs the first arm if the conditions hold, and otherwise the second, if there is one."""
        left = undecided(conditions, self._ranges)
        if left:
            spelled = self.variables.spell_all(left)
            bodies = [self.out.statements(arm) for arm in arms]
            self.out.emit(ocl.IfOp, (), (), bodies, conditions=spelled)
        elif left is not None or arms[1:]:
            arms[left is None]()

    def branch_on(
        self, flag: Value, conditions: Sequence[Condition], *arms: Callable[[], object]
    ) -> None:
        taken = self.math.convert(flag, I32)
        if conditions:
            taken = self.math.operator("&", taken, self.test(conditions))
        bodies = [self.out.statements(arm) for arm in arms]
        self.out.emit(ocl.IfOp, (taken,), (), bodies, conditions=())

    def repeat(self, enters: Value, body: Callable[[], State]) -> None:
        """For as long as `body` gives true."""
        block = self.out.region([], lambda: [self.math.convert(body()[0], I32)])
        self.out.emit(ocl.WhileOp, (self.math.convert(enters, I32),), (), (block,))

    def named(self, value: Value) -> Index:
        name = self.variables.fresh()
        self.out.emit(ocl.NameOp, (self.math.convert(value, self.index_dtype),), (), variable=name)
        self.variables.enter(name)
        return extents.symbol(name)

    def count(
        self, extent: Index, state: Sequence[Value], advance: Advance, unroll: int = 0
    ) -> State:
        name, bound = self.variables.fresh(), self.variables.spell(extent)

        def body(*carried: Value) -> State:
            self.variables.enter(name)
            after = advance(extents.symbol(name), list(carried))
            pairs = zip(after, carried, strict=True)
            return [self.math.convert(new, old.dtype) for new, old in pairs]

        types = [value.type for value in state]
        self._ranges[name] = extent
        block = self.out.region(types, body)
        del self._ranges[name]
        rolled = self.rolls_branches and not isinstance(bound, int)
        rolled = rolled and any(isinstance(op, ocl.IfOp) for op in block.walk())
        fields = {"over": ((name, bound),), "verbatim": self.verbatim, "rolled": rolled}
        return self.out.emit(ocl.ForOp, state, types, (block,), unroll=unroll, **fields)
