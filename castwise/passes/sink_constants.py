"""`sink-constants`: gives a loop's join its own copy of each constant that `cse` took out of it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from castwise.dialects import kernel
from castwise.rewriting.function_pass import FunctionPass


class SinkIntoJoin(RewritePattern):
    """Copies in the op behind one captured value. That op's own operands are the next to come."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: kernel.LoopOp, rewriter: PatternRewriter, /) -> None:
        if not (captured := op.captured_by_join()):
            return
        outer, join = captured[0].owner, op.regions[1]
        assert isinstance(outer, Operation)
        copy = rewriter.insert(outer.clone(), InsertPoint.at_start(op.joining))
        for old, new in zip(outer.results, copy.results):
            rewriter.replace_uses_with_if(old, new, lambda use: join.is_ancestor(use.operation))


@dataclass(frozen=True)
class SinkConstants(FunctionPass):
    """Makes the second region of each `kernel.loop` use nothing from outside, so that it can be
    copied into another kernel. xDSL's `cse` cannot be told that of one region alone.

    Before: `%one = array.constant 1.0`, and a loop whose join adds `%one`
    After:  the join has an `array.constant 1.0` of its own
    """

    name = "sink-constants"
    level = "kernel"

    def run(self, function: FuncOp) -> None:
        PatternRewriteWalker(SinkIntoJoin()).rewrite_region(function.body)
