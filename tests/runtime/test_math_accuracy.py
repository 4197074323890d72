"""Math functions on a real driver, within OpenCL's ulp limits."""

import csv
from pathlib import Path

import numpy as np
import pytest
from all_dtypes import BF16
from edges import edge_values, program
from marks import only
from op_checks import describe, on, ulp_of

import castwise as cw
from castwise.ir.dtypes import F16, F32, F64
from castwise.rewriting.builder import fn
from castwise.testing.real import ULPS

TABLES = sorted(Path(np.__file__).parent.glob("_core/tests/data/umath-validation-set-*.csv"))


def read_table(path, dtype):
    lines = (line for line in path.read_text().splitlines() if line and line[0] not in "#$")
    rows = [row for row in csv.reader(lines) if row[0] == f"np.{dtype.name}"]
    bits = np.array([[int(each, 16) for each in row[1:3]] for row in rows], f"u{dtype.itemsize}")
    return bits.view(dtype).reshape(-1, 2).T


def each_on_its_own(device, functions, arguments):
    """All in one kernel: the arguments are repeated to one length."""
    length = max(map(len, arguments)) | 1
    padded = [np.resize(each, length) for each in arguments]
    module = program(lambda *values: [f(v) for f, v in zip(functions, values)], padded)
    return [got[: len(x)] for got, x in zip(on(device)(module, padded), arguments)]


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_numpys_validation_tables(dtype, device):
    if dtype == F64 and not device.target.double:
        pytest.skip("this device demotes float64")
    names = [path.stem.rpartition("-")[2] for path in TABLES]
    assert len(names) >= 20
    inputs, outputs = zip(*(read_table(path, dtype) for path in TABLES))
    results = each_on_its_own(device, [getattr(fn, name) for name in names], inputs)
    wrong = []
    for name, x, got, want in zip(names, inputs, results, outputs):
        with np.errstate(all="ignore"):
            error = abs(got.astype(np.longdouble) - want) / ulp_of(want, dtype)
            right = (error <= ULPS[name]) | (got == want) | (np.isnan(got) & np.isnan(want))
            if not device.target.subnormals:
                right |= np.fmin(abs(x), abs(want)) < np.finfo(F32).smallest_normal
        wrong += [
            f"{name}({a!s}) is {b!s}, not {c!s}" for a, b, c in np.c_[x, got, want][~right][:3]
        ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("dtype", only([F16, F32], [F16, BF16, F32]), ids=str)
def test_cheapened_forms(dtype, device):
    """Rare operands are mixed among usual ones, so that both sides of each branch are taken."""
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-9, 9, 999), 2 ** rng.uniform(-130, 127, 999)])
    with np.errstate(over="ignore"):
        x = np.concatenate(
            [x[:500], rng.permutation(np.append(x, edge_values(dtype).astype(F64)))]
        ).astype(dtype)
    cases = [(name,) for name in ("sin", "cos", "tanh", "exp", "log", "log10")]
    cases += [("power", y) for y in (3, -2, 1.5, 1 / 2.2, -2.4)] + [("divide", 255), ("divide", 4)]
    module = program(lambda v: [getattr(fn, name)(v, *rest) for name, *rest in cases], [x])
    wrong = [
        describe(name, [x, *(np.full_like(x, each) for each in rest)], got, device.target)
        for (name, *rest), got in zip(cases, on(device)(module, [x]))
    ]
    assert not any(wrong), "\n".join(filter(None, wrong))


def test_whole_results_survive_a_cast_to_integers(device):
    def whole(k):
        powers = 2**k
        return np.hypot(k[:, None], k).astype(int), powers, np.log2(powers).astype(int)

    for dtype in (np.float32, np.float64)[: 1 + device.target.double]:
        k = np.arange(-120, 120, dtype=dtype)
        for found, expected in zip(cw.jit(whole, device=device)(k), whole(k)):
            np.testing.assert_array_equal(found, expected, strict=True)
