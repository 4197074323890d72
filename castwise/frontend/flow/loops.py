"""Decides how a loop is traced: as an op, step by step, or some steps first and then as an op."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from castwise.errors import Error, TraceError
from castwise.frontend.flow.branches import Fork
from castwise.frontend.flow.carrying import Carrier
from castwise.frontend.flow.course import Course
from castwise.frontend.flow.forms import Mismatch
from castwise.frontend.flow.heap import Resized
from castwise.frontend.flow.sequences import Counted, Steps
from castwise.frontend.flow.variables import Frame
from castwise.frontend.program import Unrolled
from castwise.frontend.python import frames
from castwise.frontend.tracing.context import MAX_OPS, TooManyOps
from castwise.frontend.tracing.moving import Undecided
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.ir.sizes import Condition

SHORT = 8
"""A loop with so few steps is unrolled, and its steps fuse."""
_MAX_COPIES = 32
"""Of a statement, by the short loops around it."""
_MAX_PLAIN_STEPS = 4096
"""Of a loop on Python numbers alone. Python runs it, so its results are known while tracing."""
_MAX_PEELED = 3
_SLOW_OPS = 1400
"""So many take about ten seconds to compile."""
_END: Any = object()


class _Endless(TraceError):
    """Unrolling it would be no cure."""


class Looping:
    """What the user's `for` or `while` turns to. A `while` has no `steps`."""

    def __init__(
        self,
        course: Course,
        frame: Frame,
        go: str | None,
        steps: Steps | None,
        code: CodeType | None = None,
        short: int = SHORT,
    ) -> None:
        self._course, self._trace, self._frame = course, course.trace, frame
        self._go, self._steps = go, steps
        self._short = max(1, min(short, _MAX_COPIES // course.copies))
        self._key = code or frame.frame.f_code, frame.site.number
        self._length = steps.length if steps else None
        self._counted: Counted | None = None
        self._items: Iterator[Any] | None = None
        self._carrier: Carrier | None = None
        self._fork: Fork | None = None
        """Around a step that is traced apart, although the data may have ended the loop."""
        self._doomed: Any = None
        """If the next step is known to raise: whether it is taken."""
        self._done = self._peeled = 0
        self._ops = self._trace.ops
        self._is_plain = self._has_ended = False
        self._outer_copies = course.copies
        self._reason = self._why_unrolled()
        """Why the steps are traced one by one. Empty while the loop may become an op."""
        self._error: BaseException | None = None
        self._item: Any = None

    def _why_unrolled(self) -> str:
        course, steps, length = self._course, self._steps, self._length
        if steps and not steps.counted:
            return "it runs over Python objects, not over a range or an array"
        if steps and length is None:
            return ""
        if self._is_short and not (self._frame.site.nests and (length or 0) > 2):
            return self._few_steps()
        if course.unrolls_up_to and (length or 0) <= course.unrolls_up_to:
            return "the function cannot be compiled with it as a loop"
        return course.reasons.get(self._key, "")

    @property
    def _is_short(self) -> bool:
        steps = self._steps if self._course.unrolls_short else None
        return bool(steps and not steps.varies and (self._length or 0) <= self._short)

    def _few_steps(self) -> str:
        return f"it has only {self._length} step{'s' * (self._length != 1)}"

    # What the user's code calls

    @property
    def rebinds(self) -> bool:
        return bool(self._frame.pending)

    def values(self) -> list[Any]:
        return self._frame.values()

    def next(self, go: Any) -> bool:
        if self._carrier is not None:
            return True
        go = self._frame.pending.get(self._go or "", go)
        if self._has_ended or go is False or self._doomed is False:
            return self._finish()
        if self._doomed is not None:
            return self._start_branch(self._doomed)
        if self._steps is None and self._reason and self._is_due(go):
            self._reason, self._is_plain = "", False
        if not self._reason and (self._peeled <= self._done or go is not True):
            return self._start_op()
        return self._start_step(go)

    def __enter__(self) -> None:
        if self._fork is not None:
            self._fork.begin()
        elif self._carrier is not None:
            self._carrier.begin()
        self._course.copies = self._outer_copies
        if self._carrier is None or self._is_short:
            self._course.copies *= self._length or 1

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        self._course.copies = self._outer_copies
        if self._carrier is not None:
            return self._end_trial(self._carrier, error)
        if isinstance(error, Resized) and isinstance(self._error, TraceError):
            self._course.hindrance = self._course.hindrance or self._error
        fork, self._fork = self._fork, None
        if fork is not None:
            if not fork.end(error) and error is not None:
                return False
            fork.begin()
            fork.end(None)
            self._has_ended = error is not None and self._doomed is not None
        elif error is not None:
            self._items = None
            return False
        self._done, self._doomed = self._done + 1, None
        self._mind_the_size()
        return True

    def take(self) -> Any:
        """The item of the step that has begun."""
        if self._carrier is None and self._doomed is None:
            return self._item
        assert self._counted is not None
        return self._counted.item((self._carrier.counter if self._carrier else 0) + self._done)

    # Step by step

    def _is_due(self, go: Any) -> bool:
        """Whether a `while` that has been unrolled so far should now try to be an op."""
        return go is not True or (self._is_plain and self._done == _MAX_PLAIN_STEPS)

    def _start_step(self, go: Any) -> bool:
        if self._steps is not None:
            if self._items is None:
                self._items = iter(self._steps.real())
            if go is not True and not self._steps.is_pure:
                raise TraceError(
                    "the data decides when this loop ends, so it must run over a range, an array "
                    "or a list, or be a `while`"
                )
            if (item := next(self._items, _END)) is _END:
                return self._finish()
            self._item = item
        return self._start_branch(go)

    def _start_branch(self, go: Any) -> bool:
        if go is not True:
            self._fork = Fork(self._course, self._frame, go)
            self._frame.pending[self._go or ""] = True
        return True

    def _mind_the_size(self) -> None:
        course, made = self._course, self._trace.ops - self._ops
        if self._done < 3 or not self._reason or self._is_plain:
            return
        total = made * max(self._length or 0, self._done) // self._done * self._outer_copies
        if total > _SLOW_OPS:
            course.lists.insist()
        if made * (self._length or 0) // self._done > 2 * MAX_OPS and not self._go:
            raise TooManyOps(
                f"unrolling this loop would give more than {MAX_OPS:,} ops; it cannot be "
                f"compiled as a loop because {self._reason}"
            )
        if (
            total > _SLOW_OPS
            and max(self._length or 0, self._done) > SHORT
            and not course.has_warned
        ):
            course.has_warned, (file, line, _) = True, self._frame.place
            message = f"this loop is unrolled, so compiling will take long: {self._reason}"
            warnings.warn_explicit(message, UserWarning, file, line)

    def _finish(self) -> bool:
        course, place = self._course, self._frame.place
        self._items = None
        if self._reason and self._error is not None:
            course.reasons[self._key] = self._reason
        if self._reason and self._trace.ops > self._ops and not self._is_plain and self._done:
            course.unrolled.setdefault(place, Unrolled(place, self._reason, self._done))
        return False

    # As an op

    def _start_op(self) -> bool:
        count = None
        if self._steps is not None:
            if self._done and self._done == self._length:
                return self._finish()
            try:
                assert self._steps.counted is not None
                self._counted = self._counted or self._steps.counted()
            except Undecided as error:
                self._give_up(error)
                return self.next(self._frame.own().get(self._go or "", True))
            count = self._counted.length - self._done
        self._carrier = Carrier(self._course, self._frame, self._key, count, self._go)
        return True

    def _end_trial(self, carrier: Carrier, error: BaseException | None) -> bool:
        carrier.end()
        if error is not None:
            self._carrier = None
            carrier.abandon()
            if not isinstance(cause := self._course.cause(error), Exception):
                return False
            return self._after_failure(carrier, carrier.guessed[0][1] if carrier.guessed else cause)
        try:
            if carrier.is_settled():
                self._carrier = None
                self._conclude(carrier)
        except TraceError as failure:
            self._carrier = None
            carrier.abandon()
            if not self._after_failure(carrier, failure):
                raise
        return True

    def _conclude(self, carrier: Carrier) -> None:
        course, steps = self._course, self._steps
        size = carrier.inner_steps * (self._length or 1)
        fixed = self._is_sure(carrier) and not (steps and steps.varies) and not self._done
        in_loop = self._trace.in_loop
        small = size * self._outer_copies <= _MAX_PLAIN_STEPS
        if carrier.is_endless:
            raise _Endless("this loop never ends")
        if self._length == 0 and carrier.needs_a_step:
            carrier.abandon()
            self._has_ended = True
            return
        if fixed and small and not in_loop and carrier.touches_only_numbers():
            carrier.abandon()
            self._reason, self._is_plain = "it computes with Python numbers alone", True
            return
        if self._is_short and carrier.inner_steps == 1:  # only the loops inside would be repeated
            carrier.abandon()
            self._reason = self._few_steps()
            return
        differs = carrier.changes_types or (carrier.loses_an_argument and not self._done)
        if differs and self._can_peel(carrier):
            carrier.abandon()
            self._peeled = self._done + 1
            return
        carrier.emit()
        self._has_ended = True
        if self._is_sure(carrier):
            course.note_avoidable(self._length or 0)
        if self._trace.regions:
            scope = self._trace.regions[-1]
            scope.steps = max(
                scope.steps,
                size if self._length is not None else math.sqrt(_MAX_PLAIN_STEPS) * size,
            )

    def _is_sure(self, carrier: Carrier) -> bool:
        """Whether it is known now if there is a next step."""
        known = self._steps is None or self._length is not None
        return known and (self._go is None or carrier.before[self._go] is True)

    def _can_peel(self, carrier: Carrier) -> bool:
        more = self._length is None or self._done < self._length
        return more and self._is_sure(carrier) and self._done < _MAX_PEELED

    def _after_failure(self, carrier: Carrier, error: Exception) -> bool:
        """Says whether the loop goes on."""
        if isinstance(error, TooManyOps | _Endless):
            return False
        if self._can_peel(carrier) and (isinstance(error, Mismatch) or not self._done):
            self._peeled = self._done + 1
        elif self._length is not None or self._is_sure(carrier):
            self._give_up(error)
        elif carrier.trials == 1 and self._course.can_defer(error):
            self._doomed = self._enters(carrier)
        elif isinstance(error, Mismatch) or not isinstance(error, TraceError):
            raise TraceError(
                f"this loop follows the data, and cannot be compiled: {_text(error)}",
                frames.blamed_place(error.__traceback__),
            ) from error
        else:
            return False
        self._course.forgive()
        return True

    def _enters(self, carrier: Carrier) -> Any:
        """Whether the loop takes the next step."""
        go = carrier.before.get(self._go or "", True)
        if self._counted is None:
            return go
        return go & DeviceNumber.of_conditions(
            Condition(self._counted.length, ">=", self._done + 1)
        )

    def _give_up(self, error: Exception) -> None:
        if self._steps is not None and self._length is None:
            raise error
        place = frames.blamed_place(error.__traceback__)
        where = f"at line {place.line}, " if place and place != self._frame.place else ""
        self._reason, self._error = where + _text(error), error


def _text(error: Exception) -> str:
    return error.message if isinstance(error, Error) else f"it raises {type(error).__name__}"
