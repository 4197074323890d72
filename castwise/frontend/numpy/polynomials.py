"""Polynomials as vectors of coefficients, with the highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy import joining, on_data, views
from castwise.frontend.numpy.parameters import common_dtype, converted, stable
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, integer, like, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents

LIBRARY = Library()
implements = on_data.implementer(LIBRARY)


@LIBRARY.implements(np.polyval)
def polyval(p: Any, x: Any) -> Tracer:
    coefficients, point = asarray(p), asarray(x)
    dtype = common_dtype("polyval", [coefficients, point])
    result = like(primitives.full(point.dims, 0, dtype), point)
    for coefficient in coefficients:
        result = result * converted(point, dtype) + converted(coefficient, dtype)
    return result


def _vector(value: Any, name: str) -> Tracer:
    x = asarray(value)
    if x.ndim != 1:
        raise ArgumentError(f"np.{name} needs a vector")
    return x


def _with_powers(x: Tracer, count: extents.Index) -> tuple[Tracer, Tracer]:
    """`x`, and the numbers from `count` down to 1, in the dtype that NumPy multiplies them in."""
    dtype = stable(np.promote_types(x.dtype, int), x)
    return converted(x, dtype), converted(
        primitives.index(count - extents.symbol("d0"), (count,)), dtype
    )


def _order(m: Any, name: str) -> int:
    if (order := integer(m, "m")) < 0:
        raise ArgumentError(f"np.{name} needs an order of 0 or more")
    return order


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Tracer:
    points = _vector(x, "vander")
    points = converted(points, stable(np.promote_types(points.dtype, int), points))
    shape = primitives.checked_shape((points.dims[0], points.dims[0] if N is None else N))
    is_first = primitives.index(extents.symbol("d0"), shape[1:]) == 0
    factors = primitives.elementwise("where", is_first, 1, points[:, None])
    powers = primitives.scan("multiply", factors, 1)
    return powers if increasing else views.flip(powers, 1).copy()


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Tracer:
    found = _vector(p, "polyder")
    for _ in range(_order(m, "polyder")):
        degree = sizes().larger(found.dims[0] - 1, 0)
        coefficients, powers = _with_powers(views.sliced(found, 0, 0, degree), degree)
        found = coefficients * powers
    return found


@implements(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Tracer:
    found, order = _vector(p, "polyint"), _order(m, "polyint")
    given = views.ravel(primitives.full((), 0, found.dtype) if k is None else k)
    if len(given) != 1 and len(given) < order:
        raise ArgumentError("np.polyint needs one constant, or one for each integration")
    for step in range(order):
        coefficients, powers = _with_powers(found, found.dims[0])
        quotients, last = coefficients / powers, views.sliced(given, 0, step % len(given), 1)
        found = joining.concatenate([quotients, last])
    return found
