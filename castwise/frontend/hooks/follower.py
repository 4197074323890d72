"""The hooks of one trace. Each passes its work to the part that knows Python's rule for it."""

from __future__ import annotations

import contextlib
import enum
import functools
import operator
import sys
import typing
from collections.abc import Callable
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any

from castwise.frontend.flow.comprehensions import Comprehensions
from castwise.frontend.flow.course import Course
from castwise.frontend.flow.lists import Plan
from castwise.frontend.flow.variables import bound
from castwise.frontend.hooks import libraries, missing, plain
from castwise.frontend.hooks.attributes import Attributes, type_of
from castwise.frontend.hooks.builtin_forms import BuiltinForms
from castwise.frontend.hooks.control import Control, swallowed_by
from castwise.frontend.hooks.draws import Draws
from castwise.frontend.hooks.functions import Functions
from castwise.frontend.hooks.libraries import Nature
from castwise.frontend.hooks.library_calls import LibraryCalls, is_users_callable
from castwise.frontend.hooks.operators import Operators
from castwise.frontend.hooks.plain import Places, PlainHooks
from castwise.frontend.hooks.plain_arrays import IN_PLACE
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.hooks.scipy_calls import ScipyCalls
from castwise.frontend.numpy import undispatched
from castwise.frontend.python import classes, containers, frames, sources
from castwise.frontend.state import runs
from castwise.frontend.state.choices import Choice, used
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import ENTRY, MEMBER, MISSING
from castwise.frontend.tracing import context
from castwise.frontend.tracing.callbacks import Callback, plain_if_known

_OPERATOR_HOOKS = """
    binary unary in_place identical contains truth tested iterable unpacked each_unpacked
"""
_CONTROL_HOOKS = """
    condition negated branch loop chosen both either sequence raising mentioned formatted watching
"""
_PLAIN = PlainHooks()
_CELL_CONTENT = vars(CellType)["cell_contents"]


def active() -> Any:
    """The hooks for this thread, now."""
    trace = context.THREAD.trace
    return (trace and trace.follower) or _PLAIN


def _forwarded(name: str) -> property:
    return property(lambda _: getattr(active(), name))


HOOKS = type("Hooks", (), {n: _forwarded(n) for n in vars(PlainHooks) if not n.startswith("_")})()
"""What rewritten code calls."""


def _get_own_cell(cell: CellType, name: str) -> Any:
    return bound(plain.get_cell(cell, name), name)


class _Updated:
    """The old value in `owner.name += change`. Python asks it for the new one."""

    __slots__ = ("apply", "value")

    def __init__(self, apply: Callable[..., Any], value: Any) -> None:
        self.apply, self.value = apply, value

    def update(self, name: str, change: Any) -> Any:
        return self.apply(name, self.value, change)


for _name in IN_PLACE:
    setattr(_Updated, f"__i{_name}__", functools.partialmethod(_Updated.update, _name))


class _Managed:
    """A context manager of the user's, with its two methods followed."""

    def __init__(self, enter: Callable[..., Any], exit: Callable[..., Any], watch: Any) -> None:
        self._enter, self._exit, self._watch = enter, exit, watch

    def __enter__(self) -> Any:
        entered = self._enter()
        self._watch.__enter__()
        return entered

    def __exit__(self, *error: Any) -> Any:
        self._watch.__exit__(None, None, None)
        return self._exit(*error)


class Follower(PlainHooks):
    def __init__(self, outside: Outside, plan: Plan) -> None:
        self.outside, self.refusals = outside, Refusals()
        self._attributes = Attributes(outside, self.refusals, self.callee)
        self._library = LibraryCalls(outside, self.refusals)
        self._scipy = ScipyCalls(outside, self._library, self.refusals)
        self._draws = Draws(outside, self._library, self.refusals)
        self._functions = Functions(outside, self._attributes, self.callee, HOOKS, self._scipy)
        self.course = Course(outside, self.refusals, self._functions.is_outside, plan)
        self._operators = Operators(
            outside, self.refusals, self._attributes, self._library, self.course.lists
        )
        self._forms = BuiltinForms(
            outside, self._attributes, self._operators, self._library, self.callee
        )
        vars(self).update(
            {name: getattr(self._operators, name) for name in _OPERATOR_HOOKS.split()}
        )
        control = Control(self.course, self.refusals, self)
        vars(self).update({name: getattr(control, name) for name in _CONTROL_HOOKS.split()})
        loops = Comprehensions(self.course, self)
        vars(self).update(listed=loops.listed, consumed=loops.consumed)
        self._attributes.append = self.course.append
        self._operators.compare_tuples = control.compare_tuples

    bound = staticmethod(bound)

    @property
    def ran_without_hooks(self) -> bool:
        return self._functions.lacked_source or self._library.ran_users_code

    def value(self, value: Any, *_: Any) -> Any:
        return self.kept(value.used() if type(value) is Choice else value)

    def passed(self, value: Any, function: Any) -> Any:
        """An argument. The user's own code may test a `Choice`, as a library's could not."""
        if type(value) is not Choice:
            return self.kept(value)
        is_class = isinstance(function, type) and classes.is_users(function)
        is_class = is_class and not issubclass(function, BaseException)
        return value if is_class or is_users_callable(function) else self.value(value)

    def kept(self, value: Any, *_: Any) -> Any:
        """Like `value`, where the code only passes it on or tests it, as it may a `Choice`."""
        if self._attributes.originals:
            value = self._attributes.originals.get(id(value), (None, value))[1]
        return self.outside.readable(value)

    # Places

    def module(self) -> Places:
        return Places(self._get_global, self._set_global, sys._getframe(1))

    def _get_global(self, frame: FrameType, name: str) -> Any:
        found = self.outside.read(ENTRY, self.outside.entry(frame.f_globals), name, name)
        return plain.builtin(frame, name) if found is MISSING else found

    def _set_global(self, frame: FrameType, name: str, value: Any) -> None:
        self.outside.write(ENTRY, self.outside.entry(frame.f_globals), name, name, value)

    def closure(self, thunk: FunctionType) -> Places:
        if found := self._functions.outside_cell(cell := plain.cell_of(thunk)):
            return Places(self._get_cell, self._set_cell, found)
        return Places(_get_own_cell, plain.set_cell, cell)

    def _get_cell(self, cell: Any, name: str) -> Any:
        if (found := self.outside.read(MEMBER, cell, _CELL_CONTENT, name)) is MISSING:
            raise plain.unbound(name)
        return found

    def _set_cell(self, cell: Any, name: str, value: Any) -> None:
        self.outside.write(MEMBER, cell, _CELL_CONTENT, name, value)

    def attributes(self, owner: Any) -> Places:
        return Places(self._attributes.get, self._attributes.set, used(owner))

    def items(self, owner: Any) -> Places:
        return Places(self._operators.get_item, self._operators.set_item, used(owner))

    def updating(self, places: Places, *_: Any) -> Places:
        def get(owner: Any, key: Any) -> _Updated:
            return _Updated(self._operators.in_place, places.get(owner, key))

        return Places(get, places.set, places.owner)

    def imported(self, name: str, level: int, item: str) -> Any:
        return self._attributes.get(
            plain.imported_module(sys._getframe(1), name, level, item), item
        )

    # Calls

    def callee(self, function: Any, *_: Any) -> Callable[..., Any]:
        """What to call in place of `function`. It is known by what it is, not by its name."""
        kind, outside = type(function), self.outside
        if (found := outside.reached.get(id(function))) is not None:
            function = found.given
        if kind is MethodType:
            if is_users_callable(function.__func__) or type(function.__func__) is libraries.CACHED:
                return functools.partial(self.callee(function.__func__), function.__self__)
        elif kind is functools.partial:
            keywords = {name: self.value(each) for name, each in function.keywords.items()}
            return functools.partial(
                self.callee(function.func), *map(self.value, function.args), **keywords
            )
        elif kind is FunctionType and (followed := self._python_function(function)):
            return followed
        elif kind is libraries.CACHED:
            if found is None:
                outside.trace.need_a_run("this fills the cache of a function")
            return functools.partial(self._forms.cached, function) if found else function
        elif classes.is_own(kind):
            return function.__call__  # type: ignore[no-any-return]
        elif own := self._attributes.special(function, "__call__"):
            return functools.partial(own, function)
        elif issubclass(kind, enum.EnumType) or (kind is type and function in classes.NAMESPACES):
            return function  # type: ignore[no-any-return]
        elif issubclass(kind, type) and classes.has_attributes(function):
            if kind.__call__ is type.__call__:
                return functools.partial(self._functions.construct, function)
        elif isinstance(origin := typing.get_origin(function), type):  # `Box[int]`
            return self.callee(origin)
        if traced := undispatched.traced_form(function):
            return functools.partial(self._library.call_traced, traced)
        form = self._forms.form_of(function) or self._scipy.form_of(function)
        if form := self._draws.form_of(function, form) or form:
            return form
        if not callable(function):
            return function  # type: ignore[no-any-return]
        if libraries.nature_of(function) is Nature.OUTPUT:
            outside.trace.need_a_run(f"this calls {getattr(function, '__name__', function)}()")
            return function  # type: ignore[no-any-return]
        if libraries.is_of_namespace(function):
            return functools.partial(self._library.call_own, function)
        if missing.may_be_missing(function):
            return functools.partial(missing.call_or_name, self._library.call, function)
        return (
            function
            if libraries.is_own(function)
            else functools.partial(self._library.call, function)
        )

    def _python_function(self, function: FunctionType) -> Callable[..., Any] | None:
        if frames.is_users_file(function.__code__.co_filename):
            if function.__name__ == "__init__" and sources.definition(function) is None:
                return functools.partial(self._functions.generated_init, function)
            return self._functions.followed(function)
        if hasattr(function, "dispatch") and hasattr(function, "registry"):
            return functools.partial(self._dispatched, function)
        inner = getattr(function, "__wrapped__", None)
        if is_users_callable(inner) and libraries.nature_of(function) is Nature.GENERIC:
            return _redirected(function, inner) or functools.partial(
                self._library.call_unknown, function
            )
        return None

    def _dispatched(self, generic: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`functools.singledispatch`."""
        outside, kind = self.outside, type_of(args[0])
        chosen = generic.dispatch(kind)
        if id(generic) in outside.reached:
            chosen = outside.reach(outside.step(operator.call, generic.dispatch, kind), (None,))
        return self.callee(chosen)(*args, **kwargs)

    def made(self, function: FunctionType, *_: Any) -> FunctionType:
        self._functions.made.add(function)
        return function

    def displayed(self, items: list[Any]) -> Any:
        return self.value(self.course.lists.made(items))

    def unfollowed(self) -> None:
        self.outside.give_up()

    # What Python itself goes on to work with

    def operand(self, value: Any, *_: Any) -> Any:
        return self._library.unseen(value)

    def shown(self, value: Any, *_: Any) -> Any:
        if classes.is_transparent(type(value)) and id(value) in self.outside.reached:
            self.outside.give_up()
            return self._attributes.copy_of(value)
        for each in containers.within([value]):
            self._library.unseen(each)
        return plain_if_known(value)

    def subject(self, value: Any, *given: Any) -> Any:
        """`given` says whether a pattern reads attributes, and then has the patterns' values."""
        inner = [value] if given[0] else []
        if any(
            isinstance(each, runs.Hidden | runs.GrownList) for each in containers.within([value])
        ):
            runs.refuse()
        if given[0] and id(value) in self.outside.reached and classes.is_transparent(type(value)):
            copy = self._attributes.copy_of(value)
            self._attributes.originals[id(copy)] = copy, value
            value, inner = copy, list(getattr(copy, "__dict__", {}).values())
        for each in containers.within(inner):
            self._library.unseen(each)
        return value

    def manager(self, value: Any, *_: Any) -> Any:
        if isinstance(value, classes.LOCKS) and id(value) in self.outside.reached:
            self.outside.locks.append(self.outside.reached[id(value)].slot)
        enter, exit = (self._attributes.special(value, name) for name in ("__enter__", "__exit__"))
        methods: tuple[Callable[..., Any], Callable[..., Any]]
        if enter and exit:
            methods = functools.partial(enter, value), functools.partial(exit, value)
        elif type(value) is contextlib.suppress:
            methods = value.__enter__, value.__exit__
        else:
            return self._library.unseen(value)
        return _Managed(*methods, self.watching(lambda: swallowed_by(value)))


def _redirected(wrapper: FunctionType, inner: Any) -> FunctionType | None:
    """A library's decorator around the user's function, such as `contextmanager`, calling a
    followed one instead."""
    cells = wrapper.__closure__ or ()
    holding = [MEMBER.get(cell, _CELL_CONTENT, None) is inner for cell in cells]
    others = [MEMBER.get(c, _CELL_CONTENT, None) for c, own in zip(cells, holding) if not own]
    if not any(holding) or not all(classes.is_plain(o) or classes.is_fixed(o) for o in others):
        return None
    closure = tuple(CellType(Callback(inner)) if own else c for c, own in zip(cells, holding))
    new = FunctionType(wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, closure)
    new.__kwdefaults__ = wrapper.__kwdefaults__
    return new
