"""`convert-to-array`: states functions of MLIR's own dialects in `array` ops."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from castwise.dialects.function import functions
from castwise.dialects.upstream import is_upstream


@dataclass(frozen=True)
class ConvertToArray(ModulePass):
    """Converts `func`, `arith`, `math`, `tensor`, `scf` and `linalg` on tensors to `array` ops.

    Before: `linalg.matmul ins(%a, %b : tensor<?x4xf32>, tensor<4x8xf32>) outs(%c : ...)`
    After:  `array.contract` of `%a` and `%b : f32[s0, 8]`, added to `%c`

    Calls are inlined, and private functions are then dropped. It runs by itself before any other
    of castwise's passes that meets such a function.
    """

    name = "convert-to-array"

    @staticmethod
    def has_work(module: ModuleOp) -> bool:
        return any(map(is_upstream, functions(module)))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.has_work(op):
            # Only such a module pays for importing those dialects.
            from castwise.passes.convert_to_array.modules import convert_module

            convert_module(op)
