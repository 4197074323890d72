"""Stirling's series, by which the large terms of several `gammaln` are cancelled by hand."""

from __future__ import annotations

from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing.tracer import Tracer

HOLDS_FROM = 10
HALF_LOG_OF_A_TURN = 0.9189385332046728
"""`log(2 * pi) / 2`."""
_COEFFICIENTS = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def rest(x: Tracer) -> Tracer:
    """`gammaln(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2`."""
    inverse, total = 1 / x, constant(0, x.dtype)
    for coefficient in reversed(_COEFFICIENTS):
        total = total * inverse * inverse + constant(coefficient, x.dtype)
    result: Tracer = total * inverse
    return result
