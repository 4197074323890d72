"""NumPy's and SciPy's larger functions run on Dask's blocks, or are refused by name."""

import dask.array as da
import numpy as np
import pytest
import scipy.fft
import scipy.sparse
from dask_blocks import by_blocks, evaluated_blocks, random_chunks
from marks import only
from scipy import ndimage

import castwise as cw

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 24)).astype(np.float32)
STACK = RANDOM.normal(size=(12, 10, 10)) + 6 * np.eye(10)
SPARSE = scipy.sparse.random(30, 40, 0.2, format="csr", random_state=0)
KEEP = X[0] > 0


def masked(x):
    x = x.copy()
    x[x < 0] = 0
    x[[0, -1]] = 5
    return x, x[x > 1].mean()


def sorted_in_place(x):
    x = x.copy()
    x.sort(axis=0)
    return x


ANY_CHUNKS = {
    "contraction": lambda x: np.einsum("ij,ik->jk", x, x),
    "scans": lambda x: (np.cumsum(x[::-1], 0), np.maximum.accumulate(x, 1), np.cumsum(x > 0)),
    "histogram": lambda x: np.histogram(x, 7)[0],
    "masks": masked,
    "draws": lambda x: x + np.random.default_rng(1).normal(size=x.shape),
    "joins": lambda x: (np.block([[x, x], [-x, x]]), np.repeat(x, 2, 1), np.stack([x, x], 1)),
    "pads": lambda x: tuple(np.pad(x, (3, 1), mode) for mode in ("edge", "wrap", "mean")),
    "rolls": lambda x: (np.roll(x, (25, -3), (0, 1)), np.fft.fftshift(x)),
    "differences": lambda x: (*np.gradient(x), np.diff(x, 2, 0)),
    "smoothing": lambda x: (ndimage.gaussian_filter(x, 1.0), ndimage.laplace(x, mode="wrap")),
    "ranks": lambda x: (ndimage.median_filter(x, 3), ndimage.maximum_filter(x, 5)),
    "long filters": lambda x: (ndimage.median_filter(x, 9), ndimage.correlate(x, X[:9, :9])),
    "tables": lambda x: np.isin(np.floor(x * 9), np.floor(x[::2] * 5)),
    "sorted host array": lambda x: x + np.sort(X[0] + x.shape[0]),
}
WHOLE_ROWS = {
    "sorts": lambda x: (np.sort(x), np.argsort(x), np.median(x, 1), np.quantile(x, 0.3, 1)),
    "transforms": lambda x: (np.fft.irfft(np.fft.rfft(x)), scipy.fft.dct(x)),
    "sparse": lambda x: (scipy.sparse.csr_array(X[:5].clip(0)) @ x.T).T,
    "solve": lambda x: np.linalg.solve(X[:24] + 9 * np.eye(24, dtype="f4"), x.T).T,
}
ON_STACKS = {
    "solve": lambda a: (np.linalg.solve(a, a[::-1]), np.linalg.det(a)),
    "small": lambda a: (np.linalg.inv(a[:, :3, :3]), np.linalg.eigvalsh(a[:, :3, :3])),
    "factors": lambda a: (np.linalg.cholesky(a @ a.mT), abs(np.linalg.qr(a)[1])),
    "spectra": lambda a: (np.linalg.eigvalsh(a @ a.mT), np.linalg.pinv(a)),
    "two axes": lambda a: np.linalg.inv(a.reshape(6, 2, 10, 10)),
}


@pytest.mark.parametrize("seed", only([0], range(6)))
@pytest.mark.parametrize("name", only(list(ANY_CHUNKS)[:10], ANY_CHUNKS))
def test_any_chunks_will_do(name, seed):
    rng = np.random.default_rng([seed, len(name)])
    with evaluated_blocks():
        by_blocks(ANY_CHUNKS[name], [X], [tuple(random_chunks(rng, n, 4) for n in X.shape)])


@pytest.mark.parametrize("name", WHOLE_ROWS)
def test_each_block_of_rows_is_done_alone(name):
    with evaluated_blocks():
        results = by_blocks(WHOLE_ROWS[name], [X], [((20, 1, 19), -1)])
    assert all(each.chunks[0] == (20, 1, 19) for each in results)


@pytest.mark.parametrize("name", only(["solve"], ON_STACKS))
def test_each_block_of_a_stack_is_done_alone(name):
    with evaluated_blocks():
        results = by_blocks(ON_STACKS[name], [STACK], [(4, -1, -1)])
    assert all(each.numblocks[0] == 3 for each in results)


@pytest.mark.long
@pytest.mark.parametrize("program", [*ANY_CHUNKS.values(), *WHOLE_ROWS.values()])
def test_on_the_device(program, device):
    by_blocks(program, [X], [(15, -1)], device=device)


def test_a_mask_from_the_host_selects_columns():
    with evaluated_blocks():
        (lazy,) = by_blocks(lambda x, keep: x[:, keep], [X, KEEP], [(10, -1), None])
    assert lazy.numblocks == (4, 1)


def test_a_scan_carries_wide_totals(device):
    x = np.repeat(np.float16([100, -100, 0.5]), 1000)  # the sums between overflow float16
    lazy = cw.jit(np.cumsum, device=device)(da.from_array(x, 750))
    assert lazy.numblocks == (4,) and lazy.dtype == np.float16
    assert lazy.compute()[-1] == 500


@pytest.mark.parametrize(
    ("program", "name"),
    [
        (lambda x: np.sort(x.T), "np.sort"),
        (lambda x: np.median(np.cumsum(x, 1), 0), "np.median"),
        (lambda x: np.fft.fft2(x), "np.fft.fft2"),
        (lambda x: scipy.fft.dct(x, axis=0), "scipy.fft.dct"),
        (lambda x: np.linalg.inv(x[:24]), "np.linalg.inv"),
        (lambda x: SPARSE @ x, "a sparse product"),
        (sorted_in_place, "sort or partition"),
    ],
)
def test_what_needs_a_whole_axis_says_what_to_rechunk(program, name):
    line = program.__code__.co_firstlineno + 2 * (program is sorted_in_place)
    words = rf"library.py:{line}: .*, {name} needs all of axis 0 of x.* x.rechunk\(\{{0: -1\}}\)"
    with pytest.raises(ValueError, match=words) as caught:
        cw.jit(program)(da.from_array(X, (10, -1)))
    assert isinstance(caught.value, cw.Error)


def test_a_refusal_names_the_argument_behind_an_intermediate_array():
    x, y = da.ones((100, 10), chunks=(25, 5)), da.ones(100, chunks=25)
    with pytest.raises(ValueError, match=r"lstsq needs all of axis 1 of x.* x.rechunk\(\{1: -1"):
        cw.jit(lambda x, y: np.linalg.lstsq(x, y)[0])(x, y)


@pytest.mark.parametrize("function", [np.unique, np.bincount, np.flatnonzero])
def test_a_length_from_data_is_refused_by_name(function):
    with pytest.raises(cw.Error, match=f"np.{function.__name__} gives a length"):
        cw.jit(lambda k: function(k))(da.arange(9, chunks=3))
