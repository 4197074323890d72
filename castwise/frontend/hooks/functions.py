"""Runs the user's own functions and constructors inside a trace."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numpy as np

from castwise.errors import TraceError
from castwise.frontend import overlap
from castwise.frontend.hooks import exposure
from castwise.frontend.hooks.attributes import Attributes, Callee
from castwise.frontend.hooks.plain import cell_of
from castwise.frontend.hooks.scipy_calls import ScipyCalls
from castwise.frontend.hooks.scipy_proxies import proxies
from castwise.frontend.numpy import interception
from castwise.frontend.python import classes, containers, rewrite, sources
from castwise.frontend.python.captures import Captures
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import Reached
from castwise.frontend.tracing.tape import Slot


class Functions:
    def __init__(
        self,
        outside: Outside,
        attributes: Attributes,
        callee: Callee,
        hooks: Any,
        scipy: ScipyCalls,
    ) -> None:
        self._outside, self._attributes, self._callee = outside, attributes, callee
        self._hooks, self._scipy = hooks, scipy
        self._followed: dict[FunctionType, Callable[..., Any]] = {}
        self.made: set[FunctionType] = set()
        """Those that the traced code has defined. Their variables are its own."""
        self._cells: dict[int, tuple[Slot, int]] = {}
        """The cells of the functions from outside: the function's slot, and the position."""
        self._captures: dict[Any, Captures] = {}

    @property
    def lacked_source(self) -> bool:
        return bool(self._captures)

    def followed(self, function: FunctionType) -> Callable[..., Any]:
        if function not in self._followed:
            self._followed[function] = self._follow(function)
        return self._followed[function]

    def _follow(self, function: FunctionType) -> Callable[..., Any]:
        outside, new = self._outside, rewrite.rewritten(function, self._hooks)
        if function not in self.made:
            slot = outside.entry(function).slot
            current = outside.step(getattr, slot, "__code__")
            outside.trace.tape.expect_object(current, function.__code__)
        if new is None:
            if sources.was_edited(function) and sources.definition(function) is None:
                code = function.__code__
                message = (
                    f"the file of {function.__name__} was edited since its import, so castwise "
                    "cannot follow what it reads and writes; load the module again"
                )
                warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)
            return functools.partial(self._without_source, function)
        outside.intent.enter(function)
        if function not in self.made:
            for position, cell in enumerate(function.__closure__ or ()):
                self._cells.setdefault(id(cell), (slot, position))
            for name in ("__defaults__", "__kwdefaults__"):
                if getattr(function, name):
                    path = (function.__qualname__, name)
                    defaults = outside.reach(outside.step(getattr, slot, name), path)
                    setattr(new, name, outside.opened(defaults))
        return new

    def is_outside(self, cell: CellType) -> bool:
        return id(cell) in self._cells

    def outside_cell(self, cell: CellType) -> Reached | None:
        outside = self._outside
        if id(cell) in self._cells and id(cell) not in outside.reached:
            slot = outside.step(cell_of, *self._cells[id(cell)])
            outside.reached[id(cell)] = Reached(cell, slot, (None,), cell)
        return outside.reached.get(id(cell))

    def _without_source(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        """It runs as it is. Its bytecode tells what it might read, and all that must stay."""
        outside, trace = self._outside, self._outside.trace
        trace.need_a_run(f"this calls {function.__name__} without its source")
        held = [each for each in containers.within((args, kwargs)) if not is_stand_in(each)]
        roots = [each for each in held if not (classes.is_plain(each) or type(each) is tuple)]
        roots = [each for each in roots if type(each) not in classes.CONTAINERS]
        instances = [
            r for r in roots if id(r) in outside.reached and classes.has_attributes(type(r))
        ]
        for each in instances:
            trace.tape.expect_object(outside.reached[id(each)].slot, each)
        names = [each for each in held if type(each) is str]
        with exposure.exposed(outside, instances):
            if (key := (function, *map(id, roots), *names)) not in self._captures:
                found = self._captures[key] = Captures([function, *roots, *names])
                trace.tape.require(Captures.unchanged, found, outside=True, change=found.change)
            captures = self._captures[key]
            self._refuse_stale_arrays(function, captures)
            for array in (*held, *captures.array_holders()):
                if type(array) is np.ndarray:
                    outside.arrays.expose(array)
            if (states := captures.stream_states()) and outside.generators.met:
                outside.give_up(f"it calls {function.__name__} without its source")
            with (
                proxies(captures, self._scipy) as swaps,
                interception.intercepting(captures, trace.thorough, swaps),
            ):
                result = function(*args, **kwargs)
            if trace.regions and not captures.unchanged():
                trace.need_certainty(f"{function.__name__} changes what it shares with other calls")
            captures.accept_growth()
            trace.volatile |= states != captures.stream_states()
        return result

    def _refuse_stale_arrays(self, function: FunctionType, captures: Captures) -> None:
        for root in self._outside.arrays.roots():
            if root.written and any(
                overlap.overlaps(root.real, a) for a in captures.array_holders()
            ):
                raise TraceError(
                    f"{function.__name__} has no source, so it would not see what was written to "
                    f"{root.name}; pass it that array as an argument"
                )

    # Constructors

    def construct(self, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`type.__call__`."""
        if kind.__new__ is object.__new__:
            made = object.__new__(kind)
        elif classes.is_tuple(kind) and not self._has_source(kind.__new__):
            return kind(*args, **kwargs)
        else:
            made = self._callee(self._attributes.get(kind, "__new__"))(kind, *args, **kwargs)
        if isinstance(made, kind):
            self._outside.intent.meet(kind)
            if kind.__init__ is not object.__init__:
                self._callee(self._attributes.get(kind, "__init__"))(made, *args, **kwargs)
            elif kind.__new__ is object.__new__ and (args or kwargs):
                raise TypeError(f"{kind.__name__}() takes no arguments")
        return made

    @staticmethod
    def _has_source(function: Any) -> bool:
        return type(function) is FunctionType and sources.definition(function) is not None

    def generated_init(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        """The `__init__` of a dataclass has no source, but what it does is known."""
        made = args[0]
        owners = (base for base in type(made).__mro__ if vars(base).get("__init__") is function)
        kind: Any = next(owners, None)
        if kind is None or "__dataclass_fields__" not in vars(kind):
            return self.followed(function)(*args, **kwargs)
        call = inspect.signature(function).bind(*args, **kwargs)
        given, frozen = set(call.arguments), kind.__dataclass_params__.frozen
        call.apply_defaults()
        values = dict(list(call.arguments.items())[1:])
        for field in dataclasses.fields(kind):
            value = values.pop(field.name, field.default)
            if field.name not in given and field.default_factory is not dataclasses.MISSING:
                value = self._callee(self._outside.hold(field.default_factory))()
            elif value is dataclasses.MISSING:
                continue
            elif field.name not in given:
                value = self._outside.hold(value, field.name)
            store = self._attributes.store if frozen else self._attributes.set
            store(made, field.name, self._outside.opened(value))
        if hasattr(kind, "__post_init__"):
            self._callee(self._attributes.get(made, "__post_init__"))(*values.values())
        return None
