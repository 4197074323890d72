"""What the functions of `scipy.ndimage` share: their options, their dtypes and their output."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from castwise.errors import DTypeError, Error, failed_check
from castwise.frontend.numpy.parameters import converted, is_sequence
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.folding import fold_for_python
from castwise.frontend.tracing.operands import host_array, is_traced
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C64, F32, F64, I32, I64, U8, U64, DType
from castwise.ir.extents import Shape


def invalid(message: str) -> Error:
    """`scipy.ndimage` raises RuntimeError for most of what it is wrongly given."""
    return failed_check(f"RuntimeError: {message}")


def image(value: Any, *, real: bool = False) -> Tracer:
    x = primitives.asarray(value)
    if real and dtypes.is_complex(x.dtype):
        raise DTypeError("this filter orders its input, which must not be complex")
    _require_supported(x.dtype)
    return x


def _require_supported(dtype: DType) -> None:
    if dtypes.is_inexact(dtype) and dtypes.real_of(dtype).itemsize < 4:
        raise invalid(f"scipy.ndimage does not take {dtype.name}; convert it to float32")


def for_each(value: Any, count: int, name: str) -> list[Any]:
    """An option that is one value for all `count` axes, or a value for each."""
    if not is_sequence(value):
        return [value] * count
    if len(value) != count:
        raise invalid(f"{name} must be one value, or one for each of {count} axes")
    return list(value)


def on_host(value: Any) -> Any:
    """A NumPy array if `value` is the same in every call, and else a tracer."""
    if not isinstance(value, Tracer):
        return primitives.asarray(value) if is_traced(value) else host_array(value)
    trace = current()
    if not value.known:
        return value
    needed = set(trace.graph.needed_for([value.node]))
    varies = any(type(i.source) is Slot and i.node in needed for i in trace.inputs.values())
    return value if varies else fold_for_python(trace, value.node)


def pinned_shape(array: Any) -> tuple[int, ...]:
    dims = array.dims if isinstance(array, Tracer) else array.shape
    return tuple(map(primitives.sizes().pin, dims))


def sum_dtype(source: DType, result: DType) -> DType:
    """The dtype for sums that SciPy keeps in double. Only integers and doubles need that."""
    if dtypes.is_inexact(source):
        wide = dtypes.is_double(source) or dtypes.is_double(result)
    else:
        wide = source.itemsize > 2 or result not in (F32, C64)
    real = F64 if wide else F32
    return dtypes.complex_of(real) if dtypes.is_complex(result) else real


def stored(value: Tracer, dtype: DType) -> Tracer:
    """As C converts a double on x86: towards zero, and wrapping round in a narrow integer."""
    if dtypes.is_inexact(dtype) or value.dtype == dtype:
        return converted(value, dtype)
    if dtypes.is_inexact(value.dtype):
        whole = converted(value, I32 if dtype.itemsize < 4 else I64)
        if dtype == U64:
            return primitives.elementwise(
                "where", value < 0, converted(whole, U64), converted(value, U64)
            )
        value = whole
    return converted(converted(value, U8) if dtype == BOOL else value, dtype)


class Output:
    """What the parameter `output` asks for: a dtype, or an array to fill."""

    def __init__(
        self, output: Any, x: Tracer, shape: Shape | None = None, *, is_complex: bool = False
    ) -> None:
        self._array = output if isinstance(output, Tracer) else None
        self._is_given = output is not None
        is_complex = is_complex or dtypes.is_complex(x.dtype)
        if self._array is not None:
            if not primitives.same_shape(output.dims, x.dims if shape is None else shape):
                raise invalid("output has the wrong shape")
            output = output.dtype
        self.dtype = x.dtype if output is None else dtypes.supported(output)
        if is_complex and not dtypes.is_complex(self.dtype):
            if self._array is not None or isinstance(output, str):
                raise invalid("output must have a complex dtype")
            self.dtype = np.promote_types(self.dtype, C64)
        _require_supported(self.dtype)

    def deliver(self, value: Tracer) -> Tracer:
        value = stored(value, self.dtype)
        if self._array is not None:
            primitives.assign(self._array, value, whole=True)
            return self._array
        result = (primitives.cast(value, self.dtype) if self._is_given else value).copy()
        result.scalar = False
        return result

    def summed(self, terms: Iterable[Tracer], x: Tracer) -> Tracer:
        """Each term is stored before the next is made, which shows if the output is the input."""
        total = None
        for term in terms:
            total = stored(term, self.dtype) if total is None else total + stored(term, self.dtype)
            self.deliver(total)
        return x if total is None else total

    def in_turn(self, x: Tracer, passes: Sequence[Callable[[Tracer], Tracer]]) -> Tracer:
        """Applies filters one after another. Each result is stored in the output's dtype.

        SciPy takes a bool for a byte, which the next filter reads back.
        """
        for each in passes:
            x = stored(each(x), U8 if self.dtype == BOOL else self.dtype)
        return x if passes else converted(x, self.dtype)
