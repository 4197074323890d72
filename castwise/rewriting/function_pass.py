"""The base of every pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from castwise.dialects.function import functions, options_of, set_target
from castwise.dialects.target import named_target
from castwise.dialects.verify import level_of
from castwise.errors import IRError
from castwise.ir.op import place_of
from castwise.rewriting.rewriter import blaming


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """Runs on each function that is at the pass's level. One at a lower level is left alone."""

    level: ClassVar[str] = "array"
    needs_explicit_types: ClassVar[bool] = True

    def prepare(self, function: FuncOp) -> None:
        """Stores the pass's options on the function, where later passes find them too."""

    def run(self, function: FuncOp) -> None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            level = level_of(function)
            if level == "array" and self.needs_explicit_types and not options_of(function).explicit:
                raise IRError(f"run promote-types before {self.name}", place_of(function))
            if level == "array" != self.level and function.function_type.outputs:
                raise IRError(f"run fuse before {self.name}", place_of(function))
            if level in (self.level, "array"):
                with blaming(function):
                    self.prepare(function)
                    self.run(function)


@dataclass(frozen=True)
class TargetedPass(FunctionPass):
    target: str | None = None
    """A named target. Without one: the function's own, and otherwise `minimal`."""

    def prepare(self, function: FuncOp) -> None:
        if self.target is not None:
            set_target(function, named_target(self.target))
