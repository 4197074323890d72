"""What stands for each value and each name of an `array.vmap`, once its items run together."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Atom, Expr, Index, Shape, axis_symbols
from castwise.ir.op import Op
from castwise.ir.sizes import RELATIONS, Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.batch.variation import Variation
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.renaming import Copier
from castwise.rewriting.steps import StepBuilder

_CALLS = {"floordiv": "floor_divide", "min": "minimum", "max": "maximum"}


def shifted(index: Index, rank: int) -> Index:
    """For an index map whose `rank` axes now come after that of the batch."""
    return extents.at_position(index, axis_symbols(rank + 1)[1:])


def along_items(vector: Value, shape: Shape) -> Value:
    """One number for each item, repeated to `shape`, whose first axis is the batch."""
    return vector.builder.view(vector, axis_symbols(1), shape)


def chosen(test: Value, first: Value, second: Value) -> Value:
    """For each item, all of `first` or all of `second`."""
    return fn.where(along_items(test, first.shape), first, second)


@dataclass(eq=False)
class Mask:
    """The items that take the present step or side. The others compute what nothing uses."""

    active: Value
    leader: Index | None
    """An active item, if a gradient is still to come."""
    following: set[SSAValue] = field(default_factory=set)
    """The values in which each idle item is a copy of the leader."""


class Items(Copier):
    """A value that varies gets a first axis for the batch. Any other stays as it is."""

    def __init__(
        self, builder: StepBuilder, vmap: array.VmapOp, variation: Variation, has_gradients: bool
    ) -> None:
        super().__init__(builder, builder.fresh)
        self.out, self.variation, self.has_gradients = builder, variation, has_gradients
        ((self.counter, self.count),) = vmap.defines
        self.numbers = {self.counter: builder.index(extents.symbol("d0"), I64, (self.count,))}
        """For each name that varies, its value in each item."""
        self.binds: dict[str, array.BindOp] = {}
        self.passed: list[array.CheckOp] = []
        """The checks on such names that every path to this place has passed."""
        self.mask: Mask | None = None
        self.masked_writes: set[Op] = set()

    def _define(self, name: str, limit: Index) -> tuple[str, Index]:
        return name, limit  # each op is copied once, and the original is then erased

    @property
    def limits(self) -> dict[str, Index]:
        """Of the names that vary."""
        return {self.counter: self.count} | {n: op.defines[0][1] for n, op in self.binds.items()}

    def stacked(self, tensor: Tensor) -> Tensor:
        return Tensor(tensor.dtype, (self.count, *tensor.shape))

    def type_of(self, value: SSAValue) -> Tensor:
        return self.stacked(type_of(value)) if value in self.variation else type_of(value)

    def batched(self, value: SSAValue) -> Value:
        """With the axis of the batch, whether it varies or not."""
        return self.out.broadcast(self.value(value), self.stacked(type_of(value)).shape)

    def lifted(self, value: SSAValue) -> Value:
        """Likewise, but that axis has the extent 1 if it does not vary."""
        new = self.value(value)
        return new if value in self.variation else self.out.reshape(new, (1, *new.shape))

    def like(self, model: SSAValue, value: SSAValue) -> Value:
        """`value`, batched if `model` varies."""
        return self.batched(value) if model in self.variation else self.value(value)

    # Names

    def evaluated(self, index: Index, shape: Shape = ()) -> Value:
        """An index expression, for each item and each position in `shape`."""
        whole = (self.count, *shape)

        def steady(part: Index) -> Value:
            return self.out.index(shifted(part, len(shape)), I64, whole)

        def of_atom(atom: Atom) -> Value:
            if isinstance(atom, str):
                is_own = atom in self.variation
                return (
                    along_items(self.numbers[atom], whole) if is_own else steady(Expr({(atom,): 1}))
                )
            left, right = self.evaluated(atom.left, shape), self.evaluated(atom.right, shape)
            if atom.function == "wrap":
                return fn.where(left < 0, left + right, fn.where(left >= right, left - right, left))
            return self.out.apply(_CALLS[atom.function], left, right)

        terms = extents.terms(index)
        varying = {m: f for m, f in terms.items() if m and self.variation.moves(Expr({m: 1}))}
        total = steady(index - Expr(varying) if varying else index)
        for monomial, factor in varying.items():
            total = total + functools.reduce(operator.mul, map(of_atom, monomial)) * factor
        return total

    def passing(self, conditions: Iterable[Condition], flags: Iterable[SSAValue]) -> Value:
        """For each item, whether all of these hold."""
        tests = [RELATIONS[rule](*map(self.evaluated, (a, b))) for a, rule, b in conditions]
        everyone = self.out.constant(True, BOOL, (self.count,))
        return functools.reduce(operator.and_, [*tests, *map(self.batched, flags)], everyone)

    # Masks

    def among_active(self, test: Value) -> Value:
        return test if self.mask is None else self.mask.active & test

    @contextlib.contextmanager
    def only(self, active: Value) -> Iterator[None]:
        """If a gradient is to come, at least one item must be `active`."""
        leader = None
        if self.has_gradients:
            first = self.out.one(array.ReduceOp, [active], Tensor(I64), kind="argmax", axes=(0,))
            leader = self.out.bind(first, self.count)
        outer, self.mask = self.mask, Mask(active, leader)
        yield
        self.mask = outer

    def following(self, value: Value) -> Value:
        """A batched `value`, in which each idle item copies an active one.

        An idle item's cotangent is 0. But its own slopes might be infinite, and the NaN would reach
        the gradients of all that the items share.
        """
        mask = self.mask
        if mask is None or mask.leader is None or value.ssa in mask.following:
            return value
        copies = self.out.view(
            value, (mask.leader, *axis_symbols(len(value.shape))[1:]), value.shape
        )
        if dtypes.is_inexact(value.dtype):
            copies = self.out.one(array.AttachOp, [copies], copies.type)
        return chosen(mask.active, value, copies)
