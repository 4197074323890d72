"""Long convolutions go through transforms, and are as good as direct sums all the same."""

import numpy as np
import pytest
from all_dtypes import BY_NAME
from marks import only
from tracing import run

import castwise as cw
from castwise.dialects import array
from castwise.frontend.numpy import convolution

RANDOM = np.random.default_rng(0)


@pytest.fixture
def early(monkeypatch):
    """Short operands take the way of long ones."""
    monkeypatch.setattr(convolution, "_LONG", 8)
    monkeypatch.setattr(convolution, "_CHUNK", 16)


def noise(n, dtype):
    if dtype.kind in "iu":
        return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, n, dtype, endpoint=True)
    if dtype.kind == "b":
        return RANDOM.random(n) < 0.2
    parts = RANDOM.standard_normal((2, n))
    return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def assert_like_sums(result, function, a, v):
    """Each result is good to a few roundings of the sum of its own terms."""
    assert result.dtype == np.result_type(a, v)
    if result.dtype.kind in "biu":
        np.testing.assert_array_equal(result, function(a, v), strict=True)
        return
    wide = np.result_type(result, np.float64)
    with np.errstate(all="ignore"):
        exact, terms = (
            function(a.astype(wide), v.astype(wide)),
            function(abs(a.astype(wide)), abs(v.astype(wide))),
        )
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(result[~finite], exact[~finite])
    error = abs(result[finite] - exact[finite])
    assert np.all(error <= 32 * np.finfo(result.dtype).eps * terms[finite])


@pytest.mark.parametrize(
    "dtype",
    only(
        ["bool", "i8", "i64", "f16", "f32", "c128"],
        [n for n in BY_NAME if n not in ("bf16", "c32")],
    ),
)
def test_each_dtype(early, dtype):
    a, v = noise(70, BY_NAME[dtype]), noise(20, BY_NAME[dtype])
    assert_like_sums(run(np.convolve, a, v), np.convolve, a, v)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    ("function", "lengths"), [(np.convolve, (50, 32)), (np.correlate, (12, 41))]
)
def test_each_mode(early, function, lengths, mode):
    def slide(a, v):
        return function(a, v, mode)

    a, v = (noise(n, np.dtype("c16")) for n in lengths)
    assert_like_sums(run(slide, a, v), slide, a, v)


def awkward(name, n, taps):
    a, v = noise(n, np.dtype("f4")), noise(taps, np.dtype("f4"))
    if name == "not finite":
        a[[n // 5, n - 3]] = np.nan, np.inf
    elif name == "infinite tap":
        v[taps // 2] = -np.inf
    elif name == "spike":
        a[n // 2] = 1e20
    elif name == "huge":
        a, v = abs(a) * np.float32(1e35 / taps), abs(v) * 100
    elif name == "tails":
        a, v = (np.exp(-(np.linspace(-6, 6, k, dtype="f4") ** 2)) for k in (n, taps))
    elif name == "silence":
        a[taps:-taps] = 0
    return a, v


AWKWARD = ["not finite", "infinite tap", "spike", "huge", "tails", "silence"]


@pytest.mark.parametrize("name", AWKWARD)
def test_what_a_transform_would_spread_stays_local(early, name):
    a, v = awkward(name, 150, 24)
    assert_like_sums(run(np.convolve, a, v), np.convolve, a, v)


def test_counts_are_exact(early):
    mask, window = (RANDOM.random(200) < 0.8).astype(float), np.ones(30)
    np.testing.assert_array_equal(run(np.convolve, mask, window), np.convolve(mask, window))


@pytest.mark.parametrize("whole", [False, True])
def test_gradients(early, whole):
    a, v, weights = (noise(n, np.dtype("f8")) for n in (40, 12, 51))
    a, v = (np.rint(3 * a), np.rint(3 * v)) if whole else (a, v)
    slopes = run(cw.grad(lambda a, v: np.convolve(a, v) @ weights, argnums=(0, 1)), a, v)
    np.testing.assert_allclose(slopes[0], np.correlate(weights, v), atol=1e-12)
    np.testing.assert_allclose(slopes[1], np.correlate(weights, a), atol=1e-12)


def test_a_window_beside_float32_data_needs_no_double(early):
    compiled = cw.jit(lambda a: np.convolve(a, np.hanning(20)))
    assert "f64[" not in compiled.lower(np.ones(70, np.float32), target="cpu").ir("array")


@pytest.mark.long
def test_dask_arrays_keep_direct_sums(early, device):
    import dask.array

    a, v = noise(120, np.dtype("f4")), noise(20, np.dtype("f4"))
    lazy = cw.jit(np.convolve, device=device)(dask.array.from_array(a, chunks=60), v)
    assert_like_sums(lazy.compute(scheduler="sync"), np.convolve, a, v)


def test_only_long_operands_take_transforms():
    def transforms(n, taps, mode):
        lowered = cw.jit(np.convolve).lower(np.ones(n), np.ones(taps), mode, target="cpu")
        return any(isinstance(op, array.FftOp) for op in lowered.module("array").walk())

    assert transforms(10**4, 3000, "same")
    assert not transforms(10**4, 100, "full") and not transforms(3010, 3000, "valid")


@pytest.mark.long
def test_floats_on_a_device(device):
    compiled = cw.jit(np.convolve, device=device)
    for name in ["noise", *AWKWARD]:
        a, v = awkward(name, 9000, 2500)
        assert_like_sums(compiled(a, v), np.convolve, a, v)
    assert "double" not in compiled.lower(a, v).source


@pytest.mark.long
def test_integers_on_a_device(device):
    a, v = noise(9000, np.dtype("i8")), noise(2500, np.dtype("i8"))
    assert_like_sums(cw.jit(np.convolve, device=device)(a, v), np.convolve, a, v)
