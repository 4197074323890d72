"""Checks a result against what its program may give, and says what is wrong with it."""

from __future__ import annotations

import linecache
from typing import Any

import numpy as np

from castwise.errors import Place
from castwise.ir import dtypes
from castwise.ir.dtypes import C128, F64
from castwise.testing import width
from castwise.testing.evaluate import BoundedFunction, Outcome
from castwise.testing.intervals import Box, Enclosure, Interval


def exact_and_bound(outcome: Outcome) -> tuple[Any, Any]:
    values, dtype = outcome.values, outcome.dtype
    exact = values.exact
    with np.errstate(all="ignore"):
        radius = _radius(values)
        if dtypes.is_inexact(dtype) and not dtypes.is_double(dtype):
            exact = exact.astype(C128 if dtypes.is_complex(dtype) else F64)
            radius = radius + np.nan_to_num(abs(exact - values.exact))
        bound = np.where(values.nan & ~_only_nan(values), np.inf, radius)
        rounded = bound.astype(F64)
    return np.array(exact), np.where(rounded < bound, np.nextafter(rounded, np.inf), rounded)


def _only_nan(values: Enclosure) -> Any:
    if isinstance(values, Box):
        return _only_nan(values.real) | _only_nan(values.imag)
    return np.isnan(values.low)


def _gap(a: Any, b: Any) -> Any:
    """The distance between two integers, which may not fit their dtype."""
    return (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).astype(F64)


def _radius(values: Enclosure) -> Any:
    if isinstance(values, Box) or values.is_float:
        return values.radius
    return np.maximum(_gap(values.high, values.exact), _gap(values.exact, values.low))


def _inside(values: Enclosure, result: Any) -> Any:
    if isinstance(values, Box):
        return values.real.holds(result.real) & values.imag.holds(result.imag)
    return values.holds(result.real) & (result.imag == 0)


def _excess(outcome: Outcome, result: Any) -> Any:
    """For each element 0 if it is acceptable, and else its error as a multiple of its bound."""
    values, radius = outcome.values, _radius(outcome.values)
    accepted = _inside(values, result)
    if dtypes.is_inexact(outcome.dtype):
        error = abs(result - values.exact)
        accepted = accepted | (np.isfinite(radius) & (error <= radius))
    else:
        error = abs(result.astype(np.clongdouble) - values.exact.astype(np.longdouble))
        accepted = accepted & (result == np.rint(result) if result.dtype.kind in "fc" else True)
    if outcome.choices is not None:
        position = np.where(accepted, result.real, 0).astype(np.intp)
        accepted = accepted & outcome.choices.table[outcome.choices.rows, position]
    return np.where(accepted, 0, np.fmax(np.nan_to_num(error / radius, nan=np.inf), 1))


def problem_with(
    result: Any, name: str, outcome: Outcome, program: BoundedFunction, number: int
) -> str:
    """Why `result` cannot be result `number` of the program, or nothing if it can."""
    shape = outcome.values.exact.shape
    if result.shape != shape:
        return f"{name} has shape {result.shape}, but the function gives {shape}"
    with np.errstate(all="ignore"):
        excess = _excess(outcome, result)
        if not np.any(excess):
            return ""
        worst = tuple(map(int, np.unravel_index(np.argmax(excess), shape)))
        exact, bound = (values[worst] for values in exact_and_bound(outcome))
        lines = [
            f"{np.count_nonzero(excess)} of {excess.size} elements of {name} "
            f"({outcome.dtype.name}) are outside the error bound",
            f"worst element: {name}{list(worst) if worst else ''} = {result[worst]!s}",
            f"exact value:   {exact!s}",
        ]
        if dtypes.is_inexact(outcome.dtype):
            lines.append(f"error:         {abs(result[worst] - exact):.3g}")
        lines.append(f"bound:         {bound:.3g}{_allowed(outcome, worst, bound)}")
        lines.append(_source_of_bound(program, number, outcome, worst))
    return "\n  ".join(lines)


def _is_exact(result: Any, outcome: Outcome) -> Any:
    """Where `result` is the exact value but for a few roundings, so it needs no bound."""
    exact = outcome.values.exact
    if not dtypes.is_inexact(outcome.dtype):
        return result == exact
    info = dtypes.finfo(dtypes.real_of(outcome.dtype))
    near = abs(result - exact) <= 4 * float(info.eps) * abs(exact) + float(info.smallest_subnormal)
    return near & np.isfinite(exact)


def _unjudged(result: Any, outcome: Outcome, smooth: Outcome) -> Any:
    """The elements of `result` that are within their bound only because it holds too much."""
    values = outcome.values
    grown = width.is_wide(values) & width.is_wide(smooth.values, smooth.scale)
    if isinstance(values, Interval) and values.is_float:  # all of it may lie beyond the range
        largest = float(dtypes.finfo(outcome.dtype).max)
        grown = grown & ~(values.low > largest) & ~(values.high < -largest)
    # An overflow on the way explains an infinity or a NaN, but not any number at all.
    astray = np.isfinite(result) & ~_inside(smooth.values, result)
    doubtful = grown | (width.holds_every_real(values) & astray)
    doubtful = doubtful & (np.isfinite(values.exact) | np.isfinite(result))
    if 2 * np.count_nonzero(grown & doubtful) >= doubtful.size:
        return doubtful  # a test that passed on so little could not fail
    return doubtful & ~_is_exact(result, outcome)


def has_wide_bound(outcome: Outcome) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.any(width.is_wide(outcome.values)))


def doubt_about(result: Any, name: str, outcome: Outcome, smooth: Outcome) -> str:
    """Why it means nothing that `result` is within its bound, or nothing if it is judged."""
    with np.errstate(all="ignore"):
        unjudged = _unjudged(result, outcome, smooth)
    if not np.any(unjudged):
        return ""
    at = tuple(map(int, np.argwhere(unjudged)[0]))
    exact, bound = (values[at] for values in exact_and_bound(outcome))
    lines = [
        f"the error bound is too wide to judge {np.count_nonzero(unjudged)} of {unjudged.size} "
        f"elements of {name} ({outcome.dtype.name})",
        f"first element: {name}{list(at) if at else ''} = {result[at]!s}",
        f"exact value:   {exact!s}",
        f"bound:         {bound:.3g}{_allowed(outcome, at, bound)}",
        f"the result comes from {_quote(outcome.place)}",
        "check fewer steps at a time, or compare with cw.testing.error_bound(...).exact "
        "at a tolerance of your own",
    ]
    return "\n  ".join(lines)


def _allowed(outcome: Outcome, at: tuple[int, ...], bound: float) -> str:
    """What a bound alone does not say."""
    if outcome.choices is not None:
        table, rows = outcome.choices
        return f" (possible positions: {np.flatnonzero(table[rows[at]]).tolist()[:10]})"
    values = outcome.values
    if isinstance(values, Interval) and np.isinf(bound):
        nan = ", or NaN" if values.nan[at] else ""
        return f" (from {values.low[at]!s} to {values.high[at]!s}{nan})"
    return ""


def _source_of_bound(
    program: BoundedFunction, number: int, outcome: Outcome, at: tuple[int, ...]
) -> str:
    """The line whose rounding alone, as later ops grow it, gives the largest bound."""
    shares: dict[Place | None, float] = {}
    if _radius(outcome.values)[at] > 0:
        for place in program.places():
            shares[place] = _radius(program.evaluate([place])[number].values)[at]
    if not any(shares.values()):
        return f"no one line adds to the bound; the result comes from {_quote(outcome.place)}"
    place = max(shares, key=shares.__getitem__)
    return f"most of the bound ({shares[place]:.3g}) comes from {_quote(place)}"


def _quote(place: Place | None) -> str:
    if place is None:
        return "an unknown line"
    text = linecache.getline(place.file, place.line).strip()
    return f"{place.file}:{place.line}" + f"\n    {text}" * bool(text)
