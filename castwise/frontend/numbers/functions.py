"""Python's `min`, `int`, `math.sqrt` and their kin, on elements and on the device's numbers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numbers import floats, integers, operators, tables
from castwise.frontend.numbers.nodes import fail_where, kind_of, node_as, op
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.indices import python_int
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import DeviceNumber, fits
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C128, F64, I64

LIBRARY = Library()
implements = LIBRARY.implements


def is_computed(value: Any) -> bool:
    """Whether it is a scalar whose value only the device will know."""
    return type(value) is DeviceNumber or (
        isinstance(value, Tracer) and not value.ndim and not value.known
    )


def is_scalar(value: Any) -> bool:
    return operators.is_any_number(value) or (isinstance(value, Tracer) and not value.ndim)


def _category(value: Any) -> str:
    """NumPy's letter for its kind of number, with `i` for every integer."""
    dtype = value.dtype if isinstance(value, Tracer) else np.dtype(_plain_kind(value))
    return dtypes.kind(dtype).replace("u", "i")


def _plain_kind(number: Any) -> type:
    kind = kind_of(number)
    return kind if issubclass(kind, np.generic) or kind is bool else kind.__mro__[-2]


def _real(value: Any) -> Node:
    if _category(value) == "c":
        raise DTypeError("must be a real number, not complex")
    return node_as(value, F64)


@implements(float)
def _float(value: Any) -> DeviceNumber:
    return DeviceNumber.of_node(_real(value))


@implements(complex)
def _complex(real: Any, imaginary: Any = None) -> Any:
    if imaginary is None:
        return DeviceNumber.of_node(node_as(real, C128))
    if "c" in (_category(real), _category(imaginary)):
        return _complex(real) + _complex(imaginary) * 1j
    return DeviceNumber.of_node(op("complex", _real(real), _real(imaginary)))


@implements(bool)
def _bool(value: Any) -> Any:
    if type(value) is DeviceNumber and not issubclass(value.kind, np.generic):
        return value.truth()
    return DeviceNumber.of_node(node_as(value, BOOL))


def _whole(function: Any, value: Any, digits: Any = None) -> Any:
    if type(value) is DeviceNumber:
        return operators.apply(function, value, *[digits] * (digits is not None))
    if digits is not None:
        return np.round(value, digits)
    if _category(value) == "c":
        raise DTypeError(f"{function.__name__} is not defined for a complex number")
    if _category(value) == "f":
        return floats.to_int(operators.ROUNDINGS[function], value)
    return python_int(_bool(value) if value.dtype == BOOL else value)


for _function in operators.ROUNDINGS:
    implements(_function)(functools.partial(_whole, _function))


@implements(np.ndarray.item)
def _item(array: Tracer, *position: Any) -> Any:
    if len(position) == 1 and not isinstance(position[0], tuple):
        element = array.reshape(-1)[position[0]]
    elif position:
        element = array[position[0] if len(position) == 1 else position]
    elif all(primitives.sizes().unify(extent, 1) for extent in array.dims):
        element = array[(0,) * array.ndim]
    else:
        raise ArgumentError("can only convert an array of size 1 to a Python scalar")
    kind = {"b": bool, "i": int, "f": float, "c": complex}[_category(array)]
    return LIBRARY[kind](element)


def _chosen(choose: Any, first: Any, second: Any) -> Any:
    """The second wins only if it is strictly better, so a NaN stays where it comes first."""
    pair, categories = (first, second), {_category(first), _category(second)}
    if not any(map(is_computed, pair)):
        return choose(first, second)
    if "c" in categories:
        raise DTypeError(f"{choose.__name__} cannot order complex numbers")
    better = "less" if choose is min else "greater"
    kinds = {np.ndarray if isinstance(each, Tracer) else _plain_kind(each) for each in pair}
    if kinds == {bool}:
        return first & second if choose is min else first | second
    if kinds <= {bool, int}:
        return integers.extreme(choose, *map(python_int, pair))
    if kinds <= {bool, int, float, np.float64}:
        a, b = map(_real, pair)
        kind = np.float64 if np.float64 in kinds else float
        return DeviceNumber.of_node(op("where", op(better, b, a), b, a), kind)
    if "f" in categories:
        return primitives.elementwise("where", getattr(np, better)(second, first), second, first)
    for number, other in (pair, pair[::-1]):
        is_int = not isinstance(number, Tracer | np.generic) and _category(number) == "i"
        if is_int and (_category(other) == "b" or not fits(number, other.dtype)):
            return integers.extreme(choose, python_int(number), _whole_number(other))
    return primitives.elementwise("minimum" if choose is min else "maximum", *pair)


def _whole_number(scalar: Any) -> Any:
    return _whole(int, scalar) if isinstance(scalar, Tracer) else int(scalar)


def extreme(choose: Any, items: Sequence[Any]) -> Any:
    """`min` or `max` of scalars. If their types differ, the result has one that holds them all."""
    return functools.reduce(functools.partial(_chosen, choose), items)


def extreme_element(choose: Any, array: Tracer) -> Tracer:
    """`min` or `max` of an array with one axis. It skips each NaN but one that comes first."""
    if not dtypes.is_float(array.dtype):
        result: Tracer = array.min() if choose is min else array.max()
        return result
    best = (np.fmin if choose is min else np.fmax).reduce(array)
    return primitives.elementwise("where", np.isnan(array[0]), array[0], best)


# The math module

_Test = Callable[[Node], Node]
_OUTSIDE_DOMAIN: dict[str, _Test] = {
    "sqrt": lambda x: op("less", x, 0),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: op("less_equal", x, 0)),
    "log1p": lambda x: op("less_equal", x, -1),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: op("isinf", x)),
    **dict.fromkeys(("arcsin", "arccos"), lambda x: op("greater", op("absolute", x), 1)),
    "arccosh": lambda x: op("less", x, 1),
    "arctanh": lambda x: op("greater_equal", op("absolute", x), 1),
    "gammaln": lambda x: op(
        "logical_and", op("less_equal", x, 0), op("equal", op("subtract", op("floor", x), x), 0)
    ),
}
_LARGEST_FACTORIAL = 20
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "gammaln")
_OPS = {
    **{name: name for name in "sqrt cbrt exp exp2 expm1 log2 log10 log1p fabs erf erfc".split()},  # noqa: SIM905
    **{name: name for name in "isnan isinf isfinite copysign nextafter".split()},  # noqa: SIM905
    **{name: name for name in "sin cos tan sinh cosh tanh".split()},  # noqa: SIM905
    **{f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},  # noqa: SIM905
    "degrees": "rad2deg",
    "radians": "deg2rad",
    "lgamma": "gammaln",
}


def _of_reals(name: str, *values: Any) -> DeviceNumber:
    nodes = list(map(_real, values))
    if name in _OUTSIDE_DOMAIN:
        fail_where(_OUTSIDE_DOMAIN[name](*nodes), ValueError, "math domain error")
    result = op(name, *nodes)
    if name == "gammaln":
        result = op("where", op("isinf", *nodes), math.inf, result)
    if name in _OVERFLOWING:
        floats.refuse_overflow(result, *nodes)
    return DeviceNumber.of_node(result)


for _name, _op in _OPS.items():
    implements(getattr(math, _name))(functools.partial(_of_reals, _op))


def _as_python(value: Any) -> Any:
    """A real operand of `math`. One that the host has stays there."""
    return _float(value) if is_computed(value) or isinstance(value, Tracer) else value + 0.0


@implements(math.log)
def _log(x: Any, base: Any = None) -> Any:
    return _of_reals("log", x) if base is None else _of_reals("log", x) / _of_reals("log", base)


@implements(math.pow)
def _pow(x: Any, y: Any) -> Any:
    return floats.power(_as_python(x), _as_python(y), of_math=True)


@implements(math.hypot)
def _hypot(*coordinates: Any) -> Any:
    first = _of_reals("fabs", coordinates[0])
    return functools.reduce(functools.partial(_of_reals, "hypot"), coordinates[1:], first)


@implements(math.fmod)
def _fmod(x: Any, y: Any) -> Any:
    a, b = _real(x), _real(y)
    undefined = op("logical_or", op("isinf", a), op("equal", b, 0))
    given = op("logical_and", op("equal", a, a), op("equal", b, b))
    fail_where(op("logical_and", undefined, given), ValueError, "math domain error")
    return DeviceNumber.of_node(op("fmod", a, b))


@implements(math.modf)
def _modf(x: Any) -> Any:
    return _of_reals("modf_fraction", x), _of_reals("modf_whole", x)


@implements(math.frexp)
def _frexp(x: Any) -> Any:
    return _of_reals("frexp_mantissa", x), python_int(Tracer(op("frexp_exponent", _real(x))))


@implements(math.ldexp)
def _ldexp(x: Any, exponent: Any) -> Any:
    result = op("ldexp", node := _real(x), node_as(python_int(exponent), I64))
    floats.refuse_overflow(result, node)
    return DeviceNumber.of_node(result)


@implements(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = _float(a), _float(b)
    allowed = extreme(max, [rel_tol * abs(x), rel_tol * abs(y), abs_tol])
    finite = _of_reals("isfinite", x) & _of_reals("isfinite", y)
    return (x == y) | (finite & (abs(x - y) <= allowed))


@implements(math.gcd)
def _gcd(*values: Any) -> Any:
    sizes = [node_as(abs(python_int(each)), I64) for each in values]
    return DeviceNumber.of_node(functools.reduce(functools.partial(op, "gcd"), sizes))


@implements(math.lcm)
def _lcm(*values: Any) -> Any:
    def of_two(a: Any, b: Any) -> Any:
        return abs(a // extreme(max, [_gcd(a, b), 1]) * b)

    return functools.reduce(of_two, map(python_int, values), 1)


@implements(math.factorial)
def _factorial(value: Any) -> Any:
    number, table = python_int(value), [math.factorial(n) for n in range(_LARGEST_FACTORIAL + 1)]
    fail_where(number < 0, ValueError, "factorial() not defined for negative values")
    message = "this factorial needs more than the 64 bits that the device holds"
    fail_where(number > _LARGEST_FACTORIAL, OverflowError, message, retry=True)
    return tables.item_of(table, number)


@implements(math.isqrt)
def _isqrt(value: Any) -> Any:
    number = python_int(value)
    fail_where(number < 0, ValueError, "isqrt() argument must be nonnegative")
    near = node_as(floats.arithmetic("sqrt", number), I64)  # at most 1 too large
    too_large = op("greater", op("multiply", near, near), node_as(number, I64))
    root = op("where", too_large, op("subtract", near, 1), near)
    return DeviceNumber.of_node(root, bounds=(0, 2**32))


def _of_complex(name: str, value: Any, *others: Any) -> DeviceNumber:
    if others:
        raise undecided()
    result = op(name, node := node_as(value, C128))
    if name == "log":
        fail_where(op("equal", node, 0), ValueError, "math domain error")
    elif name != "sqrt":
        floats.refuse_overflow(result, node)
    return DeviceNumber.of_node(result)


for _name in ("exp", "sqrt", "log", "sin", "cos", "sinh", "cosh"):
    implements(getattr(cmath, _name))(functools.partial(_of_complex, _name))


@implements(cmath.phase)
def _phase(value: Any) -> Any:
    number = _complex(value)
    return _of_reals("arctan2", number.imag, number.real)
