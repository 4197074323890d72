"""`scipy.linalg`, against SciPy."""

import numpy as np
import pytest
import scipy.linalg
from marks import alternating, only
from matrix_cases import agrees, assert_near, function, positive, random, regular
from tracing import run

import castwise as cw
from castwise.frontend.numpy.linalg import tridiagonal

SOURCES = [
    "[sl.solve_triangular(t, b, k, lower=k == 1, unit_diagonal=k == 'C') for k in (0, 1, 'C')]",
    "sl.cholesky(p), sl.cholesky(p, True), np.triu(sl.cho_factor(p)[0])",
    "sl.cho_solve(sl.cho_factor(p, lower=True), b), sl.cho_solve((t, True), b[:, 0])",
    "sl.solve(a, b), sl.solve(p, b, assume_a='pos'), sl.solve(t, b, True, assume_a='sym')",
    "sl.inv(a), sl.det(a).astype(a.dtype), sl.solve(t, b[:, 0], assume_a='upper triangular')",
    "sl.lu_factor(a), sl.lu_factor(b), [sl.lu_solve(sl.lu_factor(a), b, k) for k in (0, 2)]",
    "sl.eigvalsh(t, lower=False), abs(sl.eigh(t, p, subset_by_index=[1, 2])[1])",
    "sl.eigh(t, p, type=2, eigvals_only=True), abs(sl.eigh(t, p, type=3)[1])",
    "[sl.solve_banded((k, 2 - k), t[:3], b) for k in range(3)], sl.solve_banded((0, 0), a[:1], b)",
    "h = a[:3] + 9 * np.eye(3, 1, dtype=a.dtype); sl.solveh_banded(h, b, lower=True)",
    "sl.solveh_banded(a[:3] + 9 * np.eye(3, 1, -2, dtype=a.dtype), b[:, 0])",
    "sl.get_lapack_funcs('gtsv', (a,))(a[0, 1:], a[1], a[2, 1:], b)[:4]",
    "sl.solve_triangular(np.stack([t, t.T]), b), sl.solve(a[:0, :0], b[:0]), sl.det(a[:0, :0])",
]


@pytest.mark.parametrize(("source", "form"), alternating(SOURCES, ["6d", "3F", "6D", "4f"]))
def test_agrees_with_scipy(source, form):
    n, dtype = int(form[0]), form[1]
    a, p, b = regular(n, n, dtype=dtype), positive(n, n, dtype=dtype), random(n, 2, dtype=dtype)
    agrees(source, steps=2000, a=a, p=p, b=b, t=a + 4 * np.eye(n, dtype=dtype))


@pytest.mark.parametrize("dtype", "?beiQ")
def test_dtypes(dtype):
    source = "sl.solve_triangular(a, a), sl.solve(a, a), sl.inv(a), sl.det(a)"
    agrees(f"{source}, np.triu(sl.cho_factor(a)[0])", a=np.tri(3, dtype=dtype))


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("sl.solve_triangular(a * 0, a)", np.linalg.LinAlgError),
        ("sl.cho_factor(a)", np.linalg.LinAlgError),
        ("sl.solve_banded((1, 1), a * 0, a[0])", np.linalg.LinAlgError),
        ("sl.solve_banded((2, 0), a * 0, a[0])", np.linalg.LinAlgError),
        ("sl.solveh_banded(a, a[0])", np.linalg.LinAlgError),
        ("sl.cho_solve((a, True), a[0] * np.inf)", ValueError),
        ("sl.solve_banded((1, 2), a, a[0])", ValueError),
        ("sl.solve(a[1:], a[0])", ValueError),
        ("sl.lapack.dgtsv(a[0], a[1], a[2], a)", ValueError),
        ("v = a[0, a[0].cumsum() < 2]; sl.lapack.dgtsv(v[1:], v, v[1:], v)", ValueError),
    ],
)
def test_errors(source, error):
    for call in (lambda case, a: case(a), run):
        with pytest.raises(error):
            call(function(source, "a"), np.ones((3, 3)))


def gtsv(*arrays):
    return scipy.linalg.lapack.dgtsv(*arrays)


@pytest.mark.parametrize("main", [[1, 1, 1, 3], [0, 0, 0, 0], [1, 2, 3, 0], [1, 2, np.nan, 1]])
def test_gtsv_leaves_what_lapack_leaves(main):
    arrays = [np.array(x, float) for x in ([1, 0, 0], main, [1, 2, 3], [1, 2, 3, 4])]
    first = 3 if np.isnan(main).any() else 0
    assert_near(run(gtsv, *arrays)[first:], gtsv(*arrays)[first:])


@pytest.mark.parametrize(
    "call",
    [
        "sl.solve_banded((1, 1), a, x, overwrite_b=True)",
        "sl.solve_triangular(a, x, overwrite_b=True)",
        "sl.cho_solve((a, True), x, overwrite_b=True)",
        "sl.solve(a, x, overwrite_b=True)",
    ],
)
def test_a_right_side_is_overwritten_only_if_lapack_can_take_it(call):
    a = regular(3, 3)
    for side in ("a[0].copy()", "a.copy()"):
        agrees(f"x = {side}; {call}, x", a=a)


def test_one_equation_or_none_in_three_bands():
    agrees("sl.solve_banded((1, 1), a, a[0])", a=random(3, 1))
    for mask in ([0, 0], [1, 1]):
        source = "sl.solve_banded((1, 1), a[:, k], a[0, k])"
        agrees(source, a=random(3, 2), k=np.array(mask, bool))


def test_gtsv_overwrites_if_asked():
    arrays = [random(4), random(5), random(4, seed=1), random(5, seed=1)]
    expected = gtsv(*arrays)[3]
    run(lambda *x: scipy.linalg.lapack.dgtsv(*x, overwrite_b=True)[4], *arrays)
    assert_near(arrays[3], expected)


def long_system(kind, n):
    below, main, above, b = (random(n, seed=k) for k in range(4))
    if kind == "columns":
        below[::37], above[36::37] = 0, 0
        main[::3] = 0
        main[36::37] = 5
    elif kind == "no diagonal":
        below, main, above = np.ones(n), np.zeros(n), np.ones(n)
    elif kind == "poisson":
        below, main, above = np.ones(n), np.full(n, -2.0), np.ones(n)
    return below[1:], main, above[:-1], b


KINDS = ["columns", "no diagonal", "poisson", "random"]


@pytest.mark.parametrize(
    ("kind", "halvings"),
    only([("poisson", 11)], [("poisson", 11), *((kind, 8) for kind in KINDS)]),
)
def test_a_long_system_is_solved_in_parallel(kind, halvings, monkeypatch):
    verdicts, either = [], tridiagonal.regions.either
    monkeypatch.setattr(tridiagonal, "_HALVINGS", halvings)
    monkeypatch.setattr(
        tridiagonal.regions, "either", lambda *a: verdicts.append(a[0]) or either(*a)
    )
    below, main, above, b = arrays = long_system(kind, 1100)
    x, info, sound = run(lambda *x: (*gtsv(*x)[3:], verdicts[-1]), *arrays)
    residual = main * x - b + np.r_[0, below * x[:-1]] + np.r_[above * x[1:], 0]
    assert sound and info == 0 and abs(residual).max() < 1e-14 * abs(x).max()


@pytest.mark.parametrize("kind", only(["poisson"], KINDS))
@pytest.mark.parametrize(("n", "factor"), only([(300, 1)], [(300, 1), (2050, 1 + 1j)]))
def test_a_gpu_takes_a_short_system_in_order_unless_it_is_dominant(kind, n, factor, device):
    gpu = device.with_target(cpu=False, vector_bytes=16, ptx=False, max_group=64)
    below, main, above, b = long_system(kind, n)
    bands = np.stack([np.r_[0, above], main * factor, np.r_[below, 0]])
    bands = bands.astype(np.result_type(np.float32, factor))
    x = cw.jit(lambda a, b: scipy.linalg.solve_banded((1, 1), a, b), device=gpu)(
        bands, b.astype("f")
    )
    residual = bands[1] * x - b + np.r_[0, below * x[:-1]] + np.r_[above * x[1:], 0]
    assert abs(residual).max() < 1e-5 * abs(x).max()


def wet_columns(below, main, above, b, wet):
    x = np.zeros_like(b)
    x[wet] = scipy.linalg.lapack.sgtsv(below[wet][1:], main[wet], above[wet][:-1], b[wet])[3]
    return x


@pytest.mark.long
def test_a_system_that_a_mask_selects_is_solved_in_parallel(device):
    below, main, above, b = random(4, 500, 20, dtype="f")
    gpu = device.with_target(cpu=False, vector_bytes=16, max_group=64)
    solve = cw.jit(wet_columns, device=gpu)
    for least in (-1, 3):
        arrays = (below, main + 9, above, b, b > least)
        assert_near(solve(*arrays), wet_columns(*arrays))
    assert "array.branch" in solve.lower(*arrays).ir("array")


@pytest.mark.long
def test_a_long_singular_system_names_lapacks_pivot():
    arrays = long_system("poisson", 9001)
    arrays[1][[0, -1]] = -1
    assert run(lambda *x: gtsv(*x)[4], *arrays) == gtsv(*arrays)[4] == 9001
