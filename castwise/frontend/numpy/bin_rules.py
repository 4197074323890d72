"""The rules by which a histogram takes its number of bins from the data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.numpy.parameters import choice
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.indices import sized_by
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, I64
from castwise.ir.extents import Index


def _double(value: Any) -> Any:
    """A count is rounded up, so the last digit of a width can decide it."""
    return primitives.cast(value, F64)


def _span(low: Any, high: Any) -> Any:
    """Floats are subtracted in their own dtype, as in NumPy."""
    is_float = dtypes.is_inexact(primitives.type_of(low).dtype)
    return _double(high - low) if is_float else _double(high) - _double(low)


def _by_count(bins: Callable[[Any], Any]) -> Callable[[Tracer, Any], Any]:
    def width(x: Tracer, n: Any) -> Any:
        ends = (primitives.reduce(kind, x, [0]) for kind in ("minimum", "maximum"))
        return _span(*ends) / bins(n)

    return width


def _freedman_diaconis(x: Tracer, n: Any) -> Any:
    padded = np.concatenate([x, primitives.full([1], np.nan, F64)])  # there may be no value
    quartiles: Any = np.nanpercentile(padded, [25, 75])
    return 2 * (quartiles[1] - quartiles[0]) * n ** (-1 / 3)


def _doane(x: Tracer, n: Any) -> Any:
    skewness = _double(np.mean(((x - np.mean(x)) / np.std(x)) ** 3))
    usual = np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return _by_count(lambda n: 1 + np.log2(n) + np.log2(1 + abs(skewness) / usual))(x, n)


def _auto(x: Tracer, n: Any) -> Any:
    finest = np.maximum(_freedman_diaconis(x, n), _WIDTHS["sqrt"](x, n) / 2)
    return np.minimum(finest, _WIDTHS["sturges"](x, n))


_WIDTHS: dict[str, Callable[[Tracer, Any], Any]] = {
    "sqrt": _by_count(np.sqrt),
    "sturges": _by_count(lambda n: np.log2(n) + 1),
    "rice": _by_count(lambda n: 2 * n ** (1 / 3)),
    "scott": lambda x, n: (24 * np.pi**0.5 / n) ** (1 / 3) * _double(np.std(x)),
    "fd": _freedman_diaconis,
    "doane": _doane,
    "auto": _auto,
}


def count_by(rule: str, x: Tracer, low: Any, high: Any) -> Index:
    """`x` holds the values from `low` to `high`."""
    if choice(rule, "bins", (*_WIDTHS, "stone")) == "stone":
        raise TraceError('bins="stone" is not compiled; use another rule, or a number of bins')
    width = _WIDTHS[rule](x, _double(primitives.index(x.dims[0])))
    usable = width > 0
    width = np.maximum(width, 1) if dtypes.is_integer(x.dtype) else width
    span = _span(primitives.asarray(low), primitives.asarray(high))
    count = elementwise("where", usable & (span > 0), np.ceil(span / width), 1)
    return sized_by(primitives.cast(count - 1, I64)) + 1
