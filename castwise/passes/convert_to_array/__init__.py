"""`convert-to-array`: states functions of MLIR's own dialects in `array` ops."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from castwise.dialects.function import functions
from castwise.dialects.upstream import is_upstream
from castwise.errors import IRError
from castwise.ir.op import place_of


@dataclass(frozen=True)
class ConvertToArray(ModulePass):
    """Converts `func`, `arith`, `math`, `tensor`, `scf` and `linalg` on tensors to `array` ops."""

    name = "convert-to-array"

    @staticmethod
    def has_work(module: ModuleOp) -> bool:
        return any(map(is_upstream, functions(module)))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in filter(is_upstream, functions(op)):
            raise IRError("cannot convert this function", place_of(function))
