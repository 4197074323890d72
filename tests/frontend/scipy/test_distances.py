"""`scipy.spatial.distance` against SciPy."""

import numpy as np
import pytest
from marks import only
from scipy.spatial.distance import cdist, pdist, squareform
from tracing import assert_like_numpy, run

import castwise as cw
from castwise.ir.dtypes import NUMPY_DTYPES

RNG = np.random.default_rng(0)
A, B = (RNG.integers(-2, 4, (count, 3)) * 0.7 + [0, 0, 0.1] for count in (6, 4))
W = np.array([0.5, 0, 2])
WEIGHTED = """
    braycurtis canberra chebyshev cityblock correlation cosine euclidean hamming jaccard minkowski
    sqeuclidean
""".split()  # noqa: SIM905


def assert_near(fn, *given):
    for got, wanted in zip(run(fn, *given), fn(*given), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize("metric", only(WEIGHTED[::3], WEIGHTED))
def test_a_metric(metric):
    def fn(a, b, w):
        return (
            cdist(a, b, metric),
            cdist(a, b, metric, w=w + (metric == "correlation")),
            pdist(a, metric),
        )

    assert_near(fn, A, B, W)
    assert_near(lambda a, b: [cdist(a[:0], b, metric), pdist(a[:1], metric)], A, B)


@pytest.mark.long
def test_metrics_with_parameters():
    def fn(a, b, w):
        found = [cdist(a, b, "minkowski", p=p) for p in (0.5, 1, 3, np.inf)]
        found += [cdist(a, b, "seuclidean"), pdist(a, "se"), cdist(a, b, "SE", V=w + 1)]
        return [*found, cdist(a, b, "mahalanobis", VI=np.diag(w) + 0.1), pdist(a, "mahalanobis")]

    assert_near(fn, A, B, W)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine", "hamming"])
def test_infinities_nan_and_zeros(metric):
    x = np.array([[np.inf, 1], [np.nan, 2], [0, -0.0], [1, 3]])
    with np.errstate(all="ignore"):
        assert_near(lambda x: [cdist(x, x[2:], metric)], x)


def test_dtypes():
    arrays = [np.array([[0, 9], [3, 1]]).astype(d) for d in NUMPY_DTYPES if d.kind != "c"]
    assert_like_numpy(lambda xs: [cdist(x, x) for x in xs], arrays, rtol=1e-15)
    assert run(cdist, A.astype(np.float32), B.astype(np.float32)).dtype == np.float32


def test_squareform_and_out():
    def fn(a, out):
        table = squareform(pdist(a))
        return table, squareform(table), squareform(a[0, :0]), cdist(a, a, out=out)

    assert_like_numpy(fn, A, np.zeros((6, 6)), rtol=1e-15)


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: cdist(a, a.T),
        lambda a: cdist(a[0], a),
        lambda a: cdist(a, a, w=a[0] - 9),
        lambda a: cdist(a, a, w=a[0, :2]),
        lambda a: cdist(a, a, out=a),
        lambda a: squareform(a[:3]),
        lambda a: squareform(a[:2, 0]),
    ],
)
def test_refuses_what_scipy_refuses(fn):
    for call in (fn, lambda a: run(fn, a)):
        with pytest.raises(ValueError):
            call(A.copy())


def test_a_missing_metric_is_named():
    with pytest.raises(cw.Error, match="not for 'yule'"):
        run(lambda a: cdist(a, a, "yule"), A)


def test_a_points_distance_from_itself_spoils_no_gradient():
    x = RNG.normal(size=(5, 2))
    gaps = x[:, None] - x
    wanted = 2 * (gaps / (cdist(x, x) + np.eye(5))[..., None]).sum(1)
    np.testing.assert_allclose(run(cw.grad(lambda x: cdist(x, x).sum()), x), wanted)


@pytest.mark.long
def test_on_a_device(device):
    a, b = RNG.normal(size=(2, 70, 20)).astype(np.float32)
    compiled = cw.jit(lambda a, b: (cdist(a, b), pdist(a, "cosine")), device=device)
    for got, wanted in zip(compiled(a, b), compiled.function(a, b)):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)
    assert "double" not in compiled.lower(a, b, target="nvidia").source
