"""The normal distribution, `scipy.stats.norm`. Its results are in C order, as SciPy's are."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects import promotion
from castwise.errors import DTypeError
from castwise.frontend.numpy.parameters import converted
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, DType

LIBRARY = Library()
implements = LIBRARY.implements

_ROOT_OF_TAU = math.sqrt(math.tau)


def _is(value: Any, number: int) -> bool:
    return type(value) in (int, float) and value == number


def _operands(*given: Any) -> tuple[DType, list[Tracer]]:
    """SciPy's results are float64, whatever it is given."""
    types, mode = [primitives.type_of(each) for each in given], primitives.mode()
    if any(dtypes.is_complex(each.dtype) for each in types):
        raise DTypeError("scipy.stats.norm is compiled for real numbers only")
    dtype = promotion.stabilize(F64, types, mode)
    if mode.name == "numpy":
        return dtype, [primitives.asarray(each) for each in given]
    return dtype, [converted(each, dtype) for each in given]


def _unless_invalid(result: Tracer, scale: Tracer, given: Any) -> Tracer:
    if type(given) in (int, float) and given > 0:
        return result
    return elementwise("where", scale > 0, result, math.nan)


def _of_a_value(name: str, standard: Callable[[Tracer], Any]) -> None:
    @implements(f"scipy.stats.norm.{name}")
    def function(x: Any, loc: Any = 0, scale: Any = 1) -> Tracer:
        dtype, (z, centre, width) = _operands(x, loc, scale)
        if _is(loc, 0) and _is(scale, 1):
            plain: Tracer = standard(converted(z, dtype))
            return plain.copy()
        result = standard(converted((z - centre) / width, dtype))
        if name.endswith("pdf"):
            result = result / width if name == "pdf" else result - np.log(width)
        return _unless_invalid(result, width, scale).copy()


def _of_a_probability(name: str, standard: Callable[[Tracer], Any]) -> None:
    @implements(f"scipy.stats.norm.{name}")
    def function(q: Any, loc: Any = 0, scale: Any = 1) -> Tracer:
        dtype, (p, centre, width) = _operands(q, loc, scale)
        z: Tracer = standard(converted(p, dtype))
        if _is(loc, 0) and _is(scale, 1):
            return z.copy()
        return _unless_invalid(z * width + centre, width, scale).copy()


_of_a_value("pdf", lambda z: np.exp(z * z * -0.5) / _ROOT_OF_TAU)
_of_a_value("logpdf", lambda z: z * z * -0.5 - math.log(_ROOT_OF_TAU))
_of_a_value("cdf", lambda z: elementwise("ndtr", z))
_of_a_value("logcdf", lambda z: elementwise("log_ndtr", z))
_of_a_value("sf", lambda z: elementwise("ndtr", -z))
_of_a_value("logsf", lambda z: elementwise("log_ndtr", -z))
_of_a_probability("ppf", lambda p: elementwise("ndtri", p))
_of_a_probability("isf", lambda p: 0.0 - elementwise("ndtri", p))
