"""The base of a pass. It states its level and its needs, and never runs another pass itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from castwise.dialects.function import functions, level_of, set_target
from castwise.dialects.target import named_target
from castwise.errors import IRError
from castwise.ir.op import place_of
from castwise.rewriting.needs import CLOSED_JOINS, EXPLICIT_TYPES, LAUNCHES, Need, UnmetNeed
from castwise.rewriting.outlining import Outliner
from castwise.rewriting.rewriter import blaming


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """Runs on each function that is at the pass's level."""

    level: ClassVar[str] = "array"
    needs: ClassVar[tuple[Need, ...]] = ()
    """What must hold of a function in which it has work to do."""
    needs_explicit_types: ClassVar[bool] = True
    """At `array` level, `promote-types` must have run, whether or not there is work."""
    alternates_with: ClassVar[tuple[str, ...]] = ()
    """The passes whose ops nest with its own. The pipeline runs them in turn while work is left."""

    def prepare(self, function: FuncOp) -> None:
        """Stores the pass's options on the function, where later passes find them too."""

    def has_work(self, function: FuncOp) -> bool:
        return True

    def run(self, function: FuncOp) -> None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            self.apply_to(function)

    def apply_to(self, function: FuncOp) -> bool:
        """Tells whether it ran. It raises `UnmetNeed` before it has changed any op."""
        level = level_of(function)
        if level != self.level:
            if level == "array" and function.function_type.outputs:
                raise IRError(f"run fuse before {self.name}", place_of(function))
            return False
        if level == "array" and self.needs_explicit_types:
            self._expect(EXPLICIT_TYPES, function)
        if level == "kernel" and self.name != LAUNCHES.provider:
            self._expect(LAUNCHES, function)
        with blaming(function):
            self.prepare(function)
            if not self.has_work(function):
                return False
            self.expect_needs(function)
            self.run(function)
        return True

    def expect_needs(self, function: FuncOp) -> None:
        for need in self.needs:
            self._expect(need, function)

    def _expect(self, need: Need, function: FuncOp) -> None:
        if (offender := need.offender(function)) is not None:
            raise UnmetNeed(need, self.name, place_of(offender))


@dataclass(frozen=True)
class TargetedPass(FunctionPass):
    target: str | None = None
    """A named target. Without one: the function's own, and otherwise `minimal`."""

    def prepare(self, function: FuncOp) -> None:
        if self.target is not None:
            set_target(function, named_target(self.target))


@dataclass(frozen=True)
class LaunchPass(TargetedPass):
    """Works on each launch alone. Its outcome for a launch that it has met before is reused."""

    level = "kernel"
    needs: ClassVar[tuple[Need, ...]] = (CLOSED_JOINS,)

    def run_alone(self, function: FuncOp) -> None:
        """Rewrites a function that holds one launch, or those that an earlier pass made of it."""
        raise NotImplementedError

    def finish(self, function: FuncOp) -> None:
        """Rewrites what lies between the launches."""

    def run(self, function: FuncOp) -> None:
        Outliner(function, self.apply_alone, self).run()
        self.finish(function)

    def apply_alone(self, function: FuncOp) -> None:
        if self.has_work(function):
            self.expect_needs(function)
            self.run_alone(function)
