"""`eig` and `eigvals` of the array namespace."""

import numpy as np
import pytest
from marks import only
from tracing import run, run_on_device

import castwise as cw
from castwise.array_api import linalg

RANDOM = np.random.default_rng(0)
PLAIN, GRADES = RANDOM.normal(size=(4, 4)), 10.0 ** np.arange(0, 12, 3)
STEPS = (-1e-4, 0, 1e-4)
MATRICES = {
    "real": PLAIN,
    "cycle": np.roll(np.eye(4), 1, 0),
    "complex": (PLAIN + 1j * PLAIN.T**2).astype(np.complex64),
    "integers": RANDOM.integers(-9, 9, (2, 2)),
    "zeros": np.zeros((3, 3)),
    "ones": np.ones((3, 3), np.float32),
    "defective": np.eye(4) + np.eye(4, k=1),
    "graded": PLAIN * GRADES / GRADES[:, None],
    "huge": PLAIN * 1e300,
    "tiny": PLAIN * 1e-300,
    "stack": RANDOM.normal(size=(2, 2, 3, 3)).astype(np.float32),
    "one": np.float32([[[2]], [[3]]]),
    "empty": np.zeros((2, 0, 0)),
}


def check(a, values, vectors, eps=0.0):
    expected = np.linalg.eigvals(a)
    assert values.dtype == vectors.dtype == np.result_type(expected, 1j)
    assert (values.shape, vectors.shape) == (a.shape[:-1], a.shape)
    tolerance = 20 * a.shape[-1] * max(np.finfo(values.dtype).eps, eps)
    rest = a @ vectors - vectors * values[..., None, :]
    assert abs(rest).max(initial=0) <= tolerance * abs(a).max(initial=0)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-2), 1, tolerance)
    scale = abs(expected).max(initial=0)
    np.testing.assert_allclose(np.sort(values), np.sort_complex(expected), 0, tolerance * scale)


@pytest.mark.parametrize("name", only(["real", "complex", "one", "empty"], MATRICES))
def test_the_pairs_are_numpys(name):
    check(MATRICES[name], *run(linalg.eig, MATRICES[name]))


@pytest.mark.long
@pytest.mark.parametrize("shape", [(60, 60), (200, 5, 5)])
def test_on_a_device(shape, device):
    a = RANDOM.normal(size=shape).astype(np.float32)
    values, vectors = run_on_device(linalg.eig, a)
    check(a, values, vectors)
    assert np.mean(np.sort(values) == np.sort(values.conj())) > 0.99


@pytest.mark.long
def test_small_matrices_of_signs_converge(device):
    a = RANDOM.integers(-1, 2, (1000, 4, 4)).astype(np.float32)
    values, vectors = run_on_device(linalg.eig, a)
    assert abs(a @ vectors - vectors * values[:, None]).max() < 1e-4


def test_nan_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="infs or NaNs"):
        run(linalg.eigvals, np.float32([[1, np.nan], [0, 1]]))


@pytest.mark.long
def test_two_derivatives_follow_the_differences():
    def loss(a, eig=linalg.eig):
        values, vectors = eig(a)
        return np.sum(abs(values + 1) ** 3) + np.sum(abs(vectors) ** 4)

    def along(t):
        return loss(PLAIN[:3, :3] + t * PLAIN[1:, 1:])

    low, middle, high = (loss(PLAIN[:3, :3] + t * PLAIN[1:, 1:], np.linalg.eig) for t in STEPS)
    first, second = run(lambda t: (cw.grad(along)(t), cw.grad(cw.grad(along))(t)), np.array(0.0))
    np.testing.assert_allclose(first, (high - low) / 2e-4, 1e-5)
    np.testing.assert_allclose(second, (high - 2 * middle + low) / 1e-8, 1e-4)
