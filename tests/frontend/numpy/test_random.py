"""The methods of a generator that the device runs: results, errors, precision and gradients."""

import numpy as np
import pytest
import tracing
from drawing import assert_draws_like_numpy, seeded
from marks import alternating, only

import castwise as cw

INTEGERS = [bool, *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))]
X = np.linspace(0.5, 2, 6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(("dtype", "spare"), alternating([np.float32, np.float64], [True, False]))
def test_standard_draws(dtype, spare):
    def fn(rng):
        sizes = (None, (), 0, 1, (3, 2), 7)
        return (
            [rng.random(size, dtype) for size in sizes],
            [rng.standard_normal(size, dtype=dtype) for size in sizes],
            [rng.standard_exponential(size, dtype) for size in sizes],
        )

    assert_draws_like_numpy(fn, rng=seeded(spare=spare))


@pytest.mark.parametrize(
    ("size", "spare"),
    alternating([(3, 100, 11, 10), 36865, (123, 321), (1, 2**15 + 2)], [True, False]),
)
def test_long_draws_are_cut_into_rows(size, spare):
    fn = lambda rng: (rng.random(size, np.float32), rng.random(size))  # noqa: E731
    assert_draws_like_numpy(fn, rng=seeded(spare=spare))


def test_parameters_broadcast():
    def fn(rng, x, k):
        return (
            rng.normal(x, k),
            rng.normal(1, x[0], (4, 3)),
            rng.normal(scale=x[0, 0]),
            rng.normal([1, 2], 0),
            rng.uniform(-k, 3),
            rng.uniform(x, x + k, size=(2, 2, 3)),
            rng.uniform(high=x[:0]),
            rng.exponential(x > 1),
            rng.exponential(k, 3),
            rng.normal(np.nan, [np.inf, np.nan]),
        )

    assert_draws_like_numpy(fn, X, 0.25)
    assert_draws_like_numpy(lambda rng: rng.standard_exponential(5, method="inv"), rtol=1e-15)


@pytest.mark.parametrize("dtype", only([bool, "i1", "u8"], INTEGERS))
def test_integers(dtype):
    least, most = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def fn(rng, bounds, k):
        return (
            rng.integers(least, most, 5, dtype, endpoint=True),
            rng.integers(least, most + 1, dtype=dtype),
            rng.integers(k, size=(3, 3), dtype=dtype),
            rng.integers(1, size=3, dtype=dtype),
            rng.integers(least, bounds, (2, 3), dtype, True),
            rng.integers(bounds, most + 1, dtype=dtype),
            rng.integers(bounds[2], dtype=dtype),
            rng.integers(3, 3, 0, dtype),
        )

    bounds = np.array([least, most // 2 + 1, most], dtype)
    assert_draws_like_numpy(fn, bounds, min(int(most), 100), rng=seeded(spare=True))


def test_integers_take_any_numbers_for_bounds():
    def fn(rng, x):
        return rng.integers(2.7, dtype=int), rng.integers(-x, 5 * x), rng.integers(len(x), [7, 9])

    assert_draws_like_numpy(fn, X)


def test_out_is_filled_in_memory_order():
    def fn(rng, a, b):
        own = np.zeros((2, 3), order="F")
        assert rng.random(out=own) is own
        rng.standard_normal((2, 3), np.float32, a)
        rng.standard_exponential(out=b[1])
        return own

    assert_draws_like_numpy(fn, X, np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("fn", "error"),
    [
        (lambda rng, x, k: rng.normal(0, -x), ValueError),
        (lambda rng, x, k: rng.normal(0, x * -0.0), ValueError),
        (lambda rng, x, k: rng.normal(x, -k), ValueError),
        (lambda rng, x, k: rng.normal(x, size=3), ValueError),
        (lambda rng, x, k: rng.normal(x * 1j), TypeError),
        (lambda rng, x, k: rng.exponential(-1, 0), ValueError),
        (lambda rng, x, k: rng.uniform(x, 1), ValueError),
        (lambda rng, x, k: rng.uniform(k, 1), ValueError),
        (lambda rng, x, k: rng.uniform(0, x * np.inf), OverflowError),
        (lambda rng, x, k: rng.uniform(0, np.nan), OverflowError),
        (lambda rng, x, k: rng.integers(k, k), ValueError),
        (lambda rng, x, k: rng.integers(x), ValueError),
        (lambda rng, x, k: rng.integers(x * 200, dtype=np.uint8), ValueError),
        (lambda rng, x, k: rng.integers(-x, 5, dtype=np.uint64), ValueError),
        (lambda rng, x, k: rng.integers(x, 300, dtype=np.int8), ValueError),
        (lambda rng, x, k: rng.integers(5, dtype=float), TypeError),
        (lambda rng, x, k: rng.random(-1), ValueError),
        (lambda rng, x, k: rng.random(2.0), TypeError),
        (lambda rng, x, k: rng.random(2, np.float16), TypeError),
        (lambda rng, x, k: rng.random(shape=2), TypeError),
        (lambda rng, x, k: rng.random(out=x), TypeError),
        (lambda rng, x, k: rng.random(5, np.float32, x), ValueError),
        (lambda rng, x, k: rng.random(None, np.float32, x[:, ::2]), ValueError),
    ],
)
def test_bad_parameters_raise_what_numpy_raises(fn, error):
    with pytest.raises(error):
        fn(seeded(), X.copy(), 3)
    with pytest.raises(error) as caught:
        tracing.run(fn, rng := seeded(), X.copy(), 3)
    assert isinstance(caught.value, cw.Error) and caught.value.place.file == __file__
    assert rng.random() == seeded().random()


def test_a_float64_draw_has_the_working_float_and_keeps_its_digits():
    def fn(rng, x):
        u, z = rng.random(x.shape), rng.standard_normal(x.shape)
        return x + 0.1 * z, u < x, (u * 2**40).astype(int), np.floor(z * 1e9) % 2, 1 - u

    edges = seeded().random(1000).astype(np.float32)
    (noisy, *exact), (wanted, *others) = tracing.run(fn, seeded(), edges), fn(seeded(), edges)
    assert noisy.dtype == exact[2].dtype == np.float32
    np.testing.assert_allclose(noisy, wanted, atol=2e-7)
    for ours, theirs in zip(exact, others):
        np.testing.assert_array_equal(ours, theirs.astype(ours.dtype))
    named = tracing.run(lambda rng, x: x + rng.random(1000, np.float64), seeded(), edges)
    np.testing.assert_array_equal(named, edges + seeded().random(1000), strict=True)


NOISES = [
    lambda rng, x: x + 0.1 * rng.standard_normal(x.shape) + rng.normal(0, 2, x.shape),
    lambda rng, x: rng.normal(x, x) * rng.uniform(-x, x) * rng.exponential(x),
    lambda rng, x: rng.standard_normal(3, np.float32) * (rng.random(3, np.float32) < 0.1),
    lambda rng, x: x * rng.gamma(2, size=3) + rng.integers(5, size=3),
]


@pytest.mark.parametrize("fn", only(NOISES[::3], NOISES))
def test_noise_for_float32_needs_no_double(fn):
    assert "double" not in cw.jit(fn).lower(seeded(), X, target="nvidia").source


def test_gradients_by_the_parameters():
    def loss(loc, scale, rng):
        total = rng.normal(loc[0], scale[0]) + rng.uniform(loc, loc + scale).sum()
        for _ in range(10):
            total = total + (rng.normal(loc, scale) ** 2 + rng.exponential(scale)).sum()
        return total

    given = np.array([[0.5, -1.0], [1.5, 2.0]])
    slopes = tracing.run(cw.grad(loss, (0, 1)), *given, rng := seeded())
    for place in np.ndindex(2, 2):
        step = np.zeros((2, 2))
        step[place] = 1e-6
        change = loss(*given + step, plain := seeded()) - loss(*given - step, seeded())
        assert np.array(slopes)[place] == pytest.approx(change / 2e-6, rel=1e-6)
    assert rng.random() == plain.random()


def test_sizes_that_move():
    def fn(rng, x):
        total = np.zeros(12)
        for k in range(12):
            total[:k] += (
                rng.random(k, np.float32) + rng.normal(size=k) + rng.integers(k + 1, size=k)
            )
        x[x > 1] += rng.random(np.count_nonzero(x > 1))
        return total

    assert_draws_like_numpy(fn, X.astype(float))


def test_another_size_shares_its_kernels():
    def fn(rng, x):
        return (
            x + rng.random(x.shape) + rng.normal(size=x.shape) + rng.integers(len(x), size=len(x))
        )

    for sizes in (100, 300), (50_000, 90_000):
        assert len({tracing.digest(fn, seeded(n), np.ones(n)) for n in sizes}) == 1
