"""What the loops and branches of one trace share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable
from types import CellType
from typing import Any, Protocol

import numpy as np

from castwise.errors import Error, Place, TraceError, failed_check
from castwise.frontend.flow import forms
from castwise.frontend.flow.forms import Form
from castwise.frontend.flow.heap import Heap, Resized, Spot
from castwise.frontend.flow.joining import Joiner
from castwise.frontend.flow.lists import Lists, Plan
from castwise.frontend.flow.stored import refuse
from castwise.frontend.flow.variables import Frame, Unsure, tested
from castwise.frontend.numpy import undispatched
from castwise.frontend.program import Unrolled
from castwise.frontend.python import classes, containers, frames, trees
from castwise.frontend.python.stand_ins import is_stand_in, lasting
from castwise.frontend.state.arrays import is_compilable
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import MISSING
from castwise.frontend.state.runs import GrownList, is_stored
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Expr

_FROM_THE_DATA = (AssertionError, IndexError, ZeroDivisionError, UnboundLocalError)
"""Errors that no `raise` of the user's made, and that a test of the data may be there to avoid."""


class Blame(Protocol):
    """Tells castwise's refusals from the errors that plain Python would raise too."""

    swallowed: BaseException | None

    def is_refusal(self, error: BaseException) -> bool: ...


def _again(kind: Any, args: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    error: BaseException = kind.__new__(kind, *args)
    error.args = args
    vars(error).update(attributes)
    return error


class Course:
    def __init__(
        self, outside: Outside, blame: Blame, is_outside: Callable[[CellType], Any], plan: Plan
    ) -> None:
        self.outside, self.trace, self._blame = outside, outside.trace, blame
        self._is_outside, self.lists = is_outside, Lists(outside, plan)
        self.unrolls_up_to: float = 0
        """Loops with at most so many steps are unrolled, since ops have led to a refusal."""
        self.unrolls_short = True
        self.could_unroll: float | None = None
        """The fewest steps of a loop that became an op, but did not have to."""
        self.unrolled: dict[Place, Unrolled] = {}
        self.reasons: dict[Hashable, str] = {}
        """By site, why a loop could not be an op."""
        self.plans: dict[Hashable, Any] = {}
        """By site, what a loop carried when it was last traced."""
        self._tags: dict[Any, int] = {}
        """The number of each label that a `Choice` may be."""
        self.copies = 1
        """How many times the short loops around this place repeat it."""
        self.has_warned = False
        self.hindrance: TraceError | None = None
        """Why a loop was no op, if it then failed at what only an op can do."""
        self.raised: BaseException | None = None
        """What the user's latest `raise` has raised."""
        self.errors: dict[str, Callable[[], BaseException]] = {}
        """By a check's `raises`, what makes the user's own exception."""

    def note_avoidable(self, steps: float) -> None:
        self.could_unroll = min(steps, steps if self.could_unroll is None else self.could_unroll)

    def append(self, items: list[Any], item: Any) -> None:
        if is_stored(items):
            refuse("its length cannot change")
        loops = (scope.append for scope in self.trace.regions if scope.append)
        if not any(append(self.outside.list_for(items), item) for append in loops):
            self.outside.append(items, item)

    def heap(self, frame: Frame) -> Heap:
        variables = frame.variables()
        return self.heap_of(variables[name] for name in variables if not name.startswith(".driver"))

    def heap_of(self, roots: Iterable[Any]) -> Heap:
        return Heap(self.outside, roots, self._is_outside)

    def joiner(self, heap: Heap, frame: Frame, counter: Expr | None = None) -> Joiner:
        @functools.cache
        def of_callers() -> Heap:
            roots: list[Any] = []
            caller = frame.frame.f_back
            while caller is not None and caller is not self.trace.root:
                roots += caller.f_locals.values() if frames.is_users(caller) else ()
                caller = caller.f_back
            return Heap(self.outside, roots, self._is_outside)

        def is_shared(value: Any) -> bool:
            return heap.has(value) and (heap.holders[id(value)] > 1 or of_callers().has(value))

        return Joiner(heap, is_shared, self._tags, counter, self.lists.join, frame.place)

    @staticmethod
    def join_spot(joiner: Joiner, spot: Spot, left: Any, right: Any) -> Form:
        if spot.in_closure:
            return joiner.variable(spot.label, left, right, spot.get(), lenient=True)
        if (left is MISSING) != (right is MISSING):
            raise forms.Mismatch(f"{spot.label} may or may not exist after it")
        return joiner.named(spot.label, left, right, spot.get())

    def as_value(self, left: Any, right: Any) -> tuple[Any, Any]:
        """Two values to be joined, with tracers for the plain arrays in which they differ."""
        if left is right and type(left) is not GrownList:
            return left, right
        return self._traced(left), self._traced(right)

    def _traced(self, value: Any) -> Any:
        kind = type(value)
        if kind is GrownList:
            return value.items
        if kind is Unsure:
            return Unsure(value.is_set, self._traced(value.value))
        if classes.is_tuple(kind):
            return containers.make_tuple(kind, *map(self._traced, value))
        if kind is not np.ndarray or not is_compilable(value):
            return value
        if value.flags.writeable and value.size:
            return self.outside.arrays.lift(value)
        with self.trace.outermost():
            tracer: Tracer = undispatched.traced_copy(value)
        tracer.writable = value.flags.writeable
        return tracer

    # Errors

    def cause(self, error: BaseException) -> BaseException:
        """A refusal that has met a `try` goes on under another class."""
        return self._blame.swallowed or error

    def forgive(self) -> None:
        self._blame.swallowed = None

    def can_defer(self, error: BaseException) -> bool:
        """Whether plain Python would raise `error` if it came to that place."""
        if self._blame.swallowed is not None or self._blame.is_refusal(error):
            return False
        return error is self.raised or isinstance(error, _FROM_THE_DATA)

    def may_be_forestalled(self, error: BaseException) -> bool:
        """Whether the data may make the call raise an error of another class before this one."""
        certain = (
            raises for raises in self.trace.checks.values() if raises not in self.trace.retried
        )
        kinds = (type(failed_check(raises)) for raises in certain)
        differs = self.errors or not all(isinstance(error, kind) for kind in kinds)
        return bool(differs) and self.can_defer(error)

    def defer(self, error: BaseException, condition: Any) -> None:
        """Makes the call raise `error` if the traced `condition` holds here."""
        place = frames.blamed_place(error.__traceback__)
        error.args = trees.map_leaves(lasting, error.args)
        message = getattr(error, "message", None) if error is not self.raised else None
        kind = next(k for k in type(error).__mro__ if not (message and issubclass(k, Error)))
        raises = self.trace.fail(*tested(condition), kind, message or _text(error), place=place)
        if not message:
            attributes = {k: lasting(v) if is_stand_in(v) else v for k, v in vars(error).items()}
            self.errors[raises] = functools.partial(_again, type(error), error.args, attributes)

    def in_branch(self, error: TraceError) -> TraceError:
        kind = Resized if isinstance(error, Resized) else TraceError
        return kind(f"this branch depends on the data, and cannot be compiled: {error.message}")

    def refuse_in_branch(self, error: BaseException) -> bool:
        """An error from a side that may never run must not pass for the function's own."""
        if isinstance(error, TraceError) or not isinstance(error, Exception):
            return False
        raise TraceError(
            "a side of a branch that depends on the data cannot be traced: it raises "
            f"{type(error).__name__}: {getattr(error, 'message', error)}",
            frames.blamed_place(error.__traceback__),
        ) from error


def _text(error: BaseException) -> str:
    """Without the user's `__str__`, which might have effects."""
    return BaseException.__str__(error)
