"""`numpy.fft` against NumPy: parameters, dtypes, errors, gradients, and whole programs."""

import numpy as np
import pytest
from against_numpy import ARRAYS, Comparisons, agrees, assert_same
from all_dtypes import BY_NAME
from finite_differences import inner, numeric_gradient
from marks import only
from tracing import digest, run

import castwise as cw

RANDOM = np.random.default_rng(0)
NAMES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")

AGREED = """
np.fft.fft(z), np.fft.ifft(z, axis=0), np.fft.fft(a, 3), np.fft.ifft(d, 8, 0, "ortho")
np.fft.rfft(a), np.fft.rfft(d, 8, norm="forward"), np.fft.rfft(t, 3, 1), np.fft.rfft(v, 1)
np.fft.irfft(z), np.fft.irfft(z, 7), np.fft.irfft(z, 12, 0, "forward"), np.fft.irfft(a, 1)
np.fft.hfft(z), np.fft.hfft(z, 5, 0, "ortho"), np.fft.ihfft(a), np.fft.ihfft(d, 6, 0, "forward")
np.fft.fft2(t), np.fft.ifft2(z, (3, 7)), np.fft.fftn(t, (3, -1), (2, 0)), np.fft.ifftn(t)
np.fft.rfft2(t), np.fft.irfft2(z), np.fft.rfftn(t, axes=(2, 0)), np.fft.irfftn(t, (3, 3), (2, 1))
np.fft.irfftn(z, (-1, -1), (0, 1), "ortho"), np.fft.fftn(a, axes=(1, 1)), np.fft.fftn(a, axes=())
np.fft.rfftn(t, axes=(2, 2)), np.fft.irfftn(z, axes=(1, 1))
np.fft.fft(empty), np.fft.rfft(empty), np.fft.irfft(empty), np.fft.fft(empty, 4, 0)
np.fft.fft(a, out=z), np.fft.irfft(z, 5, out=h), np.fft.fft2(b, out=z)
np.fft.hfft(z, 5, out=a), np.fft.ifft2(b, out=z), np.fft.irfft2(z, (4, 5), out=h)
np.fft.rfft(a, out=z[:, :3]), np.fft.ihfft(b, axis=0, out=z[1:])
np.fft.fft(f).flags.f_contiguous, np.fft.irfft(z.T).ravel("K"), np.fft.fft([one, v[1], 2.5])
np.fft.fftfreq(len(v)) * v, np.fft.rfftfreq(len(v), 0.1), np.fft.fftfreq(6, rate), np.fft.fftfreq(1)
np.fft.fftfreq(len(v), v[1] - v[0]), np.fft.rfftfreq(two + 4, d[0, 0]), np.fft.fftfreq(two)
np.fft.fft(v, two + 3), np.fft.irfft(np.fft.rfft(v), len(v)), np.fft.fft(v, 2 * len(v) - 1)
np.fft.fftshift(np.fft.fft2(a)), np.fft.ifft(np.fft.ifftshift(z, 1))
"""
REFUSED = """
np.fft.fft(v, 0)
np.fft.fft(v, -2)
np.fft.fft(v, 2.5)
np.fft.fft(one)
np.fft.fft(a, axis=2)
np.fft.fft(v, norm="unit")
np.fft.fft(empty, axis=0)
np.fft.irfft(z[:, :1])
np.fft.rfft(z)
np.fft.fft2(v)
np.fft.fftn(a, (2, 2), (0,))
np.fft.fft(a, out=z[:, :3])
np.fft.fft(a, out=d)
np.fft.fftfreq(rate) + v
np.fft.rfftfreq(4, device="gpu") + v
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED


def noise(*shape, dtype=np.float64):
    parts = RANDOM.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


@pytest.mark.parametrize("dtype", BY_NAME)
def test_each_dtype_gives_numpys(dtype):
    x = RANDOM.integers(0, 4, (2, 8)).astype(BY_NAME[dtype])
    names = [n for n in NAMES if not (dtype[0] == "c" and n in ("rfft", "ihfft"))]
    if dtype in ("bf16", "c32"):  # NumPy itself cannot scale them
        assert_same(run(np.fft.fft, x), np.fft.fft(x.astype(np.complex64)))
    else:
        agrees(f"[{', '.join(f'np.fft.{name}(x, 8)' for name in names)}]", {"x": x})


def test_lengths_without_axes_are_deprecated_as_in_numpy():
    with pytest.warns(DeprecationWarning, match="without axes"):
        result = run(lambda t: np.fft.fftn(t, (3, 4)), ARRAYS["t"])
    assert_same(result, np.fft.fftn(ARRAYS["t"], (3, 4), (1, 2)))


def test_another_batch_shares_the_kernels():
    assert digest(np.fft.rfft, noise(5, 12)) == digest(np.fft.rfft, noise(9, 12))


@pytest.mark.parametrize("target", only(["nvidia"], ["nvidia", "cpu", "minimal"]))
def test_single_precision_has_no_double(target):
    def both(x, samples):
        return np.fft.irfft(np.fft.rfft(x), norm="ortho"), np.fft.fft(samples)

    lowered = cw.jit(both).lower(noise(3, 8, dtype="f4"), np.ones(37, np.int16), target=target)
    assert "double" not in lowered.source


def test_wide_integers_keep_their_digits_beside_float32():
    stamps = 10**9 + np.arange(8) ** 2
    result = run(lambda t, x: np.fft.rfft(t)[1:] * x, stamps, np.ones(4, np.float32))
    assert_same(result, np.fft.rfft(stamps)[1:].astype(np.complex64))


@pytest.mark.parametrize("n", [4, 5])
@pytest.mark.parametrize("name", NAMES)
def test_gradients(name, n):
    x = noise(4, 2, dtype="f8" if name in ("rfft", "ihfft") else "c16")

    def transform(x):
        return getattr(np.fft, name)(x, n, 0, "ortho" if n == 4 else None)

    weights = noise(*transform(x).shape, dtype="c16")

    def loss(x):
        return inner(weights, transform(x)) ** 2

    np.testing.assert_allclose(run(cw.grad(loss), x), numeric_gradient(loss, [x], 0), atol=1e-6)


def test_a_half_spectrum_need_not_be_hermitian(device):
    def inverses(z):
        return [np.fft.irfft(z, n) for n in (None, 5)]

    z = noise(2, 6, dtype="c8")
    assert_same(cw.jit(inverses, device=device)(z), inverses(z))


def test_the_error_bound_holds_and_is_tight(device):
    def smoothed(x):
        return np.fft.irfft(np.fft.rfft(x) * 0.5)

    x, compiled = noise(3, 12, dtype="f4"), cw.jit(smoothed, device=device)
    cw.testing.assert_close(compiled(x), compiled, x)
    cw.testing.assert_close(smoothed(x), compiled, x)
    with pytest.raises(AssertionError):
        cw.testing.assert_close(smoothed(x) + np.float32(1e-3), compiled, x)


def test_a_device_array_is_transformed_on_the_device(device):
    z = noise(3, 12, dtype="c8")
    result = np.fft.fft(cw.asarray(z, device=device))
    assert isinstance(result, cw.Array)
    assert_same(result, np.fft.fft(z))


def prefixes(x):
    total = np.zeros(2, x.dtype)
    for k in range(2, len(x)):
        total += np.fft.irfft(np.fft.rfft(x[:k], norm="ortho") ** 2, k)[:2]
    return total


@pytest.mark.long
def test_a_length_that_moves(device):
    x = noise(40, dtype="f4")
    assert_same(cw.jit(prefixes, device=device)(x), prefixes(x), steps=64)


@pytest.mark.long
def test_a_length_that_the_data_decides(device):
    def spectra(x):
        return np.fft.rfft(x[x > 0]), np.fft.ifft(x[x > 0], 16)

    compiled = cw.jit(spectra, device=device)
    for x in noise(3, 50, dtype="f4"):
        assert_same(compiled(x), spectra(x))
    with pytest.raises(ValueError, match="at least 1 data point"):
        compiled(-np.ones(50, np.float32))


def advected(spectrum, steps):
    n = len(spectrum)
    rows, columns = np.fft.fftfreq(n, 1 / n)[:, None], np.fft.rfftfreq(n, 1 / n)
    squares = rows**2 + columns**2
    for _ in range(steps):
        stream = spectrum / np.where(squares == 0, 1, squares)
        flux = np.fft.irfft2(1j * columns * stream) * np.fft.irfft2(1j * rows * spectrum)
        spectrum = spectrum - 0.01 * np.fft.rfft2(flux) * (squares < (n / 3) ** 2)
    return spectrum


def test_a_spectral_solver_stays_a_loop_whose_transforms_share_kernels():
    spectrum = np.fft.rfft2(noise(12, 12))
    assert_same(run(advected, spectrum, 20), advected(spectrum, 20))
    text = cw.jit(advected).lower(spectrum, 20, target="nvidia").ir("ocl")
    launches = [
        line for line in text.splitlines() if "ocl.launch" in line and "strategy fft" in line
    ]
    assert len(launches) == 6 and len({line.split()[1] for line in launches}) == 4


@pytest.mark.long
def test_a_spectral_solver_and_its_gradient_on_a_device(device_with_double):
    def energy(field):
        return np.sum(np.fft.irfft2(advected(np.fft.rfft2(field), 20)) ** 3)

    field = noise(6, 6)
    value, slope = cw.jit(cw.value_and_grad(energy), device=device_with_double)(field)
    np.testing.assert_allclose(value, energy(field))
    np.testing.assert_allclose(slope, numeric_gradient(energy, [field], 0), atol=1e-6)
