"""Each op's rule holds whatever NumPy computes from any operands within the given intervals."""

import itertools

import numpy as np
import pytest
from all_dtypes import BF16, C32
from edges import edge_values
from marks import only

from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode
from castwise.errors import DTypeError
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C64, C128, F16, F32, F64, I8, I32, I64, U8
from castwise.ir.types import Tensor
from castwise.testing import complexes, real
from castwise.testing.intervals import Box, Interval, greatest, least
from castwise.testing.reductions import Reduction, contenders
from castwise.testing.rounding import Rounding

COUNT = 1500


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def widen(values):
    if not dtypes.is_float(values.dtype):
        return values
    return values.astype(F64).astype(np.longdouble if values.dtype == F64 else F64)


def numbers(rng, dtype, shape, edges):
    plain = dtypes.cast(rng.normal(size=shape) * 10.0 ** rng.integers(-2, 3, shape), dtype)
    return np.where(rng.random(shape) < edges, rng.choice(edge_values(dtype), shape), plain)


def operand(rng, dtype, shape=(COUNT,), edges=0.3, loose=0.7):
    """Values of `dtype`, and an enclosure of them whose exact value is often another."""
    if dtypes.is_complex(dtype):
        (a, x), (b, y) = (operand(rng, dtypes.real_of(dtype), shape, edges, loose) for _ in "ri")
        return OPS["complex"].reference(a, b), Box(x, y)
    value = numbers(rng, dtype, shape, edges)
    interval = Interval.of(widen(value))
    for _ in range(2):
        gap = rng.normal(size=shape) * 10.0 ** rng.integers(-7, 1, shape)
        other = dtypes.cast(value.astype(F64) * (1 + gap), dtype)
        other = np.where(rng.random(shape) < edges / 2, numbers(rng, dtype, shape, edges), other)
        other = widen(np.where(rng.random(shape) < loose, other, value))
        low, high = least(interval.low, other), greatest(interval.high, other)
        interval = Interval(other, low, high, interval.nan | np.isnan(other))
    return value, interval


def assert_holds(enclosure, computed, operands):
    if isinstance(enclosure, Box):
        wide = dtypes.cast(computed, C128)
        held = enclosure.real.holds(wide.real) & enclosure.imag.holds(wide.imag)
    else:
        held = enclosure.holds(widen(computed))
    for at in np.argwhere(~held)[:1]:
        at = tuple(at)
        parts = enclosure if isinstance(enclosure, Box) else [enclosure]
        limits = [[field[at] for field in part] for part in parts]
        pytest.fail(f"{[x[at[0]] for x in operands]} gave {computed[at]}, outside {limits}")


def loops(dtype):
    for name, row in OPS.items():
        given = {"where": [BOOL, dtype, dtype], "ldexp": [dtype, I32]}.get(
            name, [dtype] * row.arity
        )
        try:
            loop = row.resolve([Tensor(each) for each in given], Mode())
        except DTypeError:
            continue
        if list(loop.inputs) == given and not row.internal and name != "float_power":
            yield row, loop


@pytest.mark.parametrize(
    "dtype", only([BOOL, I8, F16, F32], [BOOL, I8, U8, I64, F16, BF16, F32, F64]), ids=str
)
def test_real_ops_hold_what_numpy_computes(dtype):
    rng, rounding = np.random.default_rng(0), Rounding.of(dtype, numpy=True)
    for row, loop in loops(dtype):
        if row.name == "complex":
            continue
        values, intervals = zip(*(operand(rng, each) for each in loop.inputs))
        found = real.apply(row.name, list(intervals), loop.output, rounding)
        assert_holds(found, row.evaluate(list(values), loop.output), [[row.name] * COUNT, *values])


@pytest.mark.parametrize("dtype", only([C64], [C32, C64, C128]), ids=str)
def test_complex_ops_hold_the_rounded_wide_result(dtype):
    rng = np.random.default_rng(0)
    for row, loop in loops(dtype):
        values, boxes = zip(*(operand(rng, each, edges=0.15) for each in loop.inputs))
        found = complexes.apply(row.name, list(boxes), Rounding.of(dtype))
        wide = [
            v if v.dtype == BOOL else dtypes.cast(v, C128).astype(np.clongdouble) for v in values
        ]
        computed = row.reference(*wide)
        if row.name == "log1p":  # NumPy's loses its real part near zero
            series = sum(-((-wide[0]) ** k) / k for k in range(30, 0, -1))
            computed = np.where(abs(wide[0]) < 0.1, series, computed)
        computed = computed.astype(C128) if computed.dtype != BOOL else computed
        assert_holds(found, dtypes.cast(computed, loop.output), [[row.name] * COUNT, *values])


@pytest.mark.parametrize("dtype", only([C64], [C32, C64, C128]), ids=str)
def test_complex_ops_hold_what_numpy_computes(dtype):
    rng = np.random.default_rng(0)
    for row, loop in loops(dtype):
        values, boxes = zip(*(operand(rng, each, edges=0.3) for each in loop.inputs))
        found = complexes.apply(row.name, list(boxes), Rounding.of(dtype, numpy=True))
        assert_holds(found, row.evaluate(list(values), loop.output), [[row.name] * COUNT, *values])


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_real_ops_on_known_operands_are_bounded_to_a_few_ulps(dtype):
    rng, rounding = np.random.default_rng(0), Rounding.of(dtype)
    for row, loop in loops(dtype):
        if row.name in ("complex", "where", "ldexp", "gammaln", "psi") or loop.output != dtype:
            continue
        operands = [widen(dtypes.cast(rng.uniform(0.1, 0.9, 100), dtype)) for _ in loop.inputs]
        found = real.apply(row.name, list(map(Interval.of, operands)), dtype, rounding)
        allowed = (
            3 * real.ULPS[row.name]
            if row.name.startswith("logadd")
            else real.ULPS.get(row.name, 0.51)
        )
        scale = np.maximum(abs(found.exact), row.name.startswith("logadd"))
        assert np.all(found.radius <= 1.001 * allowed * rounding.ulp(scale)), row.name


KINDS = ("add", "multiply", "maximum", "fmin", "hypot", "logaddexp", "bitwise_xor", "gcd")


@pytest.mark.parametrize(
    "dtype", only([I8, F16, F32, C64], [I8, F16, BF16, F32, F64, C32, C64]), ids=str
)
def test_reductions_and_scans_hold_any_order_in_the_narrow_type(dtype):
    rng = np.random.default_rng(0)
    kinds = [row for row, _ in loops(dtype) if row.name in KINDS]
    for row, length, loose in itertools.product(kinds, (2, 3, 12), (0, 0.3)):
        values, enclosure = operand(rng, dtype, (300, length), 0.05, loose)

        def join(a, b, row=row):
            return row.evaluate([a, b], dtype)

        found = Reduction(dtype, Rounding.of(dtype)).combine(row.name, enclosure)
        left = list(values.T)
        while len(left) > 1:
            left.append(join(*(left.pop(rng.integers(len(left))) for _ in "ab")))
        assert_holds(found, left[0][:, None], [[row.name] * 300, values])
        found = Reduction(dtype, Rounding.of(dtype), running=True).combine(row.name, enclosure)
        prefixes = np.stack(list(itertools.accumulate(values.T, join)), -1)
        assert_holds(found, prefixes, [[row.name] * 300, values])


@pytest.mark.parametrize("dtype", [F16, F32, F64], ids=str)
@pytest.mark.parametrize("length", [1, 2, 50])
def test_deviation_holds_two_passes(dtype, length):
    values, interval = operand(np.random.default_rng(0), dtype, (500, length), 0.01, 0.1)
    mean = np.cumsum(values, -1)[:, -1:] / dtype.type(length)
    computed = np.cumsum((values - mean) ** 2, -1)[:, -1:]
    assert_holds(Reduction(dtype, Rounding.of(dtype)).deviation(interval), computed, [values])


@pytest.mark.parametrize("dtype", [BOOL, I8, U8, F16, F32, C64], ids=str)
@pytest.mark.parametrize("largest", [False, True])
def test_contenders_include_the_winner_and_only_it_without_doubt(dtype, largest):
    rng, position = np.random.default_rng(0), np.argmax if largest else np.argmin
    for loose in (0, 0.5):
        values, enclosure = operand(rng, dtype, (COUNT, 5), loose=loose)
        found = contenders(enclosure, largest, Rounding())
        assert np.all(np.take_along_axis(found, position(values, -1, keepdims=True), -1))
        assert loose or np.all(found.sum(-1) == 1)
