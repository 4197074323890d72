"""Lets traced values take part where a plain NumPy array comes first, as in `table[codes] += x`."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.frontend.numpy import undispatched
from castwise.frontend.python import classes, containers
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.arrays import is_compilable
from castwise.frontend.state.outside import Outside
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tracer import Tracer

_WRITING = (np.copyto, np.putmask, np.put, np.place, np.fill_diagonal, np.put_along_axis)
"""These write into their first argument."""
IN_PLACE = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
_WRITING_METHODS = ("fill", "put", "__setitem__", *(f"__i{name}__" for name in IN_PLACE))


def has_no_value(value: Any) -> bool:
    return is_stand_in(value) and not value.known


def without_numbers(values: Any) -> list[Any]:
    """NumPy takes a number's value itself, and then gives a view where it should."""
    parts = values if type(values) is tuple else (values,)
    ends = (e for each in parts if type(each) is slice for e in (each.start, each.stop, each.step))
    return [each for each in (*parts, *ends) if type(each) is not HostScalar]


def read_only_tracer(array: Any) -> Tracer:
    """For a plain array that is only read. A write through a view of it would be lost."""
    tracer = undispatched.traced_copy(array)
    tracer.writable = False
    return tracer


class PlainArrays:
    def __init__(self, outside: Outside) -> None:
        self._outside = outside

    def needs_tracer(self, *values: Any) -> bool:
        """Whether a plain array that gets these values must be replaced by a tracer."""
        held = [each for each in containers.within(values) if is_stand_in(each)]
        varying = self._outside.arrays.state or any(type(each) is HostScalar for each in held)
        return bool(held and varying) or any(map(has_no_value, held))

    def target(self, array: Any, *values: Any, always: bool = False) -> Any:
        """What to write `values` into, for `array`."""
        if type(array) is not np.ndarray:
            return array
        if self._outside.trace.regions and is_compilable(array):
            return self._outside.arrays.lift(array)
        self._outside.arrays.expect_write(array)
        if (always and any(map(is_stand_in, values))) or self.needs_tracer(*values):
            return self._outside.arrays.lift(array)
        return self._outside.arrays.current(array, to_write=True)

    def may_write(self, function: Any, receiver: Any, args: Any, kwargs: Any) -> bool:
        """Whether this call of NumPy's writes into one of its arrays."""
        name = getattr(function, "__name__", "")
        if isinstance(function, np.ufunc) and len(args) > function.nin:
            return True
        in_place = name in (*_WRITING_METHODS, "sort", "partition", "at") and receiver is not None
        return in_place or "out" in kwargs or function in _WRITING

    def is_redirected(self, function: Any) -> bool:
        """Whether `with_targets` gives a tracer to each write of this call, wherever it is."""
        in_place = getattr(function, "__name__", "") in ("sort", "partition")
        return bool(self._outside.trace.regions) and not in_place

    def current(self, value: Any) -> Any:
        """With all containers opened, and each array replaced that a tracer has taken over."""
        value = self._outside.opened(value)
        if classes.is_tuple(type(value)):
            return containers.make_tuple(type(value), *map(self.current, value))
        if type(value) in (list, dict):
            containers.fill(value, *map(self.current, containers.content(value)))
        return value

    def with_targets(
        self, function: Any, receiver: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """NumPy does not let a tracer take part in all of these, if the first array is plain."""
        name, given = getattr(function, "__name__", ""), (*args, *kwargs.values())
        if (out := kwargs.get("out")) is not None:
            several = out if type(out) is tuple else (out,)
            outs = tuple(self.target(each, *given, always=True) for each in several)
            kwargs = {**kwargs, "out": outs if type(out) is tuple else outs[0]}
        if isinstance(function, np.ufunc):
            outs = tuple(self.target(each, *given, always=True) for each in args[function.nin :])
            args = (*args[: function.nin], *outs)
        elif args and (function in _WRITING or (isinstance(receiver, np.ufunc) and name == "at")):
            args = (self.target(args[0], *given, always=True), *args[1:])
        elif type(receiver) is np.ndarray and name in _WRITING_METHODS:
            function = getattr(self.target(receiver, *given, always=name != "__setitem__"), name)
        elif type(receiver) is np.ndarray and self.needs_tracer(*without_numbers(given)):
            function = getattr(read_only_tracer(receiver), name)
        return function, args, kwargs
