"""`branch-unlikely`: skips the slow side of a select unless some lane needs it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from castwise.dialects import ocl
from castwise.ir.op import Op, YieldOp
from castwise.ir.traits import is_pure


def _is_hint(op: object) -> bool:
    return isinstance(op, ocl.CallOp) and op.callee.data == "unlikely"


def _is_hinted(mask: SSAValue) -> bool:
    """Looks through the conversions that give a mask the width and lanes of its data."""
    op = mask.owner
    while isinstance(op, Op) and len(op.operands) == 1 and not _is_hint(op):
        if not isinstance(op, ocl.ConvertOp | ocl.ReinterpretOp | ocl.VectorOp | ocl.OperatorOp):
            return False
        op = op.operands[0].owner
    return _is_hint(op)


def _choice(op: Operation) -> tuple[SSAValue, SSAValue] | None:
    """The mask of a hinted select, and the operand that it gives where that is not set."""
    if isinstance(op, ocl.CallOp) and op.callee.data == "select":
        usual, _, mask = op.operands
    elif isinstance(op, ocl.OperatorOp) and op.symbol.data == "?:":
        mask, _, usual = op.operands
    else:
        return None
    return (mask, usual) if _is_hinted(mask) else None


def _is_movable(op: Operation) -> bool:
    if isinstance(op, ocl.ForOp):
        return all(is_pure(type(each)) for each in op.block().ops)
    return is_pure(type(op)) and not isinstance(op, ocl.ConstantOp | YieldOp)


def _branch(block: Block, done: Operation | None = None) -> None:
    selects = dict.fromkeys(op for op in block.ops if op is not done and _choice(op))
    if not selects:
        return
    cold: dict[Operation, int] = {}
    """The ops that only slow sides need, with their positions."""

    def is_cold(use: Use) -> bool:
        return use.operation in cold or (use.operation in selects and use.index == 1)

    for position, op in reversed(list(enumerate(block.ops))):
        if _is_movable(op) and all(is_cold(use) for result in op.results for use in result.uses):
            cold[op] = position
    for select in selects:
        if select not in cold:
            _guard(select, cold)
    for op in cold:
        block.erase_op(op)


def _guard(select: Operation, cold: dict[Operation, int]) -> None:
    choice, block = _choice(select), select.parent
    assert choice is not None and block is not None and isinstance(select, Op)
    needed: set[Operation] = set()
    pending = [select.operands[1].owner]
    while pending:
        if isinstance(op := pending.pop(), Operation) and op in cold and op not in needed:
            needed.add(op)
            pending += [operand.owner for operand in op.operands]
    if not needed:
        return
    # Copied, because the two parts of a complex result share some.
    copies: dict[SSAValue, SSAValue] = {}
    slow = Block([op.clone(copies) for op in (*sorted(needed, key=cold.__getitem__), select)])
    mask, usual = choice
    copied = slow.last_op
    slow.add_op(YieldOp.make([copies[select.results[0]]], (), {}, (), select.location))
    _branch(slow, done=copied)
    fast = Block([YieldOp.make([usual], (), {}, (), select.location)])
    branch = ocl.IfOp.make([mask], select.types, {"conditions": ()}, (slow, fast), select.location)
    block.insert_op_before(branch, select)
    select.results[0].replace_all_uses_with(branch.results[0])
    block.erase_op(select)


class DropHint(RewritePattern):
    """Before: `%1 = ocl.call unlikely %0`, and a select by `%1`
    After:  a select by `%0`
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ocl.CallOp, rewriter: PatternRewriter, /) -> None:
        if _is_hint(op):
            rewriter.replace(op, (), op.arguments)


@dataclass(frozen=True)
class BranchUnlikely(ModulePass):
    """Moves what only the unlikely side of a select needs into an `if`. No lane's value changes.

    Before: `select(polynomial, sin(x), unlikely(large))`
    After:  `if (any(large)) { select(polynomial, sin(x), large) } else { polynomial }`
    """

    name = "branch-unlikely"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if any(map(_is_hint, kernel.walk())):
                for block in list(kernel.walk_blocks()):
                    _branch(block)
                walker = PatternRewriteWalker(DropHint(), apply_recursively=False)
                walker.rewrite_region(kernel.regions[0])
