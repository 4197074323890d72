"""Takes a cotangent back through one op that has no region."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES, ElementwiseOp
from castwise.ir import dtypes, extents, index_maps
from castwise.ir.interfaces import Alias
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.passes.differentiate import indexed
from castwise.passes.differentiate.adjoints import ADJOINTS, spread, summed_over_copies
from castwise.passes.differentiate.cotangents import Cotangent, Reach
from castwise.passes.differentiate.ledger import Ledger
from castwise.rewriting.builder import Value
from castwise.rewriting.derivatives import slopes
from castwise.rewriting.derivatives.elementwise import (
    DERIVATIVES,
    has_finite_slopes,
    is_sinc,
    widened,
)
from castwise.rewriting.steps import StepBuilder, typical

_TINY = 16
"""So few elements are cheaper to add whole than to keep in memory for an update."""
_PLAIN_VIEWS = (array.ViewOp, array.ReshapeOp, array.BroadcastOp)


def _is_product_of_broadcasts(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, OP_CLASSES["multiply"]) and all(
        isinstance(factor.owner, array.BroadcastOp) for factor in op.operands
    )


def _reads_each_once(op: array.ContractOp) -> bool:
    """Whether an operand has an element for each term, so that a test of each costs no time."""
    return any(len(labels) == len(op.term_shape) for labels in op.labels)


class Pulls:
    def __init__(
        self, builder: StepBuilder, variables: set[SSAValue], active: set[SSAValue]
    ) -> None:
        self._builder, self._variables, self._active = builder, variables, active

    def pull(self, op: Op, ledger: Ledger, sparingly: bool) -> None:
        """`sparingly`, in a loop, a small view must not cost a pass over all of its source."""
        g = ledger[op.results[0]]
        if sparingly and isinstance(op, array.ViewOp) and self._pull_window(op, g, ledger):
            return
        if sparingly and isinstance(op, array.GatherOp) and self._pull_picks(op, g, ledger):
            return
        if is_sinc(op, self._variables):
            slope = slopes.sinc(widened(Value(self._builder, op.operands[1])))
            parts: Sequence[Cotangent | None] = [None, g.times_slope(g.value * slope)]
        else:
            parts = self._parts(op, g)
        for operand, part in zip(op.operands, parts, strict=True):
            if part is not None and operand in self._active:
                ledger.add(operand, part)

    def _is_small(self, op: array.ViewOp) -> bool:
        part, whole = map(self._builder.elements, (op.type.shape, op.source_shape))
        if isinstance(whole, int) and whole <= _TINY:
            return False
        moves = self._builder.sizes.moves(*op.at.data, *op.type.shape)
        other_sizes = extents.names(part) != extents.names(whole)
        return moves or other_sizes or 4 * typical(part) <= typical(whole)

    def _pull_window(self, op: array.ViewOp, g: Cotangent, ledger: Ledger) -> bool:
        """Adds `g` in place where it was read from. Tells whether that could be done."""
        block = op.parent
        while isinstance(first := self._inner_owner(op.source, block), array.ViewOp):
            if not isinstance(joined := op.after(first), array.ViewOp):
                break
            joined.drop_all_references()
            op = joined
        if not self._is_small(op):
            return False
        part = summed_over_copies(op, g.cleared())
        if not index_maps.is_one_to_one(op.at.data, part.shape):
            return False
        source = op.source
        while isinstance(first := self._inner_owner(source, block), array.ReshapeOp):
            source = first.source
        ledger.add_at(source, part, op.at.data, op.source_shape)
        return True

    def _pull_picks(self, op: array.GatherOp, g: Cotangent, ledger: Ledger) -> bool:
        """The same for a gather of a few elements."""
        root, views = op.source, list[array.AliasOp]()
        while isinstance(first := self._inner_owner(root, op.parent), _PLAIN_VIEWS):
            root, views = first.source, [*views, first]
        part, whole = map(self._builder.elements, (op.type.shape, type_of(root).shape))
        if extents.names(part) == extents.names(whole) and 4 * typical(part) > typical(whole):
            return False
        offsets = indexed.flat_offsets(op, Value(self._builder, op.indices), views, root)
        if offsets is not None:
            ledger.add_scattered(root, g.cleared(), offsets)
        return offsets is not None

    def _inner_owner(self, value: SSAValue, block: Block | None) -> Operation | None:
        """The op that gives `value`, if it is in `block` and its cotangent can be passed over."""
        op = value.owner
        if isinstance(op, Block) or op.parent is not block or value in self._variables:
            return None
        return op

    def _parts(self, op: Op, g: Cotangent) -> Sequence[Cotangent | None]:
        """The cotangent that `op` hands to each of its operands."""
        rules = DERIVATIVES.get(op.row.name) if isinstance(op, ElementwiseOp) else None
        op.expect(rules or type(op) in ADJOINTS, "has no derivative")
        values = [widened(Value(self._builder, value)) for value in (*op.results, *op.operands)]
        if rules is None:
            return self._structural_parts(op, g, values)
        assert isinstance(op, ElementwiseOp)
        parts = [
            rule(g.value, *values) if rule and operand in self._active else None
            for rule, operand in zip(rules, op.operands, strict=True)
        ]
        handed = [g] * len(parts)
        if isinstance(op, OP_CLASSES["where"]):
            handed[1:] = [g.restricted(values[1], side) for side in (True, False)]
        carry = Cotangent.carrying if has_finite_slopes(op) else Cotangent.times_slope
        return [None if part is None else carry(each, part) for each, part in zip(handed, parts)]

    def _structural_parts(
        self, op: Op, g: Cotangent, values: Sequence[Value]
    ) -> Sequence[Cotangent | None]:
        adjoint = ADJOINTS[type(op)]
        if isinstance(op, array.CastOp | array.WatchOp | array.AttachOp):
            return [
                None if part is None else g.carrying(part) for part in adjoint(op, g.value, *values)
            ]
        if isinstance(op, array.ContractOp) and g.zero_is_unused and _reads_each_once(op):
            return self._term_by_term(op, g, values[1:])
        parts = adjoint(op, g.cleared(), *values)
        if isinstance(op, array.ReduceOp) and g.zero_is_unused:
            return [self._of_reduction(op, g, parts[0])]
        reach = None
        if isinstance(op, Alias) and g.reach is not None:
            # An element counts if any of its copies does, and the adjoint adds those up.
            (copies,) = adjoint(op, g.reach.mask.astype(dtypes.F32), *values)
            reach = None if copies is None else Reach(copies > 0)
        return [
            None if part is None else Cotangent(part, reach, True, g.zero_is_unused)
            for part in parts
        ]

    def _term_by_term(
        self, op: array.ContractOp, g: Cotangent, operands: Sequence[Value]
    ) -> list[Cotangent]:
        """A cotangent of 0 stays 0, even where the other operand is infinite."""
        builder, shape = self._builder, op.term_shape
        each = Cotangent.handed_over(spread(g.cleared(), op.summed, shape))

        def towards(k: int) -> Cotangent:
            other, own = builder.view(operands[1 - k], op.spread(1 - k), shape), op.labels[k]
            lacking = [label for label in range(len(shape)) if label not in own]
            total = builder.reduce("add", each.times_slope(each.value * other).value, lacking)
            position = extents.axis_symbols(len(own))
            at = [position[own.index(label)] for label in sorted(own)]
            return Cotangent.handed_over(builder.view(total, at, operands[k].shape))

        return [towards(0), towards(1)]

    def _of_reduction(self, op: array.ReduceOp, g: Cotangent, part: Value | None) -> Cotangent:
        assert part is not None
        if op.kind.data == "add" and _is_product_of_broadcasts(op.source):
            return Cotangent(part)  # a test of each term would make it no longer a matrix product
        each = Cotangent.handed_over(spread(g.cleared(), op.axes.data, part.shape))
        return each.times_slope(part)
