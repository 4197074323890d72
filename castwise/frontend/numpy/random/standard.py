"""The draws without parameters, from which the others are made."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.dialects.array import draws
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.numpy.random import layers
from castwise.frontend.numpy.random.words import next_words
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.constants import captured
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.node import Grade, Implied, Precision
from castwise.frontend.tracing.primitives import bitcast, cast, sizes, view
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents, pcg64
from castwise.ir.dtypes import F32, F64, I32, I64, U64, DType
from castwise.ir.extents import Index, Shape
from castwise.ir.types import Tensor

DRAWN = Grade.MIXED
"""Of a float64 draw that `"stable"` narrows. It can be scaled in float32, as noise usually is."""
(_D0,) = extents.axis_symbols(1)


class Stream(ABC):
    """A generator, as a trace has it. Only one that is `on_device` has a `state` to `advance`."""

    is_legacy: bool
    on_device = False

    @property
    def state(self) -> Tracer:
        raise NotImplementedError

    def advance(self, state: Tracer, method: str, shape: Shape, **options: Any) -> None:
        """`method`, with this size and these options, would take NumPy's to the same state."""
        raise NotImplementedError

    def may_be_steered(self) -> bool:
        """Whether the data may decide where the next draw starts, which only the device follows."""
        return False

    @abstractmethod
    def lacks(self, *tree: Any) -> bool:
        """Whether `draw` cannot have one of these values."""

    @abstractmethod
    def draw(self, method: str, args: Any, kwargs: Any, *, narrows: bool) -> Any:
        """On the host. With `narrows`, a result of float64 gets the working float."""


def _scaled(integers: Tracer, exponent: int, dtype: DType, narrowed: bool) -> Tracer:
    if narrowed:
        why = Implied("a draw of float64 has the working float", Precision(DRAWN))
        tensor = Tensor(dtype, integers.dims)
        floats = Tracer(current().add(array.CastOp, [integers.node], tensor, why=why))
    else:
        floats = cast(integers, dtype)
    scaled: Tracer = floats * constant(2.0**exponent, dtype)
    return scaled


def _shaped(flat: Tracer, shape: Shape) -> Tracer:
    return primitives.reshape(flat, shape).copy()


def on_host(stream: Stream, method: str, shape: Shape, dtype: DType, *args: Any) -> Tracer:
    """Draws of float64, for which `dtype` may stand."""
    drawn = stream.draw(method, args, {"size": tuple(shape)}, narrows=dtype != F64)
    return primitives.full(shape, drawn, dtype)


def _standard_on_host(
    stream: Stream, method: str, shape: Shape, dtype: DType, narrowed: bool
) -> Tracer:
    if dtype == F64 or narrowed:
        return on_host(stream, method, shape, dtype)
    return primitives.asarray(stream.draw(method, (tuple(shape), np.float32), {}, narrows=False))


def random(stream: Stream, shape: Shape, dtype: DType, narrowed: bool) -> Tracer:
    """With `narrowed`, they are NumPy's float64 draws, although `dtype` is float32."""
    if 0 in shape:
        return primitives.full(shape, 0, dtype)
    if not stream.on_device:
        return _standard_on_host(stream, "random", shape, dtype, narrowed)
    single = dtype == F32 and not narrowed
    words, state = next_words(stream.state, shape, halves=single)
    stream.advance(state, "random", shape, dtype=F32 if single else F64)
    if single:
        return _scaled(cast(words >> constant(8, U64), I32), -24, F32, False)
    return _scaled(cast(words >> constant(11, U64), I64), -53, dtype, narrowed)


def rejecting(
    state: Tracer, kind: str, form: str, parameter: Tracer, count: Index
) -> tuple[Tracer, Tracer]:
    """The values of an `array.draw`, and the state after it."""
    head, dtype = draws.head_of(form), draws.storage_of(form)
    tensor, operands = Tensor(dtype, (sizes().resolve(count) + head,)), [state.node, parameter.node]
    made = Tracer(current().add(array.DrawOp, operands, tensor, kind=kind, form=form))
    if dtype == U64:
        state = view(made, [_D0], [pcg64.STATE_WORDS])
    else:
        low, high = (cast(view(made, [2 * _D0 + k], [pcg64.STATE_WORDS]), U64) for k in (0, 1))
        state = low | high << constant(32, U64)
    return view(made, [_D0 + head], [count]), state


def ziggurat(stream: Stream, kind: str, shape: Shape, dtype: DType, narrowed: bool) -> Tracer:
    if 0 in shape:
        return primitives.full(shape, 0, dtype)
    if not stream.on_device:
        return _standard_on_host(stream, f"standard_{kind}", shape, dtype, narrowed)
    form = "fixed" if narrowed else "f32" if dtype == F32 else "f64"
    table = Tracer(captured(current(), layers.table(kind, form == "f32")))
    for extent in table.dims:
        sizes().pin(extent)
    values, state = rejecting(stream.state, kind, form, table, extents.product(shape))
    stream.advance(state, f"standard_{kind}", shape, dtype=F32 if form == "f32" else F64)
    if narrowed:
        return _shaped(_scaled(bitcast(values, I64), -draws.FIXED_BITS, dtype, True), shape)
    return _shaped(bitcast(values, dtype), shape)
