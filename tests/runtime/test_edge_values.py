"""Each op and each cast on the edge values of each dtype, on a real driver."""

import numpy as np
import pytest
from all_dtypes import BF16, NAMES
from edges import edge_values, grid, program
from marks import only
from op_checks import check_ops, every_op, on

import castwise as cw
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C64, F16, F32, F64, I8, I64, U64


def need(dtype, device):
    if dtypes.is_double(dtype) and not device.target.double:
        pytest.skip("this device computes it in single precision, which has its own test")


def check_in_kernels(device, names, arguments):
    """The time to build grows faster than the code, and a complex function is much code."""
    step = 8 if dtypes.is_complex(arguments[0].dtype) else len(names)
    for start in range(0, len(names), step):
        check_ops(on(device), names[start : start + step], arguments, device.target)


def cases(quick):
    return [
        pytest.param(dtype, id=dtype.name, marks=() if dtype in quick else pytest.mark.long)
        for dtype in NAMES
    ]


@pytest.mark.parametrize("dtype", cases({BOOL, I8, U64, F16, F32, C64}))
def test_every_op(dtype, device):
    need(dtype, device)
    arguments, names = every_op(dtype)
    check_in_kernels(device, names, arguments)


@pytest.mark.parametrize("dtype", cases({BOOL, I64, F64}))
def test_every_op_in_the_scalar_code_of_a_tail(dtype, device):
    need(dtype, device)
    arguments, names = every_op(dtype)
    check_in_kernels(device.with_target(vector_bytes=1), names, arguments)


@pytest.mark.parametrize("vector_bytes", only([16], [1, 16]))
def test_every_op_in_native_half(vector_bytes, native_half):
    arguments, names = every_op(F16)
    check_in_kernels(native_half.with_target(vector_bytes=vector_bytes), names, arguments)


@pytest.mark.long
@pytest.mark.parametrize("dtype", NAMES, ids=str)
def test_every_op_on_random_bits(dtype, device):
    """Unlike a grid, this puts very different operands in the lanes of one vector."""
    need(dtype, device)
    rng, part = np.random.default_rng(0), dtypes.real_of(dtype)

    def column():
        top = 2 if dtype == BOOL else 256
        anything = rng.integers(0, top, 4000 * part.itemsize, np.uint8).view(part)
        moderate = dtypes.cast(rng.normal(size=4000) * 10 ** rng.uniform(-4, 3, 4000), part)
        edges = rng.choice(edge_values(part), 4000)
        values = rng.permutation(np.concatenate([anything, moderate, edges]))
        with np.errstate(invalid="ignore"):  # without signalling NaNs, which fmax treats apart
            return np.where(values == values, values, dtypes.cast(np.nan, part)).view(dtype)

    names = [name for name in every_op(dtype)[1] if name != "gammaln"]  # OpenCL sets no limit
    check_in_kernels(device, names, [column() for _ in range(3)])


@pytest.mark.oclgrind
def test_loops_and_branches_within_formulas(device):
    check_ops(on(device), ["gcd", "power", "floor_divide"], grid(*[edge_values(I8)[::3]] * 2))
    check_ops(
        on(device), ["sin", "spacing"], grid(edge_values(BF16, subnormals=False)), device.target
    )


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_ldexp_takes_any_exponent(dtype, device):
    exponents = np.append(edge_values(I64), [-1100, -150, -30, 30, 127, 150, 1100])
    need(dtype, device)
    arguments = grid(edge_values(dtype), exponents)
    check_ops(on(device), ["ldexp"], arguments, device.target)


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_arithmetic_with_a_literal_zero(zero, device):
    def arithmetic(x):
        return x + zero, zero + x, x - zero, zero - x, x * zero, zero * x, x / zero, zero / x

    x = edge_values(F32, subnormals=False)
    with np.errstate(all="ignore"):
        expected = np.array(arithmetic(x))
    results = np.array(cw.jit(arithmetic, device=device)(x))
    np.testing.assert_array_equal(results, expected, strict=True)
    np.testing.assert_array_equal(
        np.signbit(results[expected == 0]), np.signbit(expected[expected == 0])
    )


def test_every_cast(device):
    check_casts(device)


@pytest.mark.long
def test_every_cast_with_native_half(native_half):
    check_casts(native_half)


def check_casts(device):
    kinds = [dtype for dtype in NAMES if device.target.double or not dtypes.is_double(dtype)]
    kinds = [dtype for dtype in kinds if not dtypes.is_complex(dtype)]
    limits = np.array([2.0**k for k in (7, 8, 15, 16, 31, 32, 63, 64)])
    extra = np.concatenate([limits, -limits, limits - 0.5, -limits - 1, [65519, 65520, 2049]])
    sources = []
    for dtype in kinds:
        values = edge_values(dtype, subnormals=device.target.subnormals)
        sources.append(np.resize(np.append(values, dtypes.cast(extra, dtype)), 131))
    module = program(lambda *values: [v.astype(each) for v in values for each in kinds], sources)
    results, wrong = iter(on(device)(module, sources)), []
    for source in sources:
        for dtype in kinds:
            got, want = next(results), dtypes.cast(source, dtype)
            same = (got == want) | ((got != got) & (want != want))
            wrong += [
                f"{source.dtype} {x} is {dtype} {y}" for x, y in zip(source[~same][:2], got[~same])
            ]
    assert not wrong, "\n".join(wrong)
