"""The hooks for tests, branches, loops and `raise`. On plain values they are plain Python."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import operator
import re
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from castwise.errors import TruthError
from castwise.frontend.flow import sequences
from castwise.frontend.flow.branches import Branching, choose
from castwise.frontend.flow.course import Course
from castwise.frontend.flow.loops import Looping
from castwise.frontend.flow.plain import DECIDED
from castwise.frontend.flow.variables import Frame, Site
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.python import frames, scopes, sources
from castwise.frontend.python.stand_ins import is_stand_in, lasting
from castwise.frontend.state.choices import Choice
from castwise.frontend.state.records import MISSING
from castwise.frontend.state.runs import GrownList
from castwise.frontend.tracing import context, primitives
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL

Thunk = Callable[[], Any]
_FIELD = re.compile(r"%[-+ #.\d]*[a-zA-Z%]")


class Watch:
    """Lies around the body of a `try` or a `with`. `caught` give the classes of its handlers."""

    def __init__(self, trace: Trace, refusals: Refusals, caught: tuple[Thunk | None, ...]) -> None:
        self._trace, self._refusals, self._caught = trace, refusals, caught

    def _catches(self, error: type[BaseException]) -> bool:
        return any(each is None or issubclass(error, each()) for each in self._caught)

    def __enter__(self) -> None:
        self._trace.catching.append(self._catches)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._trace.catching.remove(self._catches)  # a generator's need not be the last
        if error is not None and context.THREAD.trace is self._trace:
            self._refusals.check(error)


def swallowed_by(manager: Any) -> Any:
    """The classes of the errors that a context manager might drop."""
    if type(manager) is contextlib.suppress:
        return vars(manager)["_exceptions"]
    method = inspect.getattr_static(type(manager), "__exit__")
    if inspect.isfunction(method) and (found := sources.definition(method)):
        returns = (n.value for n in scopes.own_nodes(found.node) if isinstance(n, ast.Return))
        if not any(each and getattr(each, "value", True) for each in returns):
            return ()
    return BaseException


class _Unknown(str):
    """In an error's message, it stands for a number that only the device knows."""

    def __format__(self, specification: str) -> str:
        return str(self)

    __repr__ = str.__str__


def _users_frame() -> FrameType:
    frame = sys._getframe(1)
    while not frames.is_users(frame) and frame.f_back is not None:
        frame = frame.f_back
    return frame


class Control:
    def __init__(self, course: Course, refusals: Refusals, hooks: Any) -> None:
        self._course, self._trace, self._refusals, self._hooks = (
            course,
            course.trace,
            refusals,
            hooks,
        )

    # Tests

    def condition(self, value: Any) -> Any:
        """A plain bool, or a `DeviceNumber` for one."""
        if type(value) is bool:
            return value
        if type(value) is Choice:
            return self._truth_of_choice(value)
        if type(value) is GrownList:
            return self._hooks.truth(value)
        if type(value) is DeviceNumber:
            found = value.truth()
        elif type(value) is Tracer:
            found = self._refusals.attempt(_truth, value)
        else:
            return bool(self._hooks.truth(value))
        return found if type(found) is bool or self._is_left_to_device(found) else found.forced()

    def _truth_of_choice(self, choice: Choice) -> Any:
        is_true = functools.reduce(
            operator.or_, map(choice.is_, filter(None, choice.labels)), False
        )
        if choice.value is MISSING:
            return is_true
        return self.chosen(choice.tag == 0, lambda: self.condition(choice.value), lambda: is_true)

    def _is_left_to_device(self, condition: DeviceNumber) -> bool:
        """One that follows from state or from a number argument could also specialise the trace."""
        if not condition.known:
            return True
        course, needed = self._course, set(self._trace.graph.needed_for([condition.node]))
        if course.unrolls_up_to or course.outside.gave_up:
            return False
        if varies := any(
            type(i.source) is Slot and i.node in needed for i in self._trace.inputs.values()
        ):
            course.note_avoidable(0)
        return varies

    def negated(self, value: Any) -> Any:
        found = self.condition(value)
        return not found if type(found) is bool else found.negated()

    def _choose(self, condition: Any, first: Thunk, second: Thunk) -> Any:
        return choose(self._course, Frame(_users_frame(), Site(0)), condition, first, second)

    def chosen(self, condition: Any, first: Thunk, second: Thunk) -> Any:
        if type(condition) is bool:
            return first() if condition else second()
        return self._choose(condition, first, second)

    def both(self, value: Any, *rest: Thunk) -> Any:
        return self._junction(True, value, *rest)

    def either(self, value: Any, *rest: Thunk) -> Any:
        return self._junction(False, value, *rest)

    def _junction(self, goes_on: bool, value: Any, *rest: Thunk) -> Any:
        """`and` goes on after a true value, and `or` after a false one."""
        for k, following in enumerate(rest):
            if type(found := self.condition(value)) is not bool:
                ended = (not goes_on) if value is found else value
                return self._traced_junction(goes_on, found, ended, rest[k:])
            if found is not goes_on:
                break
            value = following()
        return value

    def _traced_junction(self, goes_on: bool, test: Any, ended: Any, rest: Sequence[Thunk]) -> Any:
        sides = (lambda: self._junction(goes_on, rest[0](), *rest[1:])), lambda: ended
        return self._choose(test, *(sides if goes_on else sides[::-1]))

    def compare_tuples(self, name: str, left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
        """The first items that differ decide. `name` is that of the operator."""
        if not (left and right):
            return getattr(operator, name)(len(left), len(right))

        def decide() -> Any:
            if name in ("eq", "ne"):
                return name == "ne"
            return self.condition(self._hooks.binary(name, left[0], right[0]))

        same = left[0] is right[0] or self.condition(self._hooks.binary("eq", left[0], right[0]))
        return self.chosen(same, lambda: self.compare_tuples(name, left[1:], right[1:]), decide)

    # Statements

    def branch(self, site: Any, condition: Any) -> Any:
        if type(condition) is bool:
            return DECIDED[condition]
        return Branching(self._course, Frame(sys._getframe(1), Site(*site)), condition)

    def sequence(self, function: Any) -> Any:
        if any(function is each for each in sequences.DESCRIBED):
            return functools.partial(sequences.describe, function, self._hooks)
        callee = self._hooks.callee(function)

        def call(*args: Any, **kwargs: Any) -> Any:
            given = (each.real() if type(each) is sequences.Steps else each for each in args)
            return self._hooks.value(callee(*given, **kwargs))

        return call

    def loop(self, site: Any, go: str | None, *items: Any) -> Looping:
        steps = sequences.of_value(items[0], self._hooks) if items else None
        return Looping(self._course, Frame(sys._getframe(1), Site(*site)), go, steps)

    # Errors

    def raising(self, error: Any) -> Any:
        if isinstance(error, type) and issubclass(error, BaseException):
            error = self._hooks.callee(error)()
        self._course.raised = error
        return error

    def mentioned(self, value: Any) -> Any:
        return _Unknown(lasting(value)) if is_stand_in(value) and not value.known else value

    def formatted(self, text: str, values: Any) -> Any:
        """`text % values`, in an error's message."""
        given = list(map(self.mentioned, values if type(values) is tuple else [values]))
        if _Unknown not in map(type, given):
            return self._hooks.binary("mod", text, values)
        unknown = iter([type(each) is _Unknown for each in given])
        text = _FIELD.sub(lambda m: "%s" if m[0] != "%%" and next(unknown, 0) else m[0], text)
        return self._hooks.binary("mod", text, tuple(given))

    def watching(self, *caught: Thunk | None) -> Watch:
        return Watch(self._trace, self._refusals, caught)


def _truth(array: Any) -> Any:
    if not isinstance(array, Tracer):  # a model, with which `Refusals` asks what NumPy does
        return bool(array)
    symbols = primitives.sizes()
    if any(symbols.value(extent) != 1 for extent in array.dims):
        if array.known:
            return bool(array)
        raise TruthError(
            "the truth value of an array with more than one element is ambiguous; "
            "write a.any() or a.all(), or np.where(condition, x, y)"
        )
    element = primitives.reshape(array, ()) if array.ndim else array
    return DeviceNumber.of_node((element if element.dtype == BOOL else element != 0).node)
