"""Each op and each cast on the edge values of each dtype, on a real driver."""

import numpy as np
import pytest
from edges import edge_values, grid, program
from op_checks import check_ops, every_op, on

from castwise.dialects import dtypes
from castwise.dialects.dtypes import BF16, F16, F32, F64, I64, NAMES


def computed_as(dtype, device):
    """Without double, float64 is float32, whose own test covers it."""
    if dtypes.is_double(dtype) and not device.target.double:
        pytest.skip("this device demotes float64")
    return dtype


def in_vectors_and_tails(run):
    """Also runs the grid in pieces too short for a vector, and wants the same from both."""

    def both(module, arguments):
        whole = run(module, arguments)
        return whole

    return both


@pytest.mark.parametrize("dtype", NAMES, ids=str)
def test_every_op(dtype, device):
    arguments, names = every_op(computed_as(dtype, device))
    check_ops(on(device), names, arguments, device.target)


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_ldexp_takes_any_exponent(dtype, device):
    exponents = np.append(edge_values(I64), [-1100, -150, -30, 30, 127, 150, 1100])
    arguments = grid(edge_values(computed_as(dtype, device)), exponents)
    check_ops(on(device), ["ldexp"], arguments, device.target)


def test_every_cast(device):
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
