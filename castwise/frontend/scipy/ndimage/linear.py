"""The filters that are correlations, or are made of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy.parameters import axes_of, axis_of, converted
from castwise.frontend.scipy.ndimage import correlation
from castwise.frontend.scipy.ndimage.parameters import (
    Output,
    for_each,
    image,
    invalid,
    on_host,
    pinned_shape,
)
from castwise.frontend.scipy.ndimage.windows import Window
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import integer
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, DType

LIBRARY = Library()
implements = LIBRARY.implements


def _kernel(weights: Any, *, convolves: bool) -> Any:
    """The weights of a correlation that conjugates nothing."""
    kernel = on_host(weights)
    if convolves:
        return np.flip(kernel)
    return np.conj(kernel) if kernel.dtype.kind == "c" else kernel


def _one_dimensional(name: str) -> None:
    @implements(f"scipy.ndimage.{name}1d")
    def function(
        input: Any,
        weights: Any,
        axis: Any = -1,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
    ) -> Tracer:
        x, kernel = image(input), _kernel(weights, convolves=name == "convolve")
        out, axis = Output(output, x, is_complex=kernel.dtype.kind == "c"), axis_of(axis, x.ndim)
        if kernel.ndim != 1:
            raise invalid(f"{name}1d needs weights with one axis")
        window = Window.along(x, axis, pinned_shape(kernel)[0], origin, mode, cval)
        window = window.flipped() if name == "convolve" else window
        return out.deliver(correlation.along_axis(x, kernel, axis, window, out.dtype))


def _many_dimensional(name: str) -> None:
    @implements(f"scipy.ndimage.{name}")
    def function(
        input: Any,
        weights: Any,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Tracer:
        x, kernel = image(input), _kernel(weights, convolves=name == "convolve")
        out = Output(output, x, is_complex=kernel.dtype.kind == "c")
        window = Window.of_kernel(x, kernel, axes, origin, mode, cval)
        window = window.flipped() if name == "convolve" else window
        kernel = kernel.reshape(window.lengths)
        return out.deliver(correlation.over_window(x, kernel, window, out.dtype))


for _name in ("correlate", "convolve"):
    _one_dimensional(_name)
    _many_dimensional(_name)


def _pass(
    weights: Any, axis: int, mode: Any, cval: Any, dtype: DType
) -> Callable[[Tracer], Tracer]:
    def apply(x: Tracer) -> Tracer:
        window = Window.along(x, axis, len(weights), 0, mode, cval)
        return correlation.along_axis(x, np.asarray(weights), axis, window, dtype)

    return apply


def _gaussian(sigma: Any, order: Any, truncate: Any, radius: Any) -> Any:
    """The weights that give that derivative of the smoothed input."""
    width, order = float(sigma), integer(order, "order")
    reach = int(float(truncate) * width + 0.5) if radius is None else radius
    if not isinstance(reach, int | np.integer) or reach < 0 or order < 0:
        raise ArgumentError("a Gaussian's radius and order must be integers that are not negative")
    places = np.arange(-int(reach), int(reach) + 1)
    bell = np.exp(-0.5 / (width * width) * places**2)
    hermite = np.polynomial.HermiteE.basis(order)(places / width) / width**order
    return bell / bell.sum() * hermite


@implements("scipy.ndimage.gaussian_filter1d")
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Tracer:
    x, weights = image(input), _gaussian(sigma, order, truncate, radius)
    out = Output(output, x)
    return out.deliver(_pass(weights, axis_of(axis, x.ndim), mode, cval, out.dtype)(x))


@implements("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Tracer:
    x = image(input)
    out, chosen = Output(output, x), axes_of(axes, x.ndim)
    options = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    rows = zip(chosen, *(for_each(each, len(chosen), name) for name, each in options.items()))
    passes = [
        _pass(_gaussian(width, degree, truncate, reach), axis, border, cval, out.dtype)
        for axis, width, degree, border, reach in rows
        if float(width) > 1e-15
    ]
    return out.deliver(out.in_turn(x, passes))


def _edge_filter(name: str, smoothing: list[int]) -> None:
    @implements(f"scipy.ndimage.{name}")
    def function(
        input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
    ) -> Tracer:
        x = image(input)
        out, axis, modes = Output(output, x), axis_of(axis, x.ndim), for_each(mode, x.ndim, "mode")
        kernels = {axis: [-1, 0, 1]} | {k: smoothing for k in range(x.ndim) if k != axis}
        passes = [_pass(each, k, modes[k], cval, out.dtype) for k, each in kernels.items()]
        return out.deliver(out.in_turn(x, passes))


_edge_filter("prewitt", [1, 1, 1])
_edge_filter("sobel", [1, 2, 1])


@implements("scipy.ndimage.laplace")
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Tracer:
    x = image(input)
    out, chosen = Output(output, x), axes_of(axes, x.ndim)
    rows = zip(chosen, for_each(mode, len(chosen), "mode"))
    terms = (_pass([1, -2, 1], k, m, cval, out.dtype)(x) for k, m in rows)
    return out.deliver(out.summed(terms, x))


def _gaussian_derivatives(
    x: Tracer, out: Output, order: int, sigma: Any, mode: Any, axes: Any, **options: Any
) -> Iterator[Tracer]:
    """One along each of `axes`."""
    chosen = axes_of(axes, x.ndim)
    output = None if out.dtype == x.dtype else out.dtype
    return (
        gaussian_filter(
            x, sigma, [order * (k == axis) for k in range(x.ndim)], output, border, **options
        )
        for axis, border in zip(chosen, for_each(mode, len(chosen), "mode"))
    )


@implements("scipy.ndimage.gaussian_laplace")
def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Tracer:
    x = image(input)
    out, chosen = Output(output, x), axes_of(axes, x.ndim)
    widths = for_each(sigma, len(chosen), "sigma")
    if len(chosen) < x.ndim:
        widths = [dict(zip(chosen, widths)).get(axis, 0) for axis in range(x.ndim)]
    terms = _gaussian_derivatives(x, out, 2, widths, mode, axes, cval=cval, **kwargs)
    return out.deliver(out.summed(terms, x))


@implements("scipy.ndimage.gaussian_gradient_magnitude")
def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Tracer:
    x = image(input)
    out = Output(output, x)
    slopes = _gaussian_derivatives(x, out, 1, sigma, mode, axes, cval=cval, **kwargs)
    if not axes_of(axes, x.ndim):
        return out.deliver(x)
    squares = out.summed((each * each for each in slopes), x)
    if dtypes.is_inexact(squares.dtype):
        return out.deliver(primitives.elementwise("sqrt", squares))
    real = converted(squares, dtypes.F32 if out.dtype.itemsize <= 2 else F64)
    return out.deliver(primitives.elementwise("sqrt", np.maximum(real, 0)))  # they may have wrapped
