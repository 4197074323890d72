"""Writes castwise/rewriting/formulas/fitted.py: `python tests/support/fit_special.py > FILE`.

Each function is interpolated at Chebyshev's nodes with mpmath. The series is cut where the rest is
a fraction of an ulp, and restated in powers.
"""

import textwrap

from mpmath import mp

NODES = 48
EPSILONS = {"single": 2.0**-24, "double": 2.0**-53}


def erfcx(u):
    x = 4 * u / (1 - u)
    return (mp.exp(x * x) * mp.erfc(x) * (1 + 2 * x) - 1) / u


def reciprocal_gamma(r):
    return (mp.rgamma(1 + r) - 1) / r


def stirling(v):
    y = 1 / v
    return mp.exp(mp.loggamma(y) + y - (y - 0.5) * mp.log(y))


def bessel(order):
    return lambda v: mp.besseli(order, 1 / v) * mp.exp(-1 / v) / mp.sqrt(v)


def erfinv_over_y(w):
    y = mp.sqrt(-mp.expm1(-w))
    if w < 10:
        return mp.erfinv(y) / y
    log_tail = -w - mp.log(1 + y)
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_tail, mp.sqrt(w) - 0.3) / y


def erfinv_tail(v):
    return erfinv_over_y(mp.exp(v)) * mp.exp(-v / 2)


FITS = {
    "ERFCX": (erfcx, 0, 1, "`(erfcx(x) * (1 + 2 * x) - 1) / u`, in `u = x / (x + 4)`"),
    "RECIPROCAL_GAMMA": (reciprocal_gamma, -0.5, 0.5, "`(1 / gamma(1 + r) - 1) / r`"),
    "STIRLING": (stirling, 0, 0.125, "`gamma(y) * exp(y) / y ** (y - 0.5)`, in `1 / y`"),
    "I0_FAR": (bessel(0), 0, 0.125, "`i0e(x) * sqrt(x)`, in `1 / x`"),
    "I1_FAR": (bessel(1), 0, 0.125, "`i1e(x) * sqrt(x)`, in `1 / x`"),
    "ERFINV": (erfinv_over_y, 0, 6.25, "`erfinv(y) / y`, in `w = -log(1 - y**2)`"),
    "ERFINV_TAIL": (erfinv_tail, 1.75, 3.75, "`erfinv(y) / y / sqrt(w)`, in `log(w)`"),
    "ERFINV_FAR_TAIL": (erfinv_tail, 3.75, 6.75, "The same, as far as float64 reaches"),
}
HEAD = '''"""Polynomials for special functions. tests/support/fit_special.py writes this file."""

from typing import NamedTuple


class Fit(NamedTuple):
    """Coefficients from the constant on, in a variable that is -1 at `low` and 1 at `high`."""

    low: float
    high: float
    single: tuple[float, ...]
    double: tuple[float, ...]


# fmt: off'''


def chebyshev_series(function, low, high):
    """Its coefficients, and the scale against which an error counts."""
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [function(low + (high - low) * (1 + mp.cos(a)) / 2) for a in angles]
    sums = [mp.fdot(values, (mp.cos(n * a) for a in angles)) for n in range(NODES)]
    scale = 1 if function in (erfcx, reciprocal_gamma) else min(map(abs, values))
    return [total * (2 if n else 1) / NODES for n, total in enumerate(sums)], scale


def in_powers(series):
    total, before, present = [0] * len(series), [0, 1], [1]
    for coefficient in series:
        for k, count in enumerate(present):
            total[k] += coefficient * count
        following = zip([0, *present], [*before, 0, 0])
        before, present = present, [2 * lower - old for lower, old in following]
    return total


def source():
    lines = [HEAD]
    with mp.workdps(50):
        for name, (function, low, high, meaning) in FITS.items():
            series, scale = chebyshev_series(function, low, high)
            lines.append(f"{name} = Fit(\n    {low}, {high},")
            for kind, epsilon in EPSILONS.items():
                rests = (sum(map(abs, series[n:])) for n in range(NODES - 4))
                count = next(n for n, rest in enumerate(rests) if rest < scale * epsilon / 3)
                powers = map(float, in_powers(series[:count]))
                text = ", ".join(f"{c:.9g}" if kind == "single" else repr(c) for c in powers)
                wrapped = textwrap.wrap(text + ",", 92, break_on_hyphens=False)
                lines += ["    (", *(" " * 8 + line for line in wrapped), "    ),"]
            lines.append(f')\n"""{meaning}."""')
    return "\n".join([*lines, "# fmt: on\n"])


if __name__ == "__main__":
    print(source(), end="")
