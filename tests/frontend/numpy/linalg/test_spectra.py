"""Eigenvalues, singular values and least squares. Vectors are tested by what they must satisfy."""

import numpy as np
import pytest
from marks import alternating, only
from matrix_cases import agrees, assert_near, hard_matrices, random, regular
from tracing import run

EIGH = "w, v = la.eigh(a); w, v * w[..., None, :] @ v.conj().mT, v @ v.conj().mT"
SVD = """u, s, v = la.svd(a, {}); k = s.shape[-1]; \
s, u[..., :k] * s[..., None, :] @ v[..., :k, :], u.conj().mT @ u, v @ v.conj().mT"""
SHAPES = [
    (1, 1),
    (2, 2, 2),
    (3, 3),
    (2, 4, 2),
    (3, 4),
    (2, 5, 5),
    (9, 3),
    (5, 8),
    (65, 66),
    (24, 24),
]
EVERY = [(shape, dtype) for shape in SHAPES for dtype in "fdFD"]
QUICK = [((1, 1), "f"), ((2, 2, 2), "D"), ((3, 4), "f"), ((5, 8), "F"), ((65, 66), "f")]


@pytest.mark.parametrize(("shape", "dtype"), only(QUICK, EVERY))
def test_decompositions(shape, dtype):
    a = random(*shape, dtype=dtype)
    agrees(SVD.format(shape[0] % 2), a=a)
    agrees(EIGH, a=a @ a.conj().mT - 1)


@pytest.mark.parametrize(("shape", "dtype"), only([((2, 2, 2), "F")], EVERY))
def test_no_conversion_is_implicit(shape, dtype):
    a = random(*shape, dtype=dtype)
    assert_near(run(np.linalg.pinv, a, promotion="strict"), np.linalg.pinv(a), 2000)


@pytest.mark.parametrize(
    ("n", "dtype"),
    only(
        [(5, "d")],
        [(3, "f"), (5, "d"), (4, "d"), (12, "f"), (41, "d"), (70, "f"), (70, "d")],
    ),
)
def test_ties_low_ranks_and_extreme_scales(n, dtype):
    a = hard_matrices(n).astype(dtype)
    (w, v), (u, s, vh) = run(lambda a: (np.linalg.eigh(a), np.linalg.svd(a)), a)
    for k, each in enumerate(a):
        assert_near((w[k], s[k]), (np.linalg.eigvalsh(each), np.linalg.svdvals(each)), 20)
        steps = 20 * max(2, s[k, 0] / (abs(each).max() or 1))  # the errors follow the norm
        assert_near((v[k] * w[k] @ v[k].T, u[k] * s[k] @ vh[k]), (each, each), steps)
        assert_near([x[k] @ x[k].T for x in (v, u, vh)], [np.eye(n, dtype=dtype)] * 3, 20)


@pytest.mark.parametrize(
    "source",
    [
        "la.eigvalsh(s, 'U'), la.eigvalsh(s), la.svd(s, compute_uv=False, hermitian=True)",
        "la.pinv(s, hermitian=True), la.pinv(a, rtol=None), la.pinv(s, np.array([0.5, 0.01]))",
        "la.pinv(a.T @ a[:, [0, 0, 1]], 1e-10), la.pinv(a[:0]), la.svd(a[:0]), la.eigh(s[:0])",
        "la.matrix_rank(a[:, [0, 0, 1]]), la.matrix_rank(s, 1.5), la.matrix_rank(a, rtol=0.5)",
        "la.cond(a), la.cond(s, -2), la.cond(s, 1), la.cond(s * 0, 'fro'), la.cond(a * 0)",
        "la.norm(a, 2), la.norm(s, -2, (2, 0), True), la.matrix_norm(s, ord='nuc')",
        "la.lstsq(a, b), la.lstsq(a[:, [0, 0, 1]], a, 1e-10), la.lstsq(a.T, b[:3], -1)",
        "la.lstsq(a[:0], b[:0]), la.lstsq(a[:, :0], b), la.lstsq(a[b > -1], b[b > -1])",
        "np.polyfit(b, a, 2, w=b, cov=True), np.polyfit(b, a[:, 0], 1, full=True)",
        "np.polyfit(b[b > -1], a[b > -1, 0], 1, cov='unscaled')",
        "la.eigvalsh(s[0, :2, :2] * np.nan)",
    ],
)
def test_what_rests_on_them(source):
    agrees(source, steps=2000, a=regular(7, 3), b=random(7), s=regular(2, 3, 3))


@pytest.mark.parametrize(
    ("source", "least"),
    alternating(
        [SVD.format(False), SVD.format(True), f"a = a.T; {SVD.format(True)}", "la.pinv(a)"],
        [0, 2, 9],
    ),
)
def test_rows_that_a_mask_selects(source, least):
    a, b = random(8, 3), np.array([1, 3, 1, -1, 1, 3, 1, -1])
    a[5] = a[1]
    agrees(f"a = a[b > {least}]; {source}", a=a, b=b)


def test_a_tall_float32_matrix_keeps_its_small_singular_values():
    a = random(20_000, 2, dtype="f") * np.float32([1, 1e-3])
    agrees("la.pinv(a), la.lstsq(a, a[:, 0] + 1000 * a[:, 1])[::2]", steps=2000, a=a)


def test_least_squares_do_not_mind_the_units_of_columns():
    units = np.float32([1e8, 1])
    a = regular(9, 2, dtype="f") * units
    x, _, rank, _ = run(np.linalg.lstsq, a, a @ (1 / units))
    assert rank == 2
    assert_near(x * units, np.ones(2, "f"), 20)


def test_an_infinite_matrix_has_no_eigenvalues():
    for call in (np.linalg.eigh, lambda a: run(np.linalg.eigh, a)):
        with pytest.raises(np.linalg.LinAlgError):
            call(np.full((3, 3), np.inf))


def test_a_float32_pseudo_inverse_ignores_rounding_noise():
    a = np.outer(np.float32([1, 2, 3, 5, 7]), np.float32([3, 1, 7]))
    assert_near(run(np.linalg.pinv, a), np.linalg.pinv(a))
