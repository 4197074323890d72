import functools

import numpy as np
import pytest
from all_dtypes import C32, NAMES
from edges import applying, edge_values, grid, ops_on, program
from op_checks import after, check_ops, ulp_of

from castwise.dialects import text
from castwise.dialects.target import TARGETS
from castwise.ir import dtypes
from castwise.ir.dtypes import C64, C128
from castwise.passes.legalize_complex import LegalizeComplex
from castwise.passes.legalize_f64 import LegalizeF64

legalized = functools.partial(after, [LegalizeComplex])
complexes = pytest.mark.parametrize("dtype", [C32, C64, C128], ids=str)
FUNCTIONS = ["sqrt", "exp", "log", "reciprocal"]
FUNCTIONS += [
    f"{arc}{f}{h}" for f in ("sin", "cos", "tan") for arc in ("", "arc") for h in ("", "h")
]


def scattered(dtype, low, high, count=2000, seed=0):
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=2 * count) * 10 ** rng.uniform(low, high, 2 * count)
    return parts.view(C128).astype(dtype)


@complexes
@pytest.mark.parametrize("arity", [1, 2, 3])
def test_special_values_cuts_and_order(dtype, arity):
    values = edge_values(dtype)
    axes = {1: [values], 2: [values, values[::5]], 3: [values[::11]] * 3}[arity]
    check_ops(legalized, list(ops_on(dtype, arity)), grid(*axes))


@complexes
def test_ordinary_values(dtype):
    arguments = [scattered(dtype, -3, 2), scattered(dtype, -2, 1, seed=1)]
    check_ops(legalized, [*ops_on(dtype, 1), *ops_on(dtype, 2)], arguments)


def test_each_part_is_accurate_over_the_whole_range():
    """Also the smaller part, also beside the branch points, and with no needless overflow."""
    circle = np.exp(1j * np.linspace(0, 7, 500))
    steep = np.linspace(85, 100, 50) + 1e-6j
    near = [point + scattered(C128, -30, -1, 300) for point in (1, -1, 1j, -1j)]
    z = np.concatenate([scattered(C128, -37, 37), circle, steep, steep * 1j, *near]).astype(C64)
    for name, got in zip(FUNCTIONS, legalized(program(applying(FUNCTIONS), [z]), [z])):
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(z.astype(C128))
            for part in (np.real, np.imag):
                error = abs(part(got) - part(exact)) / ulp_of(part(exact), C64)
                error[part(got) == part(exact.astype(C64))] = 0
                assert error.max() <= 8, (name, z[error.argmax()], got[error.argmax()])


@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
def test_division_at_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    z = np.array([complex(size, size) for size in (info.max, 3 * info.smallest_subnormal)], dtype)
    (got,) = legalized(program(lambda a, b: [a / b], [z, z]), [z, z.conj()])
    assert got.tolist() == [1j, 1j]


@pytest.mark.parametrize(("fp64", "tolerance"), [("demote", 2**-18), ("emulate", 2**-38)])
def test_complex128_without_double(fp64, tolerance):
    moderate = scattered(C128, -2, 0, 100)
    z = np.concatenate([moderate, [3e30 + 4e3j, -2e-20 + 1e-20j]]).astype(C64).astype(C128)
    names = ["sqrt", "log", "absolute", "sign", "arcsin", "tanh"]
    module = program(applying(names), [z], TARGETS["minimal"], fp64=fp64)
    for name, got in zip(names, after([LegalizeComplex, LegalizeF64], module, [z])):
        np.testing.assert_allclose(got, getattr(np, name)(z), rtol=tolerance, err_msg=name)


@complexes
def test_casts_to_and_from_every_dtype(dtype):
    for other in NAMES:
        x, y = grid(edge_values(dtype)[::3], edge_values(other)[::2])
        module = program(lambda a, b: [a.astype(b.dtype), b.astype(a.dtype)], [x, y])
        wanted = dtypes.cast(x, other), dtypes.cast(y, dtype)
        for got, want in zip(legalized(module, [x, y]), wanted):
            assert got.dtype == want.dtype
            np.testing.assert_array_equal(*(each.astype(C128).view(float) for each in (got, want)))


def test_complex64_stays_single_inside():
    z = edge_values(C64)
    module = program(applying([*ops_on(C64, 1), *ops_on(C64, 2)]), [z, z])
    LegalizeComplex().apply(text.context(), module)
    assert "f64" not in text.render(module)
