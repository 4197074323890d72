"""Loops, branches and index values as `ocl` ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from castwise.dialects import ocl
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I32, I64, DType
from castwise.ir.extents import Expr, Index, Shape
from castwise.ir.sizes import Condition, undecided
from castwise.ir.types import Tensor
from castwise.passes.lower_to_opencl.indices import Variables
from castwise.passes.lower_to_opencl.values import Arithmetic
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import Advance, State
from castwise.rewriting.sweeps import Sweeper


class Control(Arithmetic, Sweeper):
    variables: Variables
    wide: bool

    def index(self, value: Index, dtype: DType, shape: Shape = ()) -> Value:
        if isinstance(value, int):
            return self.literal(value, dtype)
        spelled = self.variables.spell(value)
        small = all(abs(factor) < 2**31 for factor in extents.terms(spelled).values())
        if self.wide or (dtype == I32 and small) or extents.is_atomic(spelled):
            own = Tensor(I64 if self.wide else I32)
            return self.convert(self.one(ocl.IndexOp, (), own, value=spelled), dtype)
        # Each name fits in 32 bits, but their products need not.
        terms = []
        for monomial, factor in extents.terms(spelled).items():
            factors = [self.literal(factor, I64)] if factor != 1 or not monomial else []
            for name in monomial:
                factors.append(self.index(Expr({(name,): 1}), I64))
            terms.append(functools.reduce(functools.partial(self.operator, "*"), factors))
        return self.convert(functools.reduce(functools.partial(self.operator, "+"), terms), dtype)

    def test(self, conditions: Sequence[Condition]) -> Value:
        if not (left := undecided(conditions, self.ranges)):
            return self.literal(left is not None, BOOL)
        return self.one(ocl.TestOp, (), Tensor(I32), conditions=self.variables.spell_all(left))

    def emit_branch(self, conditions: Sequence[Condition], *arms: Callable[[], object]) -> None:
        spelled = self.variables.spell_all(conditions)
        self.emit(ocl.IfOp, (), (), [self.statements(arm) for arm in arms], conditions=spelled)

    def count(self, extent: Index, state: Sequence[Value], advance: Advance) -> State:
        name, bound = self.variables.fresh(), self.variables.spell(extent)

        def body(*carried: Value) -> State:
            self.variables.enter(name)
            after = advance(extents.symbol(name), list(carried))
            return [self.convert(new, old.dtype) for new, old in zip(after, carried, strict=True)]

        types = [value.type for value in state]
        with self.assuming(ranges=((name, extent),)):
            block = self.region(types, body)
        return self.emit(ocl.ForOp, state, types, (block,), over=((name, bound),))
