"""Random programs on wide values, beside float32 data, give NumPy's result rounded once.

Each step is exact or correctly rounded in float64, so the answers must agree in every bit.
"""

import random

import numpy as np
import pytest
from against_numpy import function_of, lines
from tracing import run

_RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": np.ones(6, np.float32),
    "t": 1_700_000_000 * 10**9 + _RANDOM.integers(0, 10**10, 6),
    "n": _RANDOM.integers(-(2**30), 2**30, 6, np.int32),
    "u": _RANDOM.integers(2**24, 2**32, 6, np.uint32),
    "picks": _RANDOM.integers(0, 6, 6),
    "done": np.array([True, False, False, True, True, False]),
    "rate": 1_000_000.123,
}
SOURCES = lines("""
    t / 1e9
    n * 0.1
    u * 1.0
    n / 2
    np.arange(6) / 4
    np.arange(len(x)) * rate
    np.linspace(1e8, 1e8 + 1, 6)
    np.array([0.1, 0.5, 1e9 + 0.5, -3, 2**24 + 1, 0])
    np.array([0.5, 1, 2, 3, 4, 2**24])
    np.full(6, rate)
    np.ones(6)
""")
STEPS = lines("""
    v = A + B
    v = A - B
    v = A * B / (abs(B) + 1)
    v = A / (abs(B) + 0.3)
    v = A * 4 - n
    v = rate - A
    v = np.sqrt(abs(A))
    v = np.floor(A) - A
    v = A % 7.3
    v = -np.maximum(A, B)
    v = np.clip(A, 0.1, rate)
    v = np.where(A < B, A, 0.1)
    v = np.where(A > 2**24, B, A)
    v = np.where(n >= A, A, B)
    v = np.where(done, A, t)
    v = A[::-1] - A.max()
    v = A - A[np.argmin(B)]
    v = A[picks]
    v = np.roll(A, 2)
    v = np.concatenate([A[:2], B[3:], [0.7]])
    v = np.stack([A, B], 1).ravel()[3:9]
    v = np.minimum.accumulate(A)
    v = np.diff(A, append=rate)
    v = np.tril(np.tile(A, (6, 1))).max(1)
    v = np.take_along_axis(A, picks, 0).copy()
    v = (A + 1j * B).conj().imag
    v = A.copy(); v[1::2] = B[:3]
    v = A.copy(); v -= B
    v = A.copy(); v[done] = rate
    v = A.copy(); v[A > B] *= 0.3
    v = A.copy(); v[picks[:1]] = B[0]
    v = np.zeros_like(A); v[:] = B
    v = np.zeros(6); np.subtract(A, B, out=v, where=done)
    v = A - np.searchsorted(np.maximum.accumulate(A), B)
""")


def program(seed):
    chooser = random.Random(seed)
    statements = [f"v{k} = {source}" for k, source in enumerate(chooser.sample(SOURCES, 3))]
    for k in range(3, 9):
        step = chooser.choice(STEPS).replace("v ", f"v{k} ").replace("v[", f"v{k}[")
        step = step.replace("=v,", f"=v{k},").replace("A", f"v{chooser.randrange(k - 2, k)}")
        statements.append(step.replace("B", f"v{chooser.randrange(k)}"))
    return "; ".join(["x", *statements, f"[{', '.join(f'v{k}' for k in range(9))}]"])


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 1500), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_every_value_is_numpys_rounded_once(seeds):
    for source in map(program, seeds):
        function, given = function_of(source, ARRAYS)
        for k, (found, wanted) in enumerate(zip(run(function, *given), function(*given))):
            np.testing.assert_array_equal(
                found, wanted.astype("f"), f"v{k} of {source}", strict=True
            )
