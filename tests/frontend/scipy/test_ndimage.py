"""`scipy.ndimage` against SciPy. An integer result must be SciPy's exactly."""

import copy

import numpy as np
import pytest
from against_numpy import assert_same, function_of, lines
from marks import only
from scipy import ndimage as ndi
from tracing import assert_like_numpy, digest, run, traced

import castwise as cw
from castwise.ir.dtypes import NUMPY_DTYPES

MODES = "reflect constant nearest mirror wrap grid-constant grid-mirror grid-wrap".split()  # noqa: SIM905
RNG = np.random.default_rng(0)
LEVELS = np.kron(RNG.integers(0, 256, (3, 3)), np.ones((4, 5))).astype(np.uint8)
HOLES = RNG.normal(size=(7, 9))
HOLES[[1, 3, 5], [1, 7, 4]] = np.nan, np.inf, -np.inf
ARRAYS = {
    "f": RNG.normal(size=(7, 9)).astype(np.float32),
    "d": RNG.normal(size=(7, 9)),
    "t": RNG.normal(size=(3, 5, 4)),
    "z": RNG.normal(size=(5, 6)) + 1j * RNG.normal(size=(5, 6)),
    "v": RNG.normal(size=150).round(1),
    "u": LEVELS,
    "s": RNG.integers(-999, 999, (7, 9), np.int16),
    "b": RNG.random((7, 9)) < 0.5,
    "holes": HOLES,
    "empty": np.ones((0, 4)),
    "k": RNG.normal(size=(3, 4)),
    "cross": np.array([[0, 1, 0], [1, -4, 1], [0, 2, 0]]),
    "bell": np.array([0.1, 0.2, 0.4, 0.2, 0.1]),
    "big": RNG.random((8, 9)).round(1) / 30,
    "at": RNG.uniform(-25, 30, (2, 80)),
    "halves": np.mgrid[-16:22:0.5, -20:25:7.5],
    "two": 2,
    "half": 0.5,
}


def case(source):
    function, given = function_of(source, ARRAYS)
    function.__globals__.update(ndi=ndi, **{name.upper(): x for name, x in ARRAYS.items()})
    return function, given


def agrees(source, call=run):
    function, given = case(source)
    originals = copy.deepcopy(given)
    with np.errstate(all="ignore"):
        assert_same(call(function, *given), function(*originals))
    assert_same(given, originals)


AGREED = """
ndi.correlate(d, k), ndi.convolve(d, k, origin=(1, -2)), ndi.convolve(f, K, origin=-1)
ndi.convolve(u, cross), ndi.correlate(s, CROSS, mode="constant", cval=0.5), ndi.convolve(b, CROSS)
ndi.convolve(u, np.ones((3, 3)) / 9), ndi.correlate(u, k), ndi.convolve(u, CROSS, float)
ndi.correlate(holes, cross), ndi.correlate(holes, CROSS), ndi.correlate1d(holes, [1, 0, 1])
ndi.correlate(d, big), ndi.correlate(holes, BIG), ndi.correlate(d, BIG + 1), ndi.correlate(u, BIG)
ndi.correlate(t, k, axes=(2, 0), origin=(1, 0)), ndi.convolve(t, bell, axes=1)
ndi.correlate(z, k), ndi.correlate(z, z[:2, :3]), ndi.convolve(d, z[:2, :2]), ndi.sobel(z)
ndi.correlate1d(u, bell, 0), ndi.convolve1d(u, BELL), ndi.convolve1d(s, k[0], origin=1)
ndi.correlate1d(v, v[:60]), ndi.correlate1d(d, [two, half]), ndi.convolve1d(z, z[0], 0)
ndi.gaussian_filter(u, 1.3), ndi.gaussian_filter(u, (0, 13)), ndi.gaussian_filter(s, two, 1)
ndi.gaussian_filter(f, (1, 7), (2, 3)), ndi.gaussian_filter(t, half, radius=2, axes=(2, 0))
ndi.gaussian_filter1d(u, 2, 0, output=np.float32), ndi.gaussian_filter(d, 0, output="i4")
ndi.gaussian_laplace(d, 1), ndi.gaussian_laplace(t, 1, axes=[1], truncate=2)
ndi.gaussian_gradient_magnitude(f, 1, mode=["wrap", "mirror"])
ndi.gaussian_gradient_magnitude(u, 1), ndi.uniform_filter(u, 3, float), ndi.maximum_filter(u, 37)
ndi.sobel(u), ndi.sobel(t, 1), ndi.prewitt(s, 0), ndi.sobel(holes, 0), ndi.sobel(u, 0, np.int16)
ndi.laplace(u), ndi.laplace(t, axes=(0, 2)), ndi.laplace(f, mode="constant", cval=half)
ndi.uniform_filter(u, (3, 6)), ndi.uniform_filter(s, 4, origin=1), ndi.uniform_filter(z)
ndi.uniform_filter(u, (40, 35)), ndi.uniform_filter1d(v, 50, origin=-7)
ndi.maximum_filter(d, (2, 3), origin=(0, 1)), ndi.minimum_filter(b, 2), ndi.minimum_filter1d(v, 33)
ndi.maximum_filter(s, footprint=cross), ndi.minimum_filter(f, footprint=CROSS)
ndi.minimum_filter(u, 3, mode="constant", cval=np.inf)
ndi.maximum_filter(u, 3, mode="constant", cval=-1)
ndi.median_filter(f, 3), ndi.median_filter(u, (2, 5), origin=(0, 1)), ndi.median_filter(b, 3)
ndi.median_filter(f, (7, 8)), ndi.median_filter(s, footprint=BIG), ndi.median_filter(u, 8)
ndi.median_filter(d, footprint=cross), ndi.percentile_filter(u, 70, footprint=cross)
ndi.rank_filter(t, -2, 3, axes=(0, 2)), ndi.rank_filter(d, 0, 3), ndi.percentile_filter(d, -20, 3)
ndi.median_filter(v, 71), ndi.rank_filter(v.reshape(75, 2), 9, (70, 1), origin=(3, 0))
ndi.gaussian_filter(empty, 1), ndi.median_filter(empty, 3), ndi.uniform_filter(empty, 40)
ndi.gaussian_filter(d, 1, output=d); ndi.median_filter(f, 3, output=s); ndi.sobel(d[:1]), d, s
ndi.map_coordinates(t, t[:, :, :2] + 2, order=1), ndi.map_coordinates(z, [v, v + 2], order=1)
ndi.map_coordinates(D, at, order=1, mode="wrap", output=np.float32)
ndi.map_coordinates(v, s[None], order=0)
ndi.map_coordinates(d, at[:, :0], order=1), ndi.map_coordinates(f, f[:2] + 2, order=1, cval=half)
ndi.map_coordinates(holes, at / 4, order=1, mode="nearest"), ndi.sobel(b), ndi.prewitt(b, 0)
ndi.laplace(d, output=d), ndi.gaussian_gradient_magnitude(f, half, output=f)
ndi.rank_filter(t, 0, (2, 3), axes=(2, 0)), ndi.convolve(d * 1e20, k * 1e-20)
ndi.median_filter(u, 2, mode="constant", cval=-5)
ndi.maximum_filter(u, 2, output=float, mode="constant", cval=200.5)
"""
QUICK = lines(AGREED)[1:-5:4] + lines(AGREED)[-5:]


@pytest.mark.parametrize("source", only(QUICK, lines(AGREED)))
def test_agrees_with_scipy(source):
    agrees(source)


@pytest.mark.long
@pytest.mark.parametrize("source", lines(AGREED))
def test_agrees_with_scipy_on_a_device(source, device_with_double):
    agrees(source, lambda fn, *given: cw.jit(fn, device=device_with_double)(*given))


@pytest.mark.parametrize("mode", only(MODES[:1], MODES))
def test_every_mode(mode):
    calls = [
        "correlate(d, K",
        "gaussian_filter1d(s, 3",
        "median_filter(s, 3",
        "uniform_filter(d[:1], 4",
    ]
    calls += [f"map_coordinates({x}, halves, order={n}" for x in ("s", "d[:1]") for n in (0, 1)]
    calls += ["map_coordinates(d, at, order=1", "map_coordinates(u, at, order=1"]
    agrees(", ".join(f"ndi.{call}, mode={mode!r}, cval=7)" for call in calls))


@pytest.mark.long
@pytest.mark.parametrize("dtype", [d for d in NUMPY_DTYPES if d.kind != "c" and d != "f2"], ids=str)
def test_every_dtype(dtype):
    calls = ["sobel(x", "gaussian_filter(x, 1", "uniform_filter(x", "minimum_filter(x, 2"]
    calls += ["median_filter(x, 3", "median_filter(x, 8", "map_coordinates(x, at / 4, order=1"]
    if dtype == np.uint64:  # a wrapped slope makes a sum beyond 2**64, which C cannot convert
        calls[0] += ", output=int"
    results = ", ".join(f"ndi.{call})" for call in calls)
    agrees(f"x = (u // 2 % 3 * 50).astype('{dtype}'); {results}")


REFUSED = """
ndi.correlate(d, bell)
ndi.correlate(d, k, mode="mirrored")
ndi.correlate(d, k, mode=["wrap", "wrap"])
ndi.convolve(d, k, origin=2)
ndi.correlate1d(d, k)
ndi.correlate(z, k, output=z.real)
ndi.gaussian_filter(d, (1, 2, 3))
ndi.gaussian_filter(d, 1, order=-1)
ndi.gaussian_filter(d, 1, axes=(0, 0))
ndi.sobel(d, 2)
ndi.sobel(d.astype(np.float16))
ndi.sobel(d, output=t)
ndi.uniform_filter1d(d, 0)
ndi.minimum_filter(d)
ndi.maximum_filter(z, 3)
ndi.maximum_filter(d, footprint=cross * 0)
ndi.rank_filter(d, 9, 3)
ndi.rank_filter(d, 5, footprint=cross)
ndi.percentile_filter(d, 101, 3)
ndi.map_coordinates(t, at, order=1)
ndi.map_coordinates(d, at, order=6)
"""


@pytest.mark.parametrize("source", only(lines(REFUSED)[::2], lines(REFUSED)))
def test_refuses_what_scipy_refuses(source):
    function, given = case(source)
    kinds = (RuntimeError, ValueError, TypeError)
    with pytest.raises(kinds) as expected:
        function(*given)
    with pytest.raises(cw.Error, match=r"<case .*>:1") as raised:
        run(function, *given)
    assert isinstance(raised.value, next(kind for kind in kinds if expected.errisinstance(kind)))


def test_a_spline_is_refused_unless_all_is_constant():
    with pytest.raises(TypeError, match="order=0 and order=1, not order=3"):
        agrees("ndi.map_coordinates(d, at)")
    agrees("d[0, 0] + ndi.map_coordinates(np.eye(3), [[0.5], [1]])")


@pytest.mark.long
@pytest.mark.parametrize(
    "source",
    [
        "ndi.gaussian_filter(d, 1, mode='mirror') * ndi.correlate(d, k * (k > 0))",
        "ndi.median_filter(d, 3) * ndi.maximum_filter(d, 2) * ndi.uniform_filter1d(d, 40)",
        "ndi.median_filter(d, 8)",
        "ndi.map_coordinates(d, k[:2] * 9, order=1, mode='reflect')",
    ],
)
def test_gradients_follow_the_differences(source):
    function, given = case(f"np.sin({source}).sum()")
    gradients = run(cw.grad(function, tuple(range(len(given)))), *given)
    steps = [np.random.default_rng(1).normal(size=x.shape) * 1e-7 for x in given]
    high, low = (function(*(x + s * step for x, step in zip(given, steps))) for s in (1, -1))
    change = sum(np.vdot(g, step) for g, step in zip(gradients, steps))
    np.testing.assert_allclose(change, (high - low) / 2, rtol=1e-5)


SINGLE = ["gaussian_filter1d(f, 9)", "convolve(f, BIG)", "convolve(f, [[half, 1]])"]


@pytest.mark.parametrize("call", only(SINGLE[:1], SINGLE))
def test_float32_needs_no_double(call):
    function, given = case(f"ndi.{call}")
    assert "double" not in cw.jit(function).lower(*given, target="nvidia").source


@pytest.mark.long
def test_another_image_size_or_a_near_sigma_builds_nothing():
    def fn(x, sigma):
        return ndi.median_filter(ndi.gaussian_filter(x, sigma), 3)

    assert digest(fn, np.ones((20, 30)), 1.0) == digest(fn, np.ones((41, 25)), 1.1)
    assert not traced(fn, np.ones((20, 30)), 1.0).program.volatile


@pytest.mark.oclgrind
def test_the_mean_of_an_integer_image_is_truncated_along_each_axis(device):
    image = np.kron(np.uint8([[0, 1, 0], [7, 0, 255]]), np.ones((4, 8), np.uint8))
    compiled = cw.jit(lambda x: ndi.uniform_filter(x, (3, 6)), device=device)
    np.testing.assert_array_equal(compiled(image), compiled.function(image))


def edges(image):
    x = ndi.gaussian_filter(ndi.median_filter(image.astype(np.float32), 3), 2)
    low, high = np.percentile(x, [1, 99])
    x = np.clip((x - low) / (high - low), 0, 1)
    return np.hypot(ndi.sobel(x, 0), ndi.sobel(x, 1))


@pytest.mark.long
def test_edges(device):
    image = np.random.default_rng(0).integers(0, 256, (40, 50), dtype=np.uint8)
    compiled = cw.jit(edges, device=device)
    np.testing.assert_allclose(compiled(image), edges(image), atol=2e-5)
    assert "double" not in compiled.lower(image, target="nvidia").source


@pytest.mark.long
def test_filters_in_a_loop(device):
    def fn(x, steps):
        for _ in range(steps):
            x = x + 0.1 * ndi.laplace(x, mode="wrap") - 0.01 * ndi.median_filter(x, (1, 3))
        return x

    x = ARRAYS["f"]
    np.testing.assert_allclose(cw.jit(fn, device=device)(x, 40), fn(x, 40), atol=1e-5)


@pytest.mark.parametrize("level", [0, 9])
def test_a_filter_takes_a_length_from_data(level):
    def program(x):
        return ndi.maximum_filter(x[x > level], 3), ndi.laplace(x[x > level], mode="wrap")

    assert_like_numpy(program, np.float32([1, -2, 4, 3, -1, 2]))
