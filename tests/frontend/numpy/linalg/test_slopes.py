"""The gradients of linear algebra, against finite differences."""

import numpy as np
import pytest
from finite_differences import numeric_gradient
from marks import alternating, only
from matrix_cases import function, random, regular
from tracing import run

import castwise as cw

SOURCES = [
    "la.solve(a, a[::-1] ** 2)",
    "la.det(a) + la.slogdet(a)[1]",
    "la.cholesky(a + 9 * np.eye(len(a)))",
    "q, r = la.qr(a[:, 1:]); q + r[0]",
    "q, r = la.qr(a[1:]); q[:, :1] * r",
    "la.qr(a[:, 1:], 'complete')[0]",
    "w, v = la.eigh(a); v * w**3 @ v.conj().T",
    "u, s, v = la.svd(a[:, 1:], False); u * np.exp(s) @ v",
    "u, s, v = la.svd(a[1:]); v[-1:].conj().T * v[-1] + s[0]",
    "la.pinv(a[:, :2] @ a[:2, 1:], 1e-8)",
    "la.lstsq(a[:, 1:], a[:, 0] ** 2)[0]",
    "sl.cho_solve((a + 4 * np.eye(len(a)), True), a[0])",
    "sl.lu_factor(a[1:])[0] + sl.lu_factor(a[:, 1:])[0].T",
    "sl.solve_banded((1, 1), a[:3], a[-1]) + sl.solve_banded((2, 0), a[:3], a[0])",
]
LARGER = [(source, form) for source in SOURCES for form in ("5d", "5D")]


def loss_of(source):
    case = function(source, "a")
    return lambda a: np.sum(np.sin(np.real(case(a) * (1 + 0.5j)) + 1))


@pytest.mark.parametrize(("source", "form"), alternating(SOURCES, ["3d", "3D"]) + only([], LARGER))
def test_gradient(source, form):
    a, loss = regular(int(form[0]), int(form[0]), dtype=form[1]), loss_of(source)
    found = run(lambda a: cw.grad(loss)(a), a)
    np.testing.assert_allclose(found, numeric_gradient(loss, [a], 0), rtol=1e-5, atol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("source", SOURCES[:-1])
def test_second_derivative(source):
    a, way, loss, step = regular(5, 5), random(5, 5, seed=1), loss_of(source), 1e-4
    found = run(lambda t: cw.grad(cw.grad(lambda t: loss(a + t * way)))(t), np.zeros(()))
    expected = (loss(a + step * way) - 2 * loss(a) + loss(a - step * way)) / step**2
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_singular_matrix_has_its_cofactors():
    a = regular(3, 3) * [0, 1, 1]
    found = run(cw.grad(lambda a: np.linalg.det(a)), a)
    np.testing.assert_allclose(found, numeric_gradient(np.linalg.det, [a], 0), atol=1e-8)


def test_equal_values_do_not_spoil_a_gradient_that_exists():
    def loss(a):
        values = np.linalg.eigh(a)[0] + np.linalg.eigvalsh(a)
        return (values**2).sum() + np.linalg.svd(a)[1].sum() + np.linalg.pinv(a)[0, 1]

    a = np.eye(3)
    np.testing.assert_allclose(run(cw.grad(loss), a), numeric_gradient(loss, [a], 0), atol=1e-8)


@pytest.mark.parametrize(
    "source",
    [
        "w, v = la.eigh(a); v * np.log(w) @ v.T",
        "u, s, v = la.svd(a); u @ v",
        "u, s, v = la.svd(a[:, :2] * [1, 0], False); u * s @ v",
    ],
)
def test_the_vectors_of_equal_values_have_no_gradient(source):
    assert np.isnan(run(cw.grad(loss_of(source)), np.eye(3))).any()
