"""The documented ranges of emulated float64, and edge values that a pair of float32 holds."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

method = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "docs/measure_float64.py"))

_SIZES = [2**-20, 0.3, 0.5, 1 - 2**-40, 1, 1 + 2**-40, 1.5, 2, 2.5 - 2**-30, 2.5, 3, 7, 89.2, 200]
_FINITE = method.as_pairs(np.array([*_SIZES, 2**24 + 1, 2.0**100, 3e38]))
EDGES = np.array([0.0, -0.0, *_FINITE, *-_FINITE, np.inf, -np.inf, np.nan])


def assert_emulates(result, exact, label, relative=2**-40):
    """Within `relative`, in float32's range, and with the same infinities, NaN and signs."""
    assert result.dtype == exact.dtype, label
    if result.dtype == np.float64:
        exact = np.where(abs(exact) > np.finfo(np.float32).max, np.copysign(np.inf, exact), exact)
        np.testing.assert_allclose(result, exact, rtol=relative, atol=2**-120, err_msg=label)
        result, exact = (np.signbit(x) & ~np.isnan(x) for x in (result, exact))
    np.testing.assert_array_equal(result, exact, err_msg=label)
