from dataclasses import dataclass

import numpy as np

from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.passes.promote_types import PromoteTypes
from castwise.passes.rewrite import FunctionPass, Rewriter


class Doubler(Rewriter):
    def apply(self, name, *operands):
        if name == "multiply" and operands[1].constant == 2:
            return operands[0] + operands[0]
        return super().apply(name, *operands)


@dataclass(frozen=True)
class DoubleByAdding(FunctionPass):
    """Rewrites `x * 2` as `x + x`."""

    name = "double-by-adding"

    def run(self, function):
        Doubler(function).run()


module = text.parse("""
func.func @f(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %two = array.constant 2 : weak i64
  %0 = array.multiply %x, %two : f32[n]
  func.return %0 : !array.nd<f32[n]>
}""")
x = np.float32([0.1, -0.0, np.inf])
(before,) = evaluate(module, [x])
for each in (PromoteTypes(), DoubleByAdding()):
    each.apply(text.context(), module)
(after,) = evaluate(module, [x])

assert "array.add %x, %x" in text.render(module)
assert before.tobytes() == after.tobytes()


import castwise as cw
from castwise.dialects.target import Target

small_gpu = Target("small-gpu", max_group=64, half=True)
lowered = cw.jit(lambda h: h * h).lower(np.ones(4096, np.float16), target=small_gpu)
assert "cl_khr_fp16" in lowered.source
