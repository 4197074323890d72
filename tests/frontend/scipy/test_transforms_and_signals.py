"""`scipy.fft` and the convolutions of `scipy.signal`, against SciPy."""

import against_numpy
import numpy as np
import pytest
import scipy.fft
import scipy.signal
from against_numpy import ARRAYS, Comparisons, agrees, assert_same
from finite_differences import numeric_gradient
from tracing import assert_like_numpy, run

import castwise as cw

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _with_scipy(monkeypatch):
    monkeypatch.setitem(against_numpy.NAMES, "fft", scipy.fft)
    monkeypatch.setitem(against_numpy.NAMES, "sig", scipy.signal)


AGREED = """
fft.fft(a), fft.ifft(z, 3, 0, "ortho", False, -1), fft.rfft(h), fft.irfft(h), fft.fft(i)
fft.rfft(m)
fft.hfft(z, 7, workers=2), fft.ihfft(d, norm="forward")
fft.fft(v, fft.next_fast_len(2 * len(v) - 1))
fft.fft2(t), fft.ifftn(t, (3, 3)), fft.rfftn(t, 6, 1), fft.irfft2(z), fft.irfftn(t, (-1, 5), (2, 0))
fft.hfft2(z), fft.hfftn(t, (3, 7), norm="ortho"), fft.ihfft2(a), fft.ihfftn(t), fft.fftn(a, axes=())
fft.fftshift(a), fft.ifftshift(t, 1), fft.fftfreq(5, one), fft.rfftfreq(len(v)) * v[:4]
fft.fft(empty)
fft.dct(a), fft.idct(d, 3, 7, 0), fft.dst(z), fft.dctn(t, norm="ortho"), fft.idstn(i, 4, (3, 6))
fft.dct(d, orthogonalize=True), fft.idst(d, 2, norm="ortho", orthogonalize=False), fft.dst(v, 1, 1)
sig.fftconvolve(v, w), sig.fftconvolve(w, v, "same"), sig.fftconvolve(a[:2, :2], z, "valid")
sig.fftconvolve(a, b, axes=1), sig.fftconvolve(a[:1], b, "same")
sig.oaconvolve(d, d[:, :2], "valid", -1)
sig.fftconvolve(i, m), sig.fftconvolve(one, one), sig.fftconvolve(empty, a)
sig.oaconvolve(t, t[:1, :2])
sig.fftconvolve(i[:1], i[:, :1]), sig.fftconvolve(h, h), sig.fftconvolve(v, [1, 2]).astype("f4")
sig.convolve(v, w), sig.convolve(w, v, "same"), sig.convolve(w[:2], v, "valid"), sig.convolve(k, k)
sig.convolve(a, c), sig.convolve(z, s[:2, :2], "same", "fft")
sig.convolve(t, t[:1, :2], "valid", "direct")
sig.convolve(j, j, method="fft"), sig.convolve(i, i, "same", "direct"), sig.convolve(m[0], m[1])
sig.correlate(z[0], z[1, :2], "same"), sig.correlate(a[:2, :3], z, "valid")
sig.correlate(a, s, "same", "direct")
sig.convolve2d(a, c), sig.convolve2d(a, s, "same", "symm"), sig.convolve2d(j, j.T, "full", "wrap")
sig.convolve2d(a, d[:2, :3], "same", fillvalue=rate), sig.convolve2d(a[:2, :2], z, "valid")
sig.correlate2d(a, z[:2, :4], "same", "wrap"), sig.correlate2d(z[:2], a, "valid")
sig.correlate2d(a, c)
sig.convolve2d(holes, s[:2, :2]), sig.convolve(edges, w)
sig.convolve2d(s[:2, :2], a, "same", "symm")
"""
REFUSED = """
fft.fft(v, 0)
fft.fft(v, workers=0)
fft.rfft(z)
fft.fftn(a, axes=(0, 0))
fft.fftn(a, (2, 2, 2))
fft.fftn(a, (2.5, 2))
fft.rfftn(a, axes=())
fft.dct(v, 5)
fft.dct(v, norm="unit")
sig.fftconvolve(a, v)
sig.fftconvolve(a, c, "valid")
sig.fftconvolve(a, c, axes=0)
sig.fftconvolve(a, b, axes=())
sig.convolve(v, w, "half")
sig.convolve(v, w, method="best")
sig.convolve2d(v, w)
sig.convolve2d(a, b, boundary="edge")
sig.convolve2d(a, b, fillvalue=1j)
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED

    @pytest.mark.long
    def test_agrees_with_numpy_on_a_device(self, agreed, device):
        if not device.target.double:
            pytest.skip("these cases are compared with SciPy's float64")
        agrees(agreed, ARRAYS, device)


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_cosines_and_sines(kind, norm):
    calls = (f"fft.{name}(d, {kind}, norm={norm!r})" for name in ("dct", "idct", "dst", "idst"))
    agrees(", ".join(calls), ARRAYS)


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_large_kernels_in_two_dimensions(dtype):
    x, v = (RANDOM.integers(-99, 99, shape).astype(dtype) for shape in [(60, 70), (25, 30)])
    assert_same(run(scipy.signal.convolve, x, v), scipy.signal.convolve(x, v))


def test_long_vectors_are_never_summed_directly_where_scipy_transforms_them():
    """The tails of a Gaussian would take quadratic time."""
    bell = np.exp(-(np.linspace(-20, 20, 2**13) ** 2))
    for mode in ("full", "same"):
        assert scipy.signal.choose_conv_method(bell, bell, mode) == "fft"
    assert scipy.signal.choose_conv_method(np.tile(bell, 2), bell, "valid") == "fft"
    smoothed = cw.jit(lambda x: scipy.signal.convolve(x, x))
    assert "array.loop" not in smoothed.lower(bell, target="cpu").ir("array")
    found = run(lambda x: scipy.signal.convolve(x, x, "same"), bell)
    np.testing.assert_allclose(found, scipy.signal.convolve(bell, bell, "same"), atol=1e-12)


def losses(x, v):
    blurred = scipy.signal.fftconvolve(x, v, "same") * scipy.signal.convolve2d(x, v, "same", "symm")
    return np.sum(scipy.fft.dctn(blurred, norm="ortho") ** 3)


def test_gradients():
    given = [RANDOM.standard_normal(shape) for shape in [(3, 4), (2, 2)]]
    for which, slope in enumerate(run(cw.grad(losses, argnums=(0, 1)), *given)):
        np.testing.assert_allclose(slope, numeric_gradient(losses, given, which), rtol=1e-5)


def test_single_precision_has_no_double():
    def filtered(x):
        return scipy.fft.dct(scipy.signal.fftconvolve(x, np.hanning(5)))

    text = cw.jit(filtered).lower(ARRAYS["v"], target="cpu").ir("array")
    assert "c64[" in text and "f64[" not in text and "c128[" not in text


@pytest.mark.parametrize("level", [-9, 3])
@pytest.mark.parametrize("mode", ["same", "valid"])
def test_a_length_from_data(level, mode):
    x = np.float32([1, -2, 4, 3, -1, 5])
    assert_like_numpy(lambda x: scipy.signal.convolve(x[x > level], x[:3], mode), x)
