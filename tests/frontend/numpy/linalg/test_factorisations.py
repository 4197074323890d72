"""Solving, determinants, Cholesky and QR: unrolled, in loops, and by blocks."""

import pickle

import numpy as np
import pytest
from all_dtypes import BY_NAME
from marks import alternating, only
from matrix_cases import agrees, assert_near, function, positive, random, regular
from tracing import digest, run

import castwise as cw

EVERY = [(shape, dtype) for shape in [(1,), (2, 3), (2, 1, 4), (2, 6), (101,)] for dtype in "fdFD"]
QUICK_DTYPES = [np.dtype(each) for each in "?bQefD"]
FORMS = only([((1,), "f"), ((2, 3), "F"), ((2, 6), "D"), ((101,), "d")], EVERY)


@pytest.mark.parametrize(("shape", "dtype"), FORMS)
def test_square_matrices(shape, dtype):
    a, p = (make(*shape, shape[-1], dtype=dtype) for make in (regular, positive))
    source = "la.solve(a, b), la.inv(a), la.slogdet(a), la.det(a / 2), la.cholesky(p)"
    agrees(source, promotion="strict", a=a, p=p, b=random(shape[-1], 5, dtype=dtype))


@pytest.mark.parametrize(("shape", "dtype"), FORMS)
def test_qr_has_lapacks_signs(shape, dtype):
    source = "la.qr(a[..., 1:], 'complete'), la.qr(a[..., 1:, :], 'raw'), la.qr(a)"
    agrees(source, promotion="strict", steps=2000, a=regular(*shape, shape[-1], dtype=dtype))


@pytest.mark.long
def test_panels_within_panels():
    agrees("la.solve(a, b)", steps=10**4, a=regular(1001, 1001), b=random(1001))


SPELLINGS = [
    "la.solve(a, v), la.solve(a[0], a), la.solve(a[:, None], a[:, :, :2])",
    "la.solve(a[:0], v), la.solve(a, a[..., :0]), la.inv(a[:, :0, :0]), la.det(a[:, :0, :0])",
    "la.slogdet(a[0, :0, :0]), la.cholesky(a[:0]), la.qr(a[:, :0], 'complete'), la.det(a[0])",
    "p = a + np.diag(v * v + 40); la.cholesky(p), la.cholesky(p, upper=True)",
    "la.qr(np.triu(a)), la.qr(a * 0, 'r'), la.qr(a * 1e200, 'r'), la.qr(a * 1e-200).R",
    "la.matrix_power(a, -3), la.tensorinv(a[0, :, :, None], 1), la.tensorsolve(a[0], v, [0])",
    "z = a * (np.arange(len(v)) > 0); la.det(z), np.signbit(la.det(z)), la.slogdet(z)",
    "la.solve(a * np.nan, v), la.det(a * np.nan), la.solve(a, v * np.inf).shape[0] + v",
]


@pytest.mark.parametrize(("source", "n"), alternating(SPELLINGS, [3, 5]))
def test_spellings_and_edges(source, n):
    agrees(source, a=regular(2, n, n), v=random(n))


def test_a_determinant_survives_a_product_that_overflows_on_the_way():
    agrees("la.det(a)", steps=10**4, a=np.diag([1e200, 1e200, -1e-200, 1e-200, 3]))


@pytest.mark.parametrize("dtype", only(QUICK_DTYPES, BY_NAME.values()), ids=str)
def test_dtypes(dtype):
    a = np.array([[1, 0], [1, 1]]).astype(dtype)
    if dtype == np.float16:
        with pytest.raises(TypeError, match="float16"):
            run(np.linalg.inv, a)
    elif a.dtype.name == "complex32":
        assert_near(run(np.linalg.inv, a), np.complex64([[1, 0], [-1, 1]]))
    else:
        source = "la.solve(a, b), la.slogdet(a), la.qr(a), la.svdvals(a), la.eigvalsh(a)"
        agrees(source, a=a, b=np.float32([1, 2]))


def test_stable_promotion_keeps_the_digits_of_integers():
    a = np.eye(5, dtype=np.int64)
    a[:2, :2] = [[2**25 + 1, 2**25], [2**25, 2**25]]
    assert_near(run(lambda a, x: np.linalg.det(a) * x, a, np.float32(1)), np.float32(2**25))


@pytest.mark.parametrize("n", [2, 5])
@pytest.mark.parametrize(
    "source",
    [
        *("la.inv(a)", "la.solve(a, a)", "la.cholesky(a)", "la.matrix_power(a, -1)"),
        *("la.det(a[:, 1:])", "la.qr(a[0, 0])", "la.svd(a * np.nan)", "la.lstsq(a, a)"),
    ],
)
def test_errors_are_numpys_and_name_the_line(source, n):
    case, a = function(source, "a"), np.stack([np.eye(n), np.ones((n, n))])
    with pytest.raises(np.linalg.LinAlgError):
        case(a)
    with pytest.raises(np.linalg.LinAlgError, match=r"<matrices .*>:1") as raised:
        run(case, a)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), cw.Error)


def test_a_call_on_constants_gives_a_constant():
    assert run(lambda x: x * round(float(np.linalg.det(2 * np.eye(6)))), np.ones(1)) == 64


def test_one_program_serves_many_orders():
    case = function("la.solve(a, la.cholesky(a)), la.qr(a)", "a")
    assert digest(case, np.eye(201)) == digest(case, np.eye(777))


def test_the_order_may_follow_a_loop():
    def leading_solutions(a, b):
        total = np.zeros_like(b)
        for k in range(len(b)):
            total[:k] += np.linalg.solve(a[:k, :k], b[:k]) + np.linalg.cholesky(a[:k, :k]).sum(1)
        return total

    a, b = positive(12, 12), random(12)
    assert_near(run(leading_solutions, a, b), leading_solutions(a, b))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_determinant_is_in_range_although_two_pivots_are_not(scale):
    found = run(np.linalg.det, np.diag([scale, scale, 1 / scale]))
    np.testing.assert_allclose(found, scale, rtol=1e-12)
