"""Every derivative rule against mpmath, from the least float to the largest."""

import functools
import itertools

import mpmath
import numpy as np
import pytest
from mpmath import mp
from tracing import run

import castwise as cw
from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode
from castwise.errors import DTypeError
from castwise.frontend.tracing.primitives import elementwise
from castwise.ir.dtypes import C64, C128, F32, F64
from castwise.ir.types import Tensor
from castwise.rewriting.derivatives.elementwise import DERIVATIVES

ULPS = 32
MARGIN = 2**10
"""A slope within this factor of either end of the range need only have the right size."""


def both(slope):
    return slope, lambda x, y: slope(y, x)


def constant(*numbers):
    return [lambda *operands, number=number: number for number in numbers]


def share(x, y):
    return mp.sign(x - y) / 2 + 0.5


def quotient(whole):
    def slope(x, y):
        with mp.workprec(2200):
            return -whole(x / y)

    return slope


def gaussian(x):
    return 2 / mp.sqrt(mp.pi) * exp(-x * x)


def exp(x):
    """Beyond every float's range, the size makes no difference, and would take mpmath long."""
    return mp.exp(x if abs(x.real) < 9999 else far(x))


def far(x):
    return 9999 * mp.sign(x.real) + (1j * x.imag if x.imag else 0)


def cosh(x):
    return mp.cosh(x if abs(x.real) < 9999 else far(x))


def sinh(x):
    return mp.sinh(x if abs(x.real) < 9999 else far(x))


def power(x, y):
    if x.real < 0 and not x.imag and not y.imag and mp.isint(y.real):
        return exp(y * mp.log(-x)) * (-1) ** int(y.real % 2)
    return exp(y * mp.log(x))


def power_exponent(x, y):
    return power(x, y) * mp.log(x)


def gamma(x):
    return mp.gamma(min(x, 9999))


def trigamma(x):
    return mp.psi(1, x) if x > 0 else (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x)


def erfcx(x):
    return (
        exp(x * x) * mp.erfc(max(x, -99)) if x < 50 else mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)
    )


def erfcx_slope(x):
    if x < 50:
        return 2 * x * erfcx(x) - 2 / mp.sqrt(mp.pi)
    return -x * mp.hyperu(1.5, 1.5, x * x) / mp.sqrt(mp.pi)


def erfcinv(y):
    if y == 0 or y > 1e-9:
        return mp.erfinv(1 - y) if y else 1 / y
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / y), mp.sqrt(-mp.log(y)))


def bessel(order, x):
    """Scaled."""
    return mp.besseli(order, abs(x)) * mp.exp(-abs(x)) * mp.sign(x) ** (order % 2)


def bessel_slope(order, x):
    with mp.workprec(192 + max(mp.mag(x), 0)):
        return (bessel(abs(order - 1), x) + bessel(order + 1, x)) / 2 - mp.sign(x) * bessel(
            order, x
        )


SLOPES = {
    "positive": constant(1),
    "negative": constant(-1),
    "add": constant(1, 1),
    "subtract": constant(1, -1),
    "multiply": both(lambda x, y: y),
    "divide": [lambda x, y: 1 / y, lambda x, y: -x / y**2],
    "reciprocal": [lambda x: -1 / x**2],
    "square": [lambda x: 2 * x],
    "sqrt": [lambda x: 0.5 / mp.sqrt(x)],
    "cbrt": [lambda x: 1 / (3 * mp.cbrt(x * x))],
    **dict.fromkeys(("power", "float_power"), (lambda x, y: y * power(x, y) / x, power_exponent)),
    "hypot": both(lambda x, y: x / mp.hypot(x, y)),
    "exp": [exp],
    "exp2": [lambda x: mp.ln2 * exp(x * mp.ln2)],
    "expm1": [exp],
    "log": [lambda x: 1 / x],
    "log2": [lambda x: 1 / (x * mp.ln2)],
    "log10": [lambda x: 1 / (x * mp.ln10)],
    "log1p": [lambda x: 1 / (1 + x)],
    "logaddexp": both(lambda x, y: 1 / (1 + exp(y - x))),
    "logaddexp2": both(lambda x, y: 1 / (1 + exp((y - x) * mp.ln2))),
    "sin": [lambda x: cosh(1j * x)],
    "cos": [lambda x: 1j * sinh(1j * x)],
    "tan": [lambda x: cosh(1j * x) ** -2],
    "arcsin": [lambda x: 1 / mp.sqrt((1 - x) * (1 + x))],
    "arccos": [lambda x: -1 / mp.sqrt((1 - x) * (1 + x))],
    "arctan": [lambda x: 1 / (1 + x * x)],
    "arctan2": [lambda y, x: x / (x * x + y * y), lambda y, x: -y / (x * x + y * y)],
    "sinh": [cosh],
    "cosh": [sinh],
    "tanh": [lambda x: cosh(x) ** -2],
    "arcsinh": [lambda x: 1 / mp.sqrt(1 + x * x)],
    "arccosh": [lambda x: 1 / (mp.sqrt(x - 1) * mp.sqrt(x + 1))],
    "arctanh": [lambda x: 1 / (1 - x * x)],
    "deg2rad": [lambda x: mp.pi / 180],
    "rad2deg": [lambda x: 180 / mp.pi],
    **dict.fromkeys(("absolute", "fabs"), (lambda x: mp.conj(mp.sign(x)),)),
    "sign": [lambda x: 1j * mp.sign(x).imag / x],
    "copysign": [lambda x, y: mp.sign(x * y), lambda x, y: 0],
    **dict.fromkeys(("conjugate", "real", "modf_fraction"), constant(1)),
    "imag": [lambda x: -1j if isinstance(x, mpmath.mpc) else 0],
    "complex": constant(1, 0),
    "where": [None, lambda test, x, y: test, lambda test, x, y: 1 - test],
    **dict.fromkeys(("maximum", "fmax"), both(share)),
    **dict.fromkeys(("minimum", "fmin"), both(lambda x, y: share(y, x))),
    "clip": [
        lambda x, low, high: share(x, low) * share(high, max(x, low)),
        lambda x, low, high: share(low, x) * share(high, max(x, low)),
        lambda x, low, high: share(max(x, low), high),
    ],
    **dict.fromkeys(("ceil", "floor", "rint", "trunc", "modf_whole", "spacing"), constant(0)),
    **dict.fromkeys(("floor_divide", "heaviside"), constant(0, 0)),
    "remainder": [lambda x, y: 1, quotient(mp.floor)],
    "fmod": [lambda x, y: 1, quotient(int)],
    "frexp_mantissa": [lambda x: mp.ldexp(1, -mp.frexp(x)[1])],
    "ldexp": [lambda x, n: mp.ldexp(1, int(n)), None],
    "nextafter": constant(1, 0),
    "erf": [gaussian],
    "erfc": [lambda x: -gaussian(x)],
    "expit": [lambda x: cosh(x / 2) ** -2 / 4],
    "logit": [lambda x: 1 / (x * (1 - x))],
    "gammaln": [mp.digamma],
    "gamma": [lambda x: gamma(x) * mp.digamma(x)],
    "psi": [trigamma],
    "ndtr": [lambda x: gaussian(x / mp.sqrt(2)) / mp.sqrt(8)],
    "log_ndtr": [lambda x: mp.sqrt(2 / mp.pi) / erfcx(-x / mp.sqrt(2))],
    "ndtri": [lambda p: mp.sqrt(8) / gaussian(erfcinv(2 * min(p, 1 - p)))],
    "erfcx": [erfcx_slope],
    "erfinv": [lambda y: 1 / gaussian(erfcinv(1 - abs(y)))],
    "i0": [lambda x: bessel(1, x) * exp(abs(x))],
    "i1": [lambda x: (bessel(0, x) + bessel(2, x)) / 2 * exp(abs(x))],
    "i0e": [lambda x: bessel_slope(0, x)],
    "i1e": [lambda x: bessel_slope(1, x)],
    "xlogy": [lambda x, y: mp.log(y), lambda x, y: x / y],
}
"""The slope of the real part by each operand. By `x + iy` it is `d/dx - i d/dy`."""

ORDERED = ("maximum", "minimum", "fmax", "fmin", "clip")


def test_every_rule_has_its_exact_slopes_here():
    assert {n: len(s) for n, s in SLOPES.items()} == {n: len(r) for n, r in DERIVATIVES.items()}


def axis(dtype, count):
    """Both signs of: the whole range, the range of `exp`, and the neighbours of awkward places."""
    info, rng = np.finfo(dtype), np.random.default_rng(count)
    whole = 2.0 ** np.linspace(info.minexp - 9, info.maxexp - 0.2, count)
    reach = np.log(float(info.max))
    usual = [*rng.uniform(0, 4, count // 4), *np.geomspace(0.3, 1.4 * reach, count)]
    steps = [0, *np.geomspace(info.eps, 0.1, count // 8)]
    places = (0.5, 1, 1.4616321449683623, np.pi / 2, 3) if count > 8 else (1,)
    near = [place * (1 + sign * step) for place in places for step in steps for sign in (1, -1)]
    sizes = np.unique(np.array([*whole, *usual, *near], dtype))
    return np.concatenate([sizes, -sizes])


def operands_for(name, dtype, effort):
    real, arity = np.finfo(dtype).dtype, OPS[name].arity
    count = (24, 4, 2)[min(arity * (1 + (dtype.kind == "c")), 3) - 1] * effort
    line = axis(real, count)
    if dtype.kind == "c":
        line = np.array([complex(*pair) for pair in itertools.product(line, line)], dtype)
    rng = np.random.default_rng(0)
    size = len(line) if arity == 1 and dtype.kind == "f" else 150 * effort**2
    operands = [rng.choice(line, size, size > len(line)) for _ in range(arity)]
    if name == "where":
        operands[0] = operands[0].real > 0
    if name == "ldexp":
        operands[1] = rng.integers(-1100, 1100, size, np.int32) // (8 if dtype == F32 else 1)
    if "power" in name and dtype.kind == "f":  # half of the powers are within the range
        x, y = (each[::2] for each in operands)
        wanted = (
            rng.uniform(-1, 1, x.size)
            * np.log(np.finfo(dtype).max)
            / np.log(abs(x) + (abs(x) == 1))
        )
        y[:] = np.where(x < 0, np.rint(wanted), wanted)
    return operands


def is_claimed(name, slope, operands, info):
    """Where a rule answers for its accuracy: in the op's domain, and as docs/functions.md says."""
    value = OPS[name].evaluate(operands, np.result_type(*operands[-1 - (name == "ldexp") :]))
    claimed = ~np.isnan(value)
    if name in ("gammaln", "gamma", "psi"):
        claimed &= (operands[0] > 0) | (operands[0] % 1 != 0)
    if name == "xlogy":
        claimed &= operands[1] > 0
    if slope is power_exponent:
        claimed &= np.isfinite(value) & ((operands[0].real > 0) | np.iscomplexobj(value))
    if name == "divide":
        claimed &= abs(value) >= info.tiny
    return claimed


def scale_of(name, point, exact):
    """What the error is measured in ulps of."""
    if name == "gammaln" and point[0] < 0:  # between each two poles the slope has a zero
        return max(abs(exact), mp.log(3 - point[0]))
    if name == "gamma" and point[0] < 0:
        return max(abs(exact), abs(gamma(point[0])) * mp.log(3 - point[0]))
    if name == "erfcx" and 0 < point[0] <= 7:  # two terms of this size cancel
        return 1
    if name in ("i0e", "i1e") and abs(point[0]) <= 22:  # likewise
        return bessel(0, point[0])
    if isinstance(point[0], mpmath.mpc) and ("power" in name or name == "exp2"):
        angle = point[0] if name == "exp2" else (abs(point[1]) + 1) * mp.log(point[0])
        return abs(exact) * (1 + abs(angle))  # as for the function itself
    return abs(exact)


def errors(found, exact, scale, info):
    """Nothing, if `found` is right."""
    if abs(exact) > float(info.max) / MARGIN:
        right = not abs(found) < float(info.max) / MARGIN / 2
        right = right and (np.iscomplexobj(found) or mp.sign(exact.real) == np.sign(found))
    else:
        allowed = ULPS * float(info.eps) * scale + MARGIN * float(info.tiny) * (
            scale < MARGIN * float(info.tiny)
        )
        right = abs(mp.mpmathify(found.item()) - exact) <= allowed
    return [] if right else [f"{found!s}, not {mp.nstr(exact, 17)}"]


def check(name, dtype, call, effort, subnormals=True):
    def slopes(*operands):
        _, pullback = cw.vjp(lambda *given: elementwise(name, *given).real, *operands)
        return pullback(1)

    operands, info, wrong = operands_for(name, dtype, effort), np.finfo(dtype), []
    usable = [
        subnormals | (abs(part(x)) >= info.tiny) | (part(x) == 0)
        for x in operands
        for part in (np.real, np.imag)
    ]
    operands = [x[np.all(usable, 0)] for x in operands]
    points = [
        [mp.mpmathify(number) for number in each] for each in zip(*(x.tolist() for x in operands))
    ]
    for k, (slope, gradient) in enumerate(zip(SLOPES[name], call(slopes, *operands), strict=True)):
        if slope is None:
            assert gradient is None
            continue
        claimed = np.flatnonzero(is_claimed(name, slope, operands, info))
        assert len(claimed) > 10
        for at in claimed:
            try:
                exact = mp.mpmathify(slope(*points[at]))
            except ZeroDivisionError:
                exact = mp.inf
            if mp.isinf(exact):
                found = [] if np.isinf(gradient[at]) else [f"{gradient[at]} at a pole"]
            else:
                found = errors(
                    np.conj(gradient[at]), exact, scale_of(name, points[at], exact), info
                )
            wrong += [
                f"by operand {k} at {[str(x[at]) for x in operands]}: {each}" for each in found
            ]
    assert not wrong, f"{len(wrong)} wrong:\n" + "\n".join(wrong[:: len(wrong) // 6 + 1])


def cases(*dtypes):
    for name, dtype in itertools.product(SLOPES, dtypes):
        try:
            loop = OPS[name].resolve([Tensor(dtype)] * (OPS[name].arity), Mode())
        except DTypeError:
            if name != "ldexp" or dtype.kind == "c":
                continue
        else:
            if loop.inputs[-1] != dtype or (name in ORDERED and dtype.kind == "c"):
                continue
        yield pytest.param(name, dtype, id=f"{name}-{dtype}")


@pytest.fixture(autouse=True)
def precision():
    with mp.workprec(192), np.errstate(all="ignore"):
        yield


def quick_cases():
    """In float64, only the rules with a series or a threshold of their own."""
    careful = ("power", "logaddexp", "tanh", "erf", "gammaln", "psi", "erfcx", "i1e")
    return [*cases(F32), *(case for case in cases(F64) if case.values[0] in careful)]


@pytest.mark.parametrize(("name", "dtype"), quick_cases())
def test_a_rule_is_accurate(name, dtype):
    check(name, dtype, functools.partial(run, promotion="numpy"), effort=1)


@pytest.mark.long
@pytest.mark.parametrize(("name", "dtype"), list(cases(F32, F64, C64, C128)))
def test_a_rule_is_accurate_on_the_device(name, dtype, device):
    if dtype in (F64, C128) and not device.target.double:
        pytest.skip("the device has no float64")

    def call(function, *operands):
        return cw.jit(function, promotion="numpy")(*operands)

    check(name, dtype, call, effort=4, subnormals=device.target.subnormals)
