"""Indices, slices and NumPy's functions inside a compiled loop, where extents move."""

import itertools
import math
import re
import runpy

import numpy as np
import pytest
from tracing import assert_like_numpy, digest, run, run_on_device, traced

X = np.array([3.0, -1, 4, 1, -5, 9, 2, 6, 5, 3, 5, 8])
A = np.cos(np.arange(144.0)).reshape(12, 12)
P = np.array([3, 0, -1, 7, 7, 2, -12, 11, 4, 5, 1, 9])
TABLE, WEIGHTS = np.arange(20.0) ** 2, [0.5, 0.25, 2.0]


def stepping(expression):
    """A loop that keeps a number for the shape and the elements of the result at each step."""

    def loop(x, a, p):
        out = np.zeros(len(x))
        for i in range(len(x)):
            result = np.asarray(expression(x, a, p, i))
            flat = result.ravel()
            out[i] = (flat * np.arange(1, flat.size + 1)).sum() + sum(result.shape) + result.ndim
        return out

    return loop


def op_names(function, *arguments):
    return [op.name for op in traced(function, *arguments).module().walk()]


def assert_compiled_like_numpy(function, *arguments):
    assert not traced(function, *arguments).program.unrolled
    assert_like_numpy(function, *arguments, rtol=1e-11)


def cases(text):
    return pytest.mark.parametrize("case", [line.strip() for line in text.strip().splitlines()])


@pytest.fixture
def function_of(tmp_path):
    """A loop is compiled only through functions that have a source file."""

    def load(case):
        path = tmp_path / "case.py"
        path.write_text(f"import numpy as np\ndef case(x, a, p, i):\n    return {case}\n")
        return runpy.run_path(str(path))["case"]

    return load


@cases("""
    x[i - 3]
    x[i - 2 : i + 2]
    x[:-i]
    x[i::-2]
    x[i * i :: i + 1]
    a[:: -i - 1, p[i] :: p[i] + 13][:, ::-1]
    a[i + 1 :, i:]
    a[p[i], p[i] : p[i] + 3]
    a[[i, p[i]], :4]
    x[:i] * x[-i - 1 : -1]
    x[: i // 2] + x[i % 2 : i : 2]
    a[x > i - 3].mean(axis=0) + np.max(x[x > i - 3] * 2) + a[a > i / 12].size
""")
def test_what_an_index_selects(case, function_of):
    assert_compiled_like_numpy(stepping(function_of(case)), X, A, P)


@cases("""
    len(a[p > i]) + len(a[a > i / 12]) + a[p > i].shape[1] + np.count_nonzero(p[p < i] > 1)
    (a[p > i] / np.linalg.norm(a[p > i], axis=1)[:, None]).sum(axis=0)
    (a[p < i] - a[p < i].max(axis=-1, keepdims=True))[:, 2:5].mean(axis=0, keepdims=True)
    np.ptp(a[p < i], axis=0) + np.nanstd(np.log(x[p < i])) + np.nanmean(a[p < i], axis=1).sum()
    x[p > i] @ a[p > i] + np.dot(x[p > i], a[p > i, i]) + np.sum(a[p > i] @ x)
    np.outer(np.where(x[p > i] > 2, p[p > i], 1.5), x).clip(None, 9).sum(axis=0)
""")
def test_work_on_the_rows_that_a_mask_selects(case, function_of):
    assert_compiled_like_numpy(stepping(function_of(case)), X, A, P)


@pytest.mark.long
@cases("""
    x[-i]
    a[:i][a[:i] > 0].sum() + np.std(x[x > i - 7], ddof=1) + p[p < i].min() + x[x > i].all()
    x[(i - 1) % 12] + x[i // 3] + x[i & 5] + x[abs(i - 6)] + x[max(i - 1, 0)] + x[i * 7 % 12]
    x[2 * i : 2 * i + 3]
    x[i : 3 : -1]
    x[max(0, i - 2) : min(12, i + 3)]
    x[p[i] : p[i - 1]]
    x[p[:i]]
    x[i:][p[i:] % (12 - i)]
    a[np.arange(i), np.arange(i)]
    a[None, 1:3, [i, 2, p[i]]]
    a.reshape(3, 4, 12)[1, :, [i, 0]]
    np.where(x[:i] > 0, x[:i], i)
    x[:i].sum() + x[:i].prod() + x[:i].any() + x[:i].all() + np.count_nonzero(x[:i])
    x[:i].max(initial=-7) + x[i:].min() + x[i:].argmax() + np.ptp(x[i:]) + np.nanmax(x[i:])
    x[i:].mean() + x[i:].var() + np.std(a[i:, : i + 1], axis=0).sum()
    np.average(x[i:], weights=a[0, i:] + 2)
    np.linalg.norm(x[:i]) + np.linalg.norm(a[:i, i:], 1) + np.linalg.norm(x[:i], np.inf)
    a[:i, i:] @ x[i:]
    a[i:, :i] @ a[:i, : i + 1]
    np.dot(x[:i], a[:i]) + np.vdot(x[:i], x[:i]) + np.inner(x[i:], x[i:])
    np.outer(x[:i], x[i:])
    np.einsum("ij,jk,k->i", a[:i], a[:, i:], x[i:])
    np.kron(x[:i], x[:2])
    np.trace(a[:i, i:])
    np.flip(a[:i, i:])
    np.rot90(a[:i, i:])
    np.diag(x[:i])
    np.diag(a, i - 4)
    np.triu(a[:i, :5], i - 6)
    np.eye(i, 3, i - 5)
    np.zeros((i, 2)) + np.ones(i)[:, None] + np.full(2, i)
    np.arange(i, 7, 2)
    np.arange(i, 2, -1)
    np.arange(p[i], p[i - 1], 2)
    np.arange(5, p[i], -3)
    np.ones((abs(p[i]), 2))
    np.zeros_like(a[:i, i:]) + a[:i, i:].copy()
    a[:i].reshape(-1, 4)
    a[:, :i].reshape(3, -1)
    a[:i, :i].T.flatten()
    np.concatenate([x[:i], x[i + 1 :], [i]])
    np.append(x[:i], 1.5)
    np.stack([x[:i], x[:i] * 2], -1)
    np.vstack([a[:i], x])
    np.column_stack([x[:i], x[:i]])
    np.delete(x, i)
    np.insert(x, i, 0.5)
    np.split(x, [i])[1]
    np.cumsum(x[:i])
    np.cumprod(a[:i, i:], 1)
    np.diff(x[:i], 2)
    np.trapezoid(x[:i])
    np.roll(x, i - 4)
    np.roll(x[:i], 2)
    np.tile(x[:i], 2)
    np.repeat(x[:3], i)
    np.pad(x[:i], (1, i))
    np.convolve(np.append(x, x[:i]), x[:3], "valid")
    np.searchsorted(np.cumsum(abs(x))[:i], [4.0, 20.0])
    np.isin(x[:i], x[i:])
    np.clip(p.astype(np.int8), -i, 30 * i)
    np.meshgrid(x[:i], x[:2])[1]
    np.broadcast_to(x[:i], (2, i))
    np.array_equal(x[:i], x[:i]) * 2 + np.allclose(x[:i], 3)
    np.size(a[:i]) + np.shape(a[i:])[0] + np.ndim(i) + np.isscalar(i)
    np.cos(i) + np.float32(i) + np.round(i / 7, 2) + np.exp(2j * np.pi * i / 5).real
    pow(i, 2) + divmod(i, 5)[1] + (-1) ** i + 2**i + 0.5**i
""")
def test_numpys_functions_on_extents_that_move(case, function_of):
    assert_compiled_like_numpy(stepping(function_of(case)), X, A, P)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@cases("""
    np.squeeze(a[:i, :2])
    np.pad(x[: i + 1], 2, "reflect")
    np.convolve(x[: i + 1], x[:3])
    np.interp([0.5, 20.0], np.arange(i + 1), x[: i + 1])
    np.histogram(x[:i], 3)[0]
    np.resize(x[:i], 5)
    np.polyval(x[:i], 0.5)
    np.linspace(0, 1, i)
    x[:i].mean()
""")
def test_what_needs_the_extent_is_still_right(case, function_of):
    assert_like_numpy(stepping(function_of(case)), X, A, P, rtol=1e-11)


def test_pythons_own_functions_and_tables():
    def expression(x, a, p, i):
        dx, dy = ((0, 1), (1, 0), (-1, 2))[i % 3]
        tables = TABLE[i] + TABLE[i : i + 2].sum() + WEIGHTS[p[i] % 3] * dx + dy
        built_in = sum(x[:i]) + max(x[i:]) + len(x[:i]) + math.prod(a[:i].shape)
        return tables + built_in + any(x[:i] < 0) + (i in (2, 5))

    assert_compiled_like_numpy(stepping(expression), X, A, P)


def test_writes_through_indices_from_data():
    def pivots(a, p):
        counts = np.zeros(12, np.int32)
        for k in range(len(p)):
            a[[k, p[k]]] = a[[p[k], k]]
            row = a[p[k]]
            row[:k] *= 2
            a[k:, k][a[k:, k] < 0] = k
            counts[p[k]] += 1
        return counts

    assert_compiled_like_numpy(pivots, A, P)
    assert "array.gather" not in op_names(pivots, A, P)


def test_flat_is_read_and_written_by_position():
    def running(a, x):
        for k, value in enumerate(a.T.flat):
            a.T.flat[(k + 1) % a.size] += value * x.flat[k % 12] / 16
        return sum(a.flat)

    assert_compiled_like_numpy(running, A, X)


def totients(phi):
    for p in range(2, len(phi)):
        if phi[p] == p:
            phi[p::p] -= phi[p::p] // p


def halving_strides(x, a):
    step = len(x)
    while step > 1:
        kept = x.copy()
        x[step // 2 :: step] += x[0]
        a[::step] -= 1
        x[::-step] *= kept[1]
        step //= 2


def scatters(a, x, p):
    """Indices repeat: the last value stays, but `ufunc.at` takes them all."""
    for k in range(len(p) - 2):
        near = p[k : k + 3]
        a[np.ix_(near, near)] += np.outer(x[k : k + 3], x[:3])
        a[1::2, near] = a[k, :3]
        np.add.at(x, p[:k], k)
        a[k][p[k:]] -= x[k:12]


@pytest.mark.parametrize("call", [run, run_on_device])
@pytest.mark.parametrize(
    "case",
    [
        (totients, np.arange(100)),
        (halving_strides, np.arange(40, dtype=np.float32), np.zeros((45, 2), np.int32)),
        (scatters, np.resize(P, (20, 20)), np.arange(20), P),
    ],
    ids=lambda case: case[0].__name__,
)
def test_writes_that_skip_elements(case, call):
    assert not traced(*case).program.unrolled
    assert_like_numpy(*case, call=call)


def test_a_scatter_in_a_loop_searches_nothing():
    module = traced(scatters, np.zeros((20, 20)), np.zeros(20), P).module()
    assert not [op for op in module.walk() if op.name == "array.reduce" and op.type.shape]


@pytest.mark.long
@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_every_slice(step):
    def sums(x):
        out = np.zeros((13, 13))
        for i in range(-6, 7):
            for j in range(-6, 7):
                out[i, j] = x[i:j:step].sum()
        return out

    assert_compiled_like_numpy(sums, 2.0 ** np.arange(4))


@pytest.mark.long
def test_every_range():
    def sums(ends):
        out = np.zeros((len(ends), 3), np.int64)
        for k in range(len(ends)):
            start, stop, step = ends[k]
            for i in range(start, stop, step):
                out[k, 0] = out[k, 0] * 3 + i
            for i in range(k % 7, 3, -2):
                out[k, 1] = out[k, 1] * 3 + i
            for i in range(stop):
                out[k, 2] += i + 1
        return out

    ends = itertools.product([-3, 0, 4], [-2, 0, 5], [-2, 1, 3])
    assert_compiled_like_numpy(sums, np.array(list(ends)))


def test_a_proven_index_is_affine_and_unchecked():
    def eliminate(a, b):
        for k in range(len(b)):
            a[k + 1 :, k:] -= np.outer(a[k + 1 :, k], a[k, k:])
            for row in range(k + 1, len(a)):
                b[row] += a[row, k:row] @ b[k:row]

    text = str(traced(eliminate, A, X).module())
    assert not re.findall(r"\bmin\(|\bmax\(|array.check|array.bind\b", text)


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("x[i + 1]", IndexError),
        ("x[p[i] + 1]", IndexError),
        ("x[:i].max()", ValueError),
        ("x[::i]", ValueError),
        ("x[:: abs(p[i])]", ValueError),
        ("1 / (i - 9)", ZeroDivisionError),
        ("p.astype(np.int8) + 13 * i", OverflowError),
    ],
)
def test_a_step_raises_what_python_raises(case, error, function_of):
    with pytest.raises(error):
        run(stepping(function_of(case)), X, A, P)


def test_a_step_that_is_not_reached_raises_nothing():
    def guarded(x, nothing):
        total = 0.0
        for i in range(100):
            if x[i] > 100:
                total += x[50] + nothing[0]
            if x[i] == 8:
                break
            total += x[i]
        return total

    assert_compiled_like_numpy(guarded, X, X[:0])


def test_a_window_from_data_is_returned_as_long_as_it_is():
    def window(x, p):
        return x[p[0] : p[0] + 4] * 2

    assert_like_numpy(window, X, P)
    assert_like_numpy(window, X, P + 6)


def test_a_length_from_data_has_a_limit():
    with pytest.raises(ValueError, match="at most 1,073,741,823"):
        run(lambda p: np.ones(p[0]).sum(), P * 2**30)


def test_a_new_count_or_offset_gives_the_same_program():
    def window_sums(x, offset, count):
        total = 0.0
        for i in range(count):
            total += x[offset + i : offset + i + 3].sum() * (i % 50 == 49)
        return total

    x = np.arange(10_000.0)
    assert digest(window_sums, x, 0, 40) == digest(window_sums, x, 17, 9000)
