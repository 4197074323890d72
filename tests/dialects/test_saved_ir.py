"""IR of each level, as version 0.1 wrote it for the functions here. Add files; never edit one."""

import numpy as np
import pytest
from commands import ROOT

import castwise as cw
from castwise.dialects import text
from castwise.dialects.function import functions
from castwise.dialects.verify import level_of

SAVED = ROOT / "tests/dialects/saved"


def rows(x, gain):
    e = np.exp(x.astype(np.float32) * gain)
    return (e / np.sum(e, axis=1, keepdims=True)).astype(np.float16)


def smooth(u):
    out = u.copy()
    out[1:-1] = u[:-2] + u[2:]
    return out, np.argmax(out)


def lookup(table, index):
    return np.cumsum(table[index] // 3)


def waves(z, phase):
    return np.conj(z) * z.T + phase, np.sum(z, axis=0)


def small(seed, *shape, dtype=np.float32):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-8, 8, shape).astype(dtype)


PROGRAMS = {
    rows: (small(0, 5, 256, dtype=np.float16), 0.125),
    smooth: (small(1, 100),),
    # Not negative: only IR that is lowered for Rusticl avoids its faulty sign extension.
    lookup: (abs(small(2, 16, dtype=np.int32)), abs(small(3, 40, dtype=np.int32))),
    waves: (small(4, 8, 16).view(np.complex64), small(5, 8, dtype=np.int8)),
}
EVERY_FILE = pytest.mark.parametrize(
    ("function", "level"), [(f, level) for f in PROGRAMS for level in ("array", "kernel", "ocl")]
)


def saved(function, level):
    return (SAVED / f"{function.__name__}.{level}.mlir").read_text(encoding="utf-8")


@EVERY_FILE
def test_it_is_read_at_its_level(function, level):
    assert [level_of(each) for each in functions(text.parse(saved(function, level)))] == [level]


@EVERY_FILE
def test_it_gives_numpys_results(function, level, device):
    arguments = PROGRAMS[function]
    results = cw.compile(saved(function, level), device=device)(*arguments)
    expected = function(*arguments)
    if function is rows:
        np.testing.assert_array_max_ulp(results, expected, maxulp=1)
    else:
        np.testing.assert_equal(results, expected)
