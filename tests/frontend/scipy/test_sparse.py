"""Products with SciPy's sparse matrices."""

import copy
import dataclasses
import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from against_numpy import function_of, lines
from marks import only
from tracing import run, traced

import castwise as cw
from castwise.ir.dtypes import NUMPY_DTYPES

RNG = np.random.default_rng(0)
DENSE = RNG.integers(-4, 5, (6, 5)) * (RNG.random((6, 5)) < 0.5) * np.c_[[1, 0, 1, 1, 1, 0]] / 2
X, Y, COLUMNS = RNG.normal(size=5), RNG.normal(size=6), RNG.normal(size=(5, 3))
KINDS = [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.csr_matrix, sp.csc_array, sp.dia_array]


def assert_agrees(fn, *given, call=run):
    ours, theirs = copy.deepcopy(given), copy.deepcopy(given)
    for got, wanted in zip(call(fn, *ours), fn(*theirs), strict=True):
        assert type(got) is type(wanted)
        np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize("kind", only(KINDS[1:3], KINDS), ids=lambda kind: kind.__name__)
def test_a_matrix_as_an_argument_and_captured(kind):
    captured = kind(DENSE)

    def fn(a, x, y, columns):
        products = a @ x, a.dot(columns), a.T @ y, y @ a, columns.T @ a.T, captured @ x, a @ X
        scaled = (2 * a / 3) @ x, (-a * x[0]).transpose() @ y, a.astype(np.float32) @ x
        asked = np.ones(a.shape, a.dtype) * (sp.issparse(a) and isinstance(a, kind))
        return *products, *scaled, asked, a.sum(), a.diagonal(), a.diagonal(-1), a.toarray()

    given = kind(DENSE), X, Y, COLUMNS
    assert_agrees(fn, *given)
    assert not traced(fn, *given).program.volatile


def test_what_a_matrix_and_an_array_do_differently():
    assert_agrees(lambda a, x, y: (a * x, y * a), sp.csr_matrix(DENSE), X, Y)
    assert_agrees(lambda a, x: (a.sum(0) * x, a.sum(axis=-1)), sp.csr_array(DENSE), X)


def test_empty_matrices_and_special_values():
    holes = np.array([np.inf, np.nan, -0.0, 1, -np.inf])
    for dense in DENSE, DENSE * 0, DENSE[:0], DENSE[:1], np.eye(6, 5)[:, ::-1] * (Y > 1)[:, None]:
        with np.errstate(all="ignore"):
            assert_agrees(lambda a, x: (a @ x, a.T @ (a @ X)), sp.csr_array(dense), holes)


def test_a_matrix_that_the_function_makes():
    def fn(values, x):
        rows = sp.csr_array((values, [0, 4, 4], [0, 2, 2, 3]), shape=(3, 5))
        pairs = sp.csr_array((values, ([1, 1, 0], [2, 2, 4])), shape=(2, 5))
        assembled = sp.coo_matrix((values, ([1, 1, 0], [2, 2, 4])), shape=(2, 5)).tocsr()
        on_host = (sp.eye(5) - 0.5 * sp.diags([1.0, 2], [0, 1], shape=(5, 5))).T.tocsr()
        return rows @ x, pairs @ x, assembled @ x, on_host @ x, sp.csr_array(DENSE).dot(x)

    assert_agrees(fn, Y[:3], X)
    assert not traced(fn, Y[:3], X).program.volatile
    assert traced(lambda x: sp.random(5, 5, 0.5) @ x, X).program.volatile


@pytest.mark.long
def test_a_matrix_made_on_the_host_is_scaled_in_a_compiled_loop():
    def fn(x, dt):
        second = sp.diags([1.0, -2, 1], [-1, 0, 1], shape=(5, 5))
        step = sp.eye(5) + dt * second
        for _ in range(30):
            x = step @ x + dt * second @ x - 0.01 * second.T @ x
        return (x,)

    assert_agrees(fn, X, 0.1)
    assert cw.jit(fn).lower(X, 0.1, target="cpu").ir("array").count("array.sparse_product") == 3


def test_another_format_and_the_conjugate_stay_in_the_program():
    def fn(a, x, y):
        return a.T.tocsr() @ y, a.tocoo().conj() @ x, a.transpose(copy=True).toarray(order="C")

    assert_agrees(fn, a := sp.csr_array(DENSE * (1 + 2j)), X, Y)
    assert not traced(fn, a, X, Y).program.volatile


def test_a_quotient_is_float64_only_where_numpys_dtypes_are_asked_for():
    def fn(a, x):
        return (a / 3) @ x

    given = sp.csr_array(DENSE.astype(np.float32)), X.astype(np.float32)
    assert run(fn, *given).dtype == np.float32
    assert run(fn, *given, promotion="numpy").dtype == fn(*given).dtype


SHARING = """
b = a.T; a *= x[0]; x @ b
b = a.T; a.setdiag(7); x @ b
b = 2 * a; a.setdiag(0); b.power(2) @ x
d = a.data; a /= 2; d * x[0]
b = a.tocoo(); c = a.tocsc(); a.data *= 2; b @ x + c @ x
b = copy.deepcopy(a); c = copy.copy(a); a.indices[:] = 0; b @ x + 2 * (c @ x)
b = 2 * a; a.data **= 2; c = 3 * a; (a + b + c) @ x
b = a.copy(); b.data = np.exp(b.data); (a + b) @ x
w = x.copy(); b = sp.csr_array((w, (range(5), range(5))), (5, 5)); w *= 2; b @ x
strided *= 2; strided @ x
"""


@pytest.mark.parametrize("source", lines(SHARING))
def test_a_write_reaches_the_matrices_that_share_their_arrays_and_no_others(source):
    def arguments():
        named = {"a": sp.csr_array(DENSE), "strided": sp.csr_array(DENSE + 0j).real, "x": X}
        return [named[name] for name in inspect.signature(fn).parameters]

    fn, _ = function_of(source, dict.fromkeys(["a", "strided", "x"]))
    fn.__globals__.update(sp=sp, copy=copy)
    ours, theirs = arguments(), arguments()
    np.testing.assert_allclose(run(fn, *ours), fn(*theirs), rtol=1e-12)
    assert abs(ours[0] - theirs[0]).max() == 0


def test_what_has_no_traced_form_is_left_to_scipy_for_each_call():
    def fn(a, x):
        before = a @ x
        a *= 2
        a.setdiag(3)
        return before, a @ x, (a + a)[1:4] @ x, a.power(2).tocsc() @ x

    assert_agrees(fn, sp.csr_array(DENSE), X)
    assert traced(fn, sp.csr_array(DENSE), X).program.volatile


def test_a_write_to_the_values_reaches_the_matrix():
    def fn(a, x):
        a.data *= x[0]
        return a @ x

    a = sp.csr_array(DENSE)
    np.testing.assert_allclose(run(fn, a, X), DENSE * X[0] @ X)
    np.testing.assert_array_equal(a.toarray(), DENSE * X[0])


@pytest.mark.parametrize(
    ("fn", "error", "message"),
    [
        (lambda a, x: a @ x[1:], ValueError, r"shapes \(6, 5\) and \(4,\)"),
        (lambda a, x: a.multiply(x), TypeError, r"scipy\.sparse\.csr_array\.multiply cannot be"),
        (lambda a, x: (a * x[0]).power(2), TypeError, r"csr_array\.power cannot be compiled"),
        (lambda a, x: (a.data, a.setdiag(0)), TypeError, "setdiag cannot be compiled"),
        (lambda a, x: np.copyto(sp.eye(5).data, x), TypeError, "that SciPy has worked on"),
        (lambda a, x: np.copyto((a + a).data, x[0]), TypeError, "that SciPy has worked on"),
        (lambda a, x: sp.csr_array((x > 0, ([0] * 5, [0] * 5)), (1, 1)), TypeError, "bools"),
        (lambda a, x: sp.csr_array((x, [0] * 5, [1, 5]), (1, 5)) @ x, ValueError, "start with 0"),
        (lambda a, x: setattr(a, "data", x), TypeError, "data cannot be replaced"),
        (lambda a, x: sp.coo_array((x, (x > 0, x > 0)), (1, 1)) @ x[:1], ValueError, "outside"),
    ],
)
def test_refusals(fn, error, message):
    with pytest.raises(error, match=message) as caught:
        run(fn, sp.csr_array(DENSE), X)
    assert caught.value.place.file == __file__


def test_gradients():
    a, weights = sp.csr_array(DENSE), RNG.normal(size=(6, 3))

    def fn(values, x):
        return np.sum(sp.csr_array((values, a.indices, a.indptr), shape=a.shape) @ x * weights)

    by_values, by_x = run(cw.grad(fn, (0, 1)), a.data, COLUMNS)
    np.testing.assert_allclose(by_values, (weights @ COLUMNS.T)[a.nonzero()])
    np.testing.assert_allclose(by_x, DENSE.T @ weights)
    np.testing.assert_allclose(run(cw.grad(lambda y: np.sum(y @ a * X)), Y), DENSE @ X)


def skewed(rows, longest, dtype=np.float32, seed=0):
    """Most rows are short or empty, and a few are far longer. Sums are exact in any order."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 5, rows)
    lengths[[1, 2, -1]] = longest, longest // 3, longest // 2
    starts = np.cumsum([0, *lengths])
    values, columns = rng.integers(-3, 4, starts[-1]), rng.integers(0, rows, starts[-1])
    return sp.csr_array((values.astype(dtype), columns, starts), shape=(rows, rows))


PLANS = {
    "own": {},
    "gpu": {"cpu": False, "vector_bytes": 16, "ptx": False, "max_group": 128},
    "minimal": {"cpu": False, "max_group": 1},
}


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("plan", "rows", "longest"),
    only([("own", 600, 3000)], [(p, *n) for p in PLANS for n in [(600, 3000), (40, 5000)]]),
)
def test_rows_of_very_unequal_length(plan, rows, longest, device):
    if PLANS[plan].get("max_group", 1) > device.target.max_group:
        pytest.skip("the device's groups are too small")
    a, x = skewed(rows, longest), np.float32(RNG.integers(-9, 9, (rows, 3)))
    compiled = cw.jit(lambda a, x: (a @ x[:, 0], a @ x), device=device.with_target(**PLANS[plan]))
    for got, wanted in zip(compiled(a, x), compiled.function(a, x)):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.long
def test_a_row_with_blocks_of_blocks(device):
    a, x = skewed(300_000, 400_000), np.ones(300_000, np.float32)
    compiled = cw.jit(lambda a, x: a @ x, device=device.with_target(**PLANS["minimal"]))
    np.testing.assert_array_equal(compiled(a, x), a @ x)


@pytest.mark.long
@pytest.mark.parametrize("fp64", ["auto", "emulate"])
def test_every_dtype_on_a_device(fp64, device_with_double):
    dtypes = [d for d in NUMPY_DTYPES if d != "f2" and (fp64 == "auto" or d.char in "dD")]
    pairs = [(sp.csr_array((abs(DENSE) * 90).astype(d)), np.arange(5).astype(d)) for d in dtypes]
    pairs += [(sp.csr_array(DENSE * (1 + 2j)), X + 1j), (sp.csc_array(DENSE), COLUMNS)]

    def call(fn, *given):
        return cw.jit(fn, device=device_with_double, fp64=fp64)(*given)

    assert_agrees(lambda pairs: [a @ x for a, x in pairs], pairs, call=call)


@dataclasses.dataclass
class Graph:
    links: sp.csr_array


def test_new_values_and_a_new_pattern_need_no_new_trace(device):
    graph, x = Graph(skewed(50, 20)), np.float32(RNG.integers(-9, 9, 50))
    compiled = cw.jit(lambda a, x: a @ (graph.links @ x), device=device)
    for seed in range(2):
        a, graph.links = skewed(50, 30 + seed, seed=seed), skewed(50, 20 + seed, seed=9 + seed)
        for _ in range(2):
            np.testing.assert_array_equal(compiled(a, x), compiled.function(a, x))
            graph.links.data *= 2
    assert compiled.cache_info() == (1, 1)
    empty = sp.csr_array((50, 50), dtype=np.float32)
    np.testing.assert_array_equal(compiled(empty, x), 0)


def conjugate_gradients(a, b):
    x, r = np.zeros_like(b), b.copy()
    p, size = r.copy(), r @ r
    while size > 1e-8:
        q = a @ p
        rate = size / (p @ q)
        x += rate * p
        r -= rate * q
        size, last = r @ r, size
        p = r + size / last * p
    return x


@pytest.mark.long
def test_conjugate_gradients_are_one_loop_for_any_size(device):
    compiled = cw.jit(conjugate_gradients, device=device)
    for n in 300, 411:
        a = sp.diags_array([-1, 3, -1], offsets=[-1, 0, 1], shape=(n, n), dtype=np.float32).tocsr()
        b = RNG.normal(size=n).astype(np.float32)
        np.testing.assert_allclose(a @ compiled(a, b), b, atol=1e-4)
    assert compiled.cache_info().builds == 1


def page_rank(matrix):
    rank = np.full(matrix.shape[0], 1 / matrix.shape[0])
    for _ in range(50):
        rank = 0.15 / len(rank) + 0.85 * (matrix @ rank)
    return rank


@pytest.mark.long
def test_page_rank_is_computed_by_kernels(device):
    rows, columns = RNG.integers(0, 300, 3000), np.arange(3000) // 10
    links = sp.csr_array((np.full(3000, 0.1, np.float32), (rows, columns)), (300, 300))
    compiled = cw.jit(page_rank, device=device)
    np.testing.assert_allclose(compiled(links), page_rank(links), rtol=1e-5)
    lowered = compiled.lower(links, target="nvidia")
    assert lowered.ir("array").count("array.sparse_product") == 1 and "double" not in lowered.source


def test_the_error_bound_tells_right_from_wrong():
    a, x = sp.csr_array(DENSE.astype(np.float32)), COLUMNS.astype(np.float32)
    cw.testing.assert_close(a @ x, lambda x: a @ x, x)
    with pytest.raises(AssertionError):
        cw.testing.assert_close(a @ x * np.float32(1.0001), lambda x: a @ x, x)


def test_a_write_to_the_constants_of_a_matrix_is_refused():
    def fn(x, copy):
        values = np.ones(3)
        matrix = sp.csr_array((values, np.arange(3), np.arange(4)), copy=copy)
        values[:] = x
        return matrix @ x

    x = np.arange(3.0)
    np.testing.assert_array_equal(run(fn, x, True), x)
    with pytest.raises(cw.Error, match="cannot reach the csr_array"):
        run(fn, x, False)
