"""Where a quantile lies among sorted elements, by each of NumPy's methods.

The methods are those of Hyndman and Fan (The American Statistician 50(4), 1996), and four more.
Each starts from the product of a count and the quantile. A method that jumps depends on how that
rounds in float64, so for a quantile that the host knows, integers give the same product exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from castwise.frontend.numpy.parameters import constant, converted
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import I64

_LIMB = 31
_POINT = 2 * _LIMB
"""The bits of a product's fraction."""
_DOUBLE_DIGITS = 53

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_BETWEEN_ENDS = ("linear", "lower", "higher", "midpoint", "nearest")
"""These multiply by one less than the count."""
PICKING = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")
METHODS = tuple(
    dict.fromkeys((*_BETWEEN_ENDS, *PICKING, "averaged_inverted_cdf", *_PLOTTING_POSITIONS))
)


class Product(NamedTuple):
    whole: Tracer
    fraction: Tracer
    is_whole: Tracer
    rounds_up: Tracer
    """To the nearest integer, and from a tie to the even one."""


def limbs_of(quantile: float) -> tuple[int, ...]:
    """Its first 93 binary places, in three integers from the highest down. 0 alone gives 0."""
    scaled, mask = math.ceil(math.ldexp(quantile, 3 * _LIMB)), 2**_LIMB - 1
    return scaled >> 2 * _LIMB, (scaled >> _LIMB) & mask, scaled & mask


def _integer(number: int) -> Tracer:
    return constant(number, I64)


def _is_odd(whole: Tracer) -> Any:
    return (whole & 1) == 1


def exact_product(
    count: Tracer, limbs: Sequence[Any], to_float: Callable[[Tracer], Tracer]
) -> Product:
    """`count * quantile`, rounded as a float64 would be."""
    limb, mask = _integer(_LIMB), _integer(2**_LIMB - 1)
    low = count * limbs[2]
    middle = count * limbs[1] + (low >> limb)
    high = count * limbs[0] + (middle >> limb)
    fraction = (high & mask) << limb | middle & mask | converted((low & mask) != 0, I64)
    ones = high
    for power in range(6):
        ones = ones | ones >> _integer(2**power)
    unit = (ones + 1) >> _integer(_DOUBLE_DIGITS - _LIMB)  # of the double's last place
    nearest = (fraction + (unit >> 1) - converted((fraction & unit) == 0, I64)) & -unit
    fraction = elementwise("where", unit > 1, nearest, fraction)
    whole = (high >> limb) + (fraction >> _integer(_POINT))
    fraction, half = fraction & _integer(2**_POINT - 1), _integer(2 ** (_POINT - 1))
    rounds_up = (fraction > half) | ((fraction == half) & _is_odd(whole))
    scaled = to_float(fraction)
    return Product(whole, scaled * constant(2.0**-_POINT, scaled.dtype), fraction == 0, rounds_up)


def float_product(count: Tracer, quantile: Tracer) -> Product:
    """`count * quantile`, in the dtype of `quantile`."""
    product = converted(count, quantile.dtype) * quantile
    floor = elementwise("floor", product)
    whole, fraction, half = primitives.cast(floor, I64), product - floor, constant(0.5, floor.dtype)
    rounds_up = (fraction > half) | ((fraction == half) & _is_odd(whole))
    return Product(whole, fraction, fraction == 0, rounds_up)


def place_of(
    method: str, count: Tracer, quantile: Tracer, times: Callable[[Tracer], Product]
) -> tuple[Tracer, Tracer | None]:
    """A place, which may lie outside, and the weight of the next one if the method blends them.

    `times` multiplies a count by the quantile.
    """
    whole, fraction, is_whole, rounds_up = times(count - 1 if method in _BETWEEN_ENDS else count)
    zero, half, one = (constant(number, fraction.dtype) for number in (0, 0.5, 1))
    match method:
        case "linear":
            return whole, fraction
        case "lower":
            return whole, None
        case "higher" | "inverted_cdf":
            return whole + converted(~is_whole, I64) - int(method == "inverted_cdf"), None
        case "nearest" | "closest_observation":
            return whole + converted(rounds_up, I64) - int(method == "closest_observation"), None
        case "midpoint":
            return whole, elementwise("where", is_whole, zero, half)
        case "averaged_inverted_cdf":
            return whole - 1, elementwise("where", is_whole, half, one)
    alpha, beta = _PLOTTING_POSITIONS[method]
    slope, offset = (constant(number, fraction.dtype) for number in (1 - alpha - beta, alpha))
    beyond = fraction + (offset + converted(quantile, fraction.dtype) * slope)
    floor = elementwise("floor", beyond)
    return whole - 1 + primitives.cast(floor, I64), beyond - floor
