"""Linear algebra in kernels: with the device's own plans, and with those of a GPU."""

import re

import numpy as np
import pytest
import scipy.linalg
from marks import only
from matrix_cases import agrees, assert_near, function, hard_matrices, positive, random, regular
from scipy.special import logsumexp

import castwise as cw

EIGH = "w, v = la.eigh(p); w, v * w[..., None, :] @ v.conj().mT"
SVD = "u, s, v = la.svd(a[..., 1:], False); s, u * s[..., None, :] @ v"
GTSV = "sl.get_lapack_funcs('gtsv', (a,))(a[0, 1:], a[1] * 9, a[2, 1:], a[3])[:4]"
SOURCES = {
    "solve": "la.solve(a, p), la.slogdet(a)",
    "cholesky": "sl.cho_solve(sl.cho_factor(p), a[..., :2])",
    "qr": "la.qr(a[..., 1:])",
    "eigh": EIGH,
    "svd": SVD,
    "lstsq": "la.lstsq(a[:, 2:], p[0])",
    "bands": "sl.solve_banded((2, 1), a[:4] + 9 * np.eye(4, 1, -1, a.dtype), p[0])",
}
CASES = [
    *((name, shape) for name in list(SOURCES)[:5] for shape in [(50, 3), (9, 6), (101,)]),
    *((name, (9,)) for name in list(SOURCES)[5:]),
]


def as_gpu(device, group):
    """Its work-groups are as large as the device allows, up to `group`."""
    most = min(group, device.target.max_group)
    return device.with_target(cpu=False, vector_bytes=16, max_group=most)


def check(source, device, shape, dtype):
    a, p = (make(*shape, shape[-1], dtype=dtype) for make in (regular, positive))
    agrees(source, device, steps=2000, a=a, p=p)


@pytest.mark.parametrize(("name", "shape"), only([("cholesky", (9, 6))], CASES))
def test_with_the_devices_plans(name, shape, device):
    check(SOURCES[name], device, shape, "f")


@pytest.mark.long
@pytest.mark.parametrize("group", [1, 256])
@pytest.mark.parametrize(("name", "shape"), CASES)
def test_with_a_gpus_plans(name, shape, group, device):
    check(SOURCES[name], as_gpu(device, group), shape, "f")


@pytest.mark.long
@pytest.mark.parametrize(("name", "shape"), CASES)
def test_complex(name, shape, device):
    check(SOURCES[name], device, shape, "F")


@pytest.mark.long
@pytest.mark.parametrize(("name", "shape"), [("solve", (9, 6)), ("lstsq", (9,))])
@pytest.mark.parametrize(("fp64", "error"), [("demote", 1e-4), ("emulate", 1e-12)])
def test_without_double(name, shape, fp64, error, device):
    case, arrays = (
        function(SOURCES[name], "ap"),
        [f(*shape, shape[-1]) for f in (regular, positive)],
    )
    found = cw.jit(case, device=device.with_target(double=False), fp64=fp64)(*arrays)
    assert_near(found, case(*arrays), error / np.finfo(float).eps)


@pytest.mark.long
@pytest.mark.parametrize("n", [2, 12, 65])
@pytest.mark.parametrize(("fp64", "eps"), [("demote", 2**-23), ("emulate", 2**-46)])
@pytest.mark.filterwarnings("error")
def test_hard_spectra_without_double(n, fp64, eps, device):
    a, case = hard_matrices(n, 1e9), function("la.svd(a)", "a")
    u, s, vh = cw.jit(case, device=device.with_target(double=False), fp64=fp64)(a)
    errors = abs(u * s[:, None] @ vh - a).max((1, 2)), abs(s - np.linalg.svdvals(a)).max(1)
    assert (np.max(errors, 0) <= 50 * eps * s[:, 0]).all()
    assert abs(np.stack([u @ u.mT, vh @ vh.mT]) - np.eye(n)).max() < 50 * eps


def test_the_cutoff_follows_a_demoted_float64(device):
    a, case = np.outer([0.1, 0.7], [0.3, 1.1]), function("la.pinv(a), la.matrix_rank(a)", "a")
    assert_near(cw.jit(case, device=device, fp64="demote")(a), case(a), 1e10)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    "source",
    only(
        ["la.cholesky(p)"],
        [
            "la.cholesky(p)",
            "sl.solve_triangular(p, a[:, :70])",
            "sl.cho_solve((p, True), a[:, :2])",
            "sl.lu_factor(a)",
            "la.qr(a[:, :33], 'r')",
        ],
    ),
)
def test_panels(source, device):
    check(source, as_gpu(device, 256), (97,), "f")


@pytest.mark.long
def test_one_side_by_several_panels(device):
    source = "sl.solve_triangular(p, a[0]), sl.solve_triangular(p / 9, a[0], 1, unit_diagonal=True)"
    check(source, as_gpu(device, 256), (300,), "f")


@pytest.mark.long
@pytest.mark.parametrize("n", [40, 600, 9000])
def test_tridiagonal_systems(n, device):
    for each in (device, as_gpu(device, 64)):
        agrees(GTSV, each, steps=10**5, a=random(4, n, dtype="f"))


def test_pivots_and_errors_of_tiny_systems(device):
    a = np.float32([[[0, 0, 5], [2, 0, 0], [0, -4, 0]], [[1e-12, 1, 0], [1, 1, 0], [0, 0, 2]]])
    solve, b = cw.jit(np.linalg.solve, device=device), np.float32([1, 2, 3])
    assert_near(solve(a, b), np.linalg.solve(a, b), 4)
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        solve(a * np.float32([1, 0, 1]), b)


OTHERS = [
    "la.pinv(a), la.matrix_rank(a), la.cond(a), la.det(a), la.inv(a), la.svd(a[1:])",
    "np.polyfit(a[0], a[1], 1, cov=True), la.lstsq(a, p, 0.1), sl.solveh_banded(a[:2], p)",
    "b = np.tile(a[0], 3000); sl.solve_banded((1, 1), np.stack([b, b, b]), b), sl.eigh(a, p)",
]
SINGLES = [(SOURCES[name], shape) for name, shape in CASES]
SINGLES += [(source, (n,)) for source in OTHERS for n in (3, 70)]


@pytest.mark.parametrize("dtype", only(["f"], "fF"))
@pytest.mark.parametrize(("source", "shape"), only([(EIGH, (101,))], SINGLES))
def test_single_precision_needs_no_double(source, shape, dtype):
    a = np.ones((*shape, shape[-1]), dtype)
    program = cw.jit(function(source, "ap")).lower(a, a, target="nvidia").ir("array")
    assert not re.search(r"(?<!weak )(?<!\.)\b(f64|c128)", program)


@pytest.mark.long
@pytest.mark.parametrize("n", [3, 7, 101])
def test_gradient_of_a_likelihood(n, device):
    def loss(p, y):
        return y @ np.linalg.solve(p, y) + np.log(np.diag(np.linalg.cholesky(p))).sum()

    p, y = positive(n, n, dtype="f"), random(n, dtype="f")
    inverse = np.linalg.inv(p)
    expected = np.tril(inverse) - np.diag(inverse.diagonal() / 2) - np.outer(*[inverse @ y] * 2)
    assert_near(cw.jit(cw.grad(loss), device=device)(p, y), expected)


def fit_clusters(points, centres):
    shapes = np.stack([np.eye(2, dtype=points.dtype)] * len(centres))
    for _ in range(12):
        offsets = (points - centres[:, None]).mT
        scores = (offsets * np.linalg.solve(shapes, offsets)).sum(1)
        scores = -(scores + np.linalg.slogdet(shapes).logabsdet[:, None]) / 2
        shares = np.exp(scores - logsumexp(scores, axis=0))
        shares /= shares.sum(1, keepdims=True)
        centres, shapes = shares @ points, offsets * shares[:, None] @ offsets.mT
    return centres, shapes


def regress(x, y):
    kernel = np.exp(-9 * np.subtract.outer(x, x) ** 2)
    factor = np.linalg.cholesky(kernel + np.eye(len(x), dtype=x.dtype))
    return kernel @ scipy.linalg.cho_solve((factor, True), y)


@pytest.mark.long
def test_programs(device):
    points = random(300, 2, dtype="f") + np.float32(np.arange(300)[:, None] % 3 * 4)
    for program, arrays in (
        (fit_clusters, (points, points[:3])),
        (regress, random(2, 150, dtype="f")),
    ):
        assert_near(cw.jit(program, device=device)(*arrays), program(*arrays), 2000)
    assert "array.loop" in cw.jit(fit_clusters).lower(points, points[:3], target="cpu").ir("array")
