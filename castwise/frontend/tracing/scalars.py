"""A Python or NumPy number that may be another in each call: an argument, or state."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects.promotion import PYTHON_TYPES, Mode, stabilize
from castwise.frontend.python.stand_ins import StandIn
from castwise.frontend.tracing import context
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.dispatch import call_function, call_ufunc
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes
from castwise.ir.dtypes import DType
from castwise.ir.types import WEAK_DTYPES, Tensor

POINTWISE = (np.clip, np.real, np.imag, np.round, np.isclose, np.sinc, np.angle)


def scalar_type(value: Any, mode: Mode) -> Tensor:
    if isinstance(value, np.generic):
        dtype = dtypes.supported(value.dtype)
        return Tensor(dtype, weak=dtypes.is_double(dtype) and mode.name != "numpy")
    if isinstance(value, bool):
        return Tensor(dtypes.BOOL)
    return Tensor(next(t for kind, t in WEAK_DTYPES.items() if isinstance(value, kind)), weak=True)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.generic)


def _converted(number: Any, dtype: DType) -> Any:
    return dtypes.cast(number, dtype)[()]


def _arithmetic(function: Callable[..., Any], *, swap: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if not all(map(is_number, operands)):
            if isinstance(operands[1], list | tuple | str):
                return function(operands[0].forced(), operands[1])  # repeats a sequence
            return NotImplemented
        return promoted(function, *(operands[::-1] if swap else operands))

    return method


def _forcing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments: function(self.forced(), *arguments)


class HostScalar(StandIn):
    """Arithmetic between such numbers is done by the host, in Python, again for each call.

    This is no subclass of float, whose value C code such as `math.exp` would read unnoticed.
    """

    __slots__ = ("slot", "trace")

    def __init__(self, trace: Trace, slot: Slot) -> None:
        self.trace = trace
        self.slot = slot

    @property
    def sample(self) -> Any:
        """The value in this call. Only its type may be relied on."""
        if self.trace is not context.THREAD.trace:
            raise context.escaped()
        return self.trace.values[self.slot]

    def forced(self) -> Any:
        """The value, on which the trace is now specialised."""
        value = self.sample
        self.trace.force(self.slot)
        return value

    @property
    def imitated(self) -> type:
        return type(self.trace.values[self.slot])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.imitated  # for all code: castwise too takes it for the number that it is

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, swap=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, swap=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, swap=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, swap=True)
    __pow__, __rpow__ = _arithmetic(pow), _arithmetic(pow, swap=True)
    __and__, __rand__ = _arithmetic(operator.and_), _arithmetic(operator.and_, swap=True)
    __xor__, __rxor__ = _arithmetic(operator.xor), _arithmetic(operator.xor, swap=True)
    __or__, __ror__ = _arithmetic(operator.or_), _arithmetic(operator.or_, swap=True)
    __divmod__, __rdivmod__ = _arithmetic(divmod), _arithmetic(divmod, swap=True)
    __truediv__ = _arithmetic(operator.truediv)
    __rtruediv__ = _arithmetic(operator.truediv, swap=True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, swap=True)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift), _arithmetic(operator.lshift, swap=True)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift), _arithmetic(operator.rshift, swap=True)
    __lt__, __le__ = _arithmetic(operator.lt), _arithmetic(operator.le)
    __gt__, __ge__ = _arithmetic(operator.gt), _arithmetic(operator.ge)
    __eq__, __ne__ = _arithmetic(operator.eq), _arithmetic(operator.ne)
    __neg__, __pos__ = _arithmetic(operator.neg), _arithmetic(operator.pos)
    __abs__, __invert__ = _arithmetic(abs), _arithmetic(operator.invert)
    __floor__, __ceil__ = _arithmetic(math.floor), _arithmetic(math.ceil)
    __trunc__, __round__ = _arithmetic(math.trunc), _arithmetic(round)

    __int__, __float__, __complex__ = _forcing(int), _forcing(float), _forcing(complex)
    __index__, __hash__, __format__ = _forcing(operator.index), _forcing(hash), _forcing(format)
    __str__ = _forcing(str)

    def __bool__(self) -> bool:
        return bool(compute(bool, self))

    def __repr__(self) -> str:
        if self.trace is context.THREAD.trace:
            return repr(self.forced())
        return f"<traced {self.trace.values[self.slot]!r}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.forced(), dtype)

    def __deepcopy__(self, memo: object = None) -> HostScalar:
        return self

    __copy__ = __deepcopy__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("real", "imag"):
            return compute(getattr, self, name)
        if name == "astype" and hasattr(self.sample, name):
            return lambda dtype: compute(_converted, self, dtypes.supported(dtype))
        fixed = name in ("dtype", "shape", "ndim", "size") or not hasattr(self.sample, name)
        return getattr(self.sample if fixed else self.forced(), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(map(is_number, inputs)):
            return promoted(ufunc, *inputs)
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in POINTWISE and not options and all(map(is_number, arguments)):
            return compute(function, *arguments)
        return call_function(function, arguments, options)


def sample_of(value: Any) -> Any:
    """The number that a `HostScalar` holds in this call. Anything else is left as it is."""
    return value.sample if type(value) is HostScalar else value


def promoted(function: Callable[..., Any], *operands: Any) -> Any:
    """Narrow NumPy scalars are promoted as arrays are. Wide integers keep the host's double."""
    mode = context.current().mode
    types = [scalar_type(sample_of(operand), mode) for operand in operands]
    if all(t.weak or (dtypes.is_integer(t.dtype) and t.dtype.itemsize > 2) for t in types):
        return compute(function, *operands)
    operands = tuple(
        compute(PYTHON_TYPES[t.dtype], o) if t.weak and isinstance(o, np.generic) else o
        for o, t in zip(operands, types)
    )
    result = compute(function, *operands)
    if not isinstance(result, np.inexact):
        return result
    dtype = stabilize(result.dtype, types, mode)
    if dtype == result.dtype:
        return result
    count = 1 if function is np.ldexp else len(operands)
    return compute(function, *(compute(dtype.type, o) for o in operands[:count]), *operands[count:])


def compute(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies `function` on the host. A truth value comes back plain, and guards the trace."""
    trace = context.current()
    if any(type(o) is HostScalar and o.trace is not trace for o in operands):
        raise context.escaped()
    slots = [o.slot if type(o) is HostScalar else o for o in operands]
    return from_slot(trace, trace.tape.record(trace.values, function, *slots))


def from_slot(trace: Trace, slot: Slot) -> Any:
    value = trace.values[slot]
    if isinstance(value, tuple | list):
        items = (
            trace.tape.record(trace.values, operator.getitem, slot, k) for k in range(len(value))
        )
        return type(value)(from_slot(trace, item) for item in items)
    return trace.guard(slot) if isinstance(value, bool | np.bool_) else HostScalar(trace, slot)
