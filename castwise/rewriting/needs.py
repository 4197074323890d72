"""What a pass can need of a function, each with the pass that provides it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from castwise.dialects import kernel
from castwise.dialects.function import argument_types, options_of
from castwise.errors import IRError, Place
from castwise.ir.interfaces import Control, Routine, host_ops
from castwise.ir.traits import remover_of


class Need(NamedTuple):
    provider: str
    """The name of a pass."""
    offender: Callable[[FuncOp], Operation | None]
    """Finds an op that the provider has yet to deal with, or the function itself."""
    automatic: bool = False
    """The provider decides nothing that its user might, so a pipeline may leave it out."""
    advice: str = "run {provider} before {name}"


class UnmetNeed(IRError):
    def __init__(self, need: Need, name: str, place: Place | None) -> None:
        super().__init__(need.advice.format(provider=need.provider, name=name), place)
        self.need = need

    def __reduce__(self) -> tuple[object, ...]:
        return IRError, (self.message, self.place)


def _none_left_for(provider: str, *, automatic: bool = False) -> Need:
    """No op is left whose `RemovedBy` trait names `provider`."""

    def offender(function: FuncOp) -> Operation | None:
        ops = host_ops(function.body.block)
        return next((op for op in ops if remover_of(type(op)) == provider), None)

    return Need(provider, offender, automatic)


def _implicit(function: FuncOp) -> Operation | None:
    return None if options_of(function).explicit else function


def _takes_numbers(function: FuncOp) -> Operation | None:
    return function if any(tensor.weak for tensor in argument_types(function)) else None


def _unbufferized(function: FuncOp) -> Operation | None:
    controls = (op for op in function.body.block.ops if isinstance(op, Control | Routine))
    return None if options_of(function).bufferized else next(controls, None)


def _open_join(function: FuncOp) -> Operation | None:
    loops = (op for op in function.walk() if isinstance(op, kernel.LoopOp))
    return next((loop for loop in loops if loop.captured_by_join()), None)


def _unscheduled(function: FuncOp) -> Operation | None:
    launches = (op for op in host_ops(function.body.block) if isinstance(op, kernel.LaunchOp))
    return next((launch for launch in launches if not launch.group.data), None)


EXPLICIT_TYPES = Need("promote-types", _implicit)
WRITTEN_GRADIENTS = _none_left_for("differentiate")
WRITTEN_TANGENTS = _none_left_for("push-forward")
BATCHED = _none_left_for("batch")
BOUND_SCALARS = Need("bind-scalars", _takes_numbers, automatic=True)
FOLDS = _none_left_for("expand-reductions", automatic=True)
BUTTERFLIES = _none_left_for("expand-transforms", automatic=True)
ONE_WAY = _none_left_for("take-shortcuts", automatic=True)
PUTS = _none_left_for("expand-scatters", automatic=True)
LAUNCHES = _none_left_for("expand-routines", automatic=True)
BUFFERIZED = Need("bufferize", _unbufferized, automatic=True)
CLOSED_JOINS = Need("sink-constants", _open_join, automatic=True)
SCHEDULED = Need(
    "schedule", _unscheduled, advice="this launch has no work-group size; run {provider} first"
)
