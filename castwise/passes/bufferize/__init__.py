"""`bufferize`: leaves few values across loops and branches, in a form that can change in place."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import function
from castwise.passes.bufferize.choices import choose_afterwards
from castwise.passes.bufferize.cuts import gather_checks, repeat_cheap_ops
from castwise.passes.bufferize.exits import flatten_exits
from castwise.passes.bufferize.hoisting import hoist_invariants
from castwise.passes.bufferize.routines import defer_past_routines
from castwise.passes.bufferize.sizing import choose_sizing
from castwise.passes.bufferize.updates import narrow_updates
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.liveness import remove_idle_control
from castwise.rewriting.needs import BATCHED, BUFFERIZED, PUTS, WRITTEN_GRADIENTS


@dataclass(frozen=True)
class Bufferize(FunctionPass):
    """Prepares loops and branches for `fuse`, which stores each value that crosses a control op.

    A loop carries only what changes and is used, and costly work that is the same at each step
    goes before it. A write through a view updates the array itself.
    Views and constants are repeated where they are used, but a view never after an update of its
    source, so that the update can be made in place.

    Before: `%row = array.view %a`, and a loop that carries `%x` unchanged and reads `%row`
    After:  the loop takes `%x` from outside, and has an `array.view %a` of its own
    """

    name = "bufferize"
    needs = (WRITTEN_GRADIENTS, BATCHED, PUTS)

    def has_work(self, func: FuncOp) -> bool:
        return BUFFERIZED.offender(func) is not None

    def run(self, func: FuncOp) -> None:
        block, sizes = func.body.block, function.sizes_of(func)
        narrow_updates(block, sizes)
        remove_idle_control(block)
        choose_sizing(block, sizes)
        choose_afterwards(block)
        flatten_exits(block, sizes)
        hoist_invariants(block, sizes)
        gather_checks(block)
        defer_past_routines(block)
        repeat_cheap_ops(block, sizes)
        function.set_sizes(func, sizes)
        function.set_options(func, bufferized=True)
