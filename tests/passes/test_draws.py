"""`array.draw` and the elementwise draws in kernels, against NumPy's stream."""

import numpy as np
import pytest
import tracing
from drawing import assert_draws_like_numpy, assert_same, seeded
from marks import only

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import function
from castwise.dialects.array.draws import FLOOR, LAYERS, LIMIT, RISE, SCALE
from castwise.dialects.target import named_target
from castwise.frontend.numpy.random import layers
from castwise.passes import pipeline
from castwise.passes.expand_routines import draws
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device

ZIGGURATS = [(kind, dtype) for kind in ("normal", "exponential") for dtype in ("f8", "f4")]
PLANS = ["own", "gpu"]


def quick_on(plan):
    return pytest.mark.parametrize("plan", only([plan], PLANS))


@pytest.fixture
def either(plan, device):
    if plan == "own" or not device.target.cpu:
        return device
    return device.with_target(cpu=False, vector_bytes=16, ptx=False, max_group=64)


def compiled(fn, device, **options):
    return cw.jit(
        fn, device=device, **{"fp64": "auto" if device.target.double else "emulate"} | options
    )


def last_bits(dtype, device):
    """A draw from the tail may have another last bit."""
    return np.finfo(dtype).eps * (1 if device.target.double or dtype == "f4" else 2**8)


@pytest.mark.parametrize(
    ("kind", "dtype", "plan"),
    only(
        [("normal", "f8", "own")],
        [(*each, plan) for each in ZIGGURATS for plan in PLANS],
    ),
)
def test_a_long_ziggurat(kind, dtype, either):
    fn = lambda rng: getattr(rng, f"standard_{kind}")(150_001, dtype)  # noqa: E731
    call, rtol = compiled(fn, either), last_bits(dtype, either)
    for seed in range(3):
        assert_draws_like_numpy(fn, rng=seeded(seed, spare=seed == 1), call=call, rtol=rtol)
    if either.target.double:
        assert np.count_nonzero(call(seeded()) != fn(seeded())) < 30
    assert call.cache_info().traces == 1


@pytest.mark.parametrize("dtype", only(["u8"], [bool, "u1", "u2", "u4", "u8"]))
@quick_on("own")
def test_long_integers(dtype, either):
    def fn(rng, largest):
        return rng.integers(0, largest, 70_001, dtype, endpoint=True)

    call, most = compiled(fn, either), 1 if dtype is bool else int(np.iinfo(dtype).max)
    wanted = {0, 1, 6, 2**31, 2**32 - 1, 2**32, most // 2 + 1, most // 3 * 2, most}
    for k, largest in enumerate(sorted(each for each in wanted if each <= most)):
        rng = seeded(k, spare=k % 2)
        assert_draws_like_numpy(fn, np.array(largest, np.uint64), rng=rng, call=call)


@pytest.mark.parametrize("dtype", only(["u8"], [bool, "u1", "u4", "u8"]))
@quick_on("gpu")
def test_integers_with_bounds_of_their_own(dtype, either):
    fn = lambda rng, largest: rng.integers(0, largest, dtype=dtype, endpoint=True)  # noqa: E731
    most = 1 if dtype is bool else np.iinfo(dtype).max
    largest = seeded().integers(0, most, 5001, np.uint64, True) >> (
        np.arange(5001, dtype="u8") % 40
    )
    assert_draws_like_numpy(fn, largest.astype(dtype), call=compiled(fn, either))


@pytest.mark.parametrize("fp64", only(["demote"], ["demote", "emulate"]))
def test_the_stream_is_the_same_without_double(fp64, device):
    fn = lambda rng: (rng.normal(size=40_000), rng.random(5), rng.integers(9, size=5))  # noqa: E731
    call = cw.jit(fn, fp64=fp64)
    assert_draws_like_numpy(fn, call=call, rtol=2**-22 if fp64 == "demote" else 2**-42)
    assert "double" not in call.lower(seeded()).source


def test_noise_for_float32(device):
    def fn(rng, x):
        return x + rng.standard_normal(x.shape), rng.random(x.shape) < x

    x = seeded().random(40_000, np.float32)
    (noisy, below), wanted = cw.jit(fn)(ours := seeded(), x), fn(theirs := seeded(), x)
    assert noisy.dtype == np.float32 and ours.random() == theirs.random()
    np.testing.assert_allclose(noisy, wanted[0], atol=5e-7)
    np.testing.assert_array_equal(below, wanted[1])
    cw.testing.assert_close(noisy, lambda rng, x: fn(rng, x)[0], seeded(), x)


def edge_cases(kind, single):
    """Pairs of a first and a second word, or half, at both sides of each test of each layer."""
    table, floats = layers.table(kind, single), "f4" if single else "f8"
    steps, shift = (2**24, 8) if single else (2**53, 11)
    scales = table[SCALE].astype(f"u{floats[1]}").view(floats)
    floors, rises = (
        row.astype("u4").view("f4").astype(float) if single else row / 2**63
        for row in table[[FLOOR, RISE]]
    )
    for layer in range(LAYERS):
        limit, top = int(table[LIMIT, layer]), 2 ** layers.mantissa_bits(kind, single)
        for mantissa in max(limit - 1, 0), limit:
            yield layers.word_for(kind, single, layer, mantissa), steps // 2 << shift
        x = float(scales[layer] * np.array(mantissa := (limit + top) // 2, floats))
        share = (np.exp(-x * x / 2 if kind == "normal" else -x) - floors[layer]) / rises[layer]
        for off in (-60, -9, -2, -1, 0, 1, 2, 9, 60) if single else (-(2**16), 2**16):
            second = min(max(int(share * steps) + off, 0), steps - 1)
            yield layers.word_for(kind, single, layer, mantissa), second << shift


@pytest.mark.parametrize(("kind", "dtype"), only(ZIGGURATS[1:2], ZIGGURATS))
def test_the_edges_of_every_layer(kind, dtype, device):
    fn = lambda rng: getattr(rng, f"standard_{kind}")(2, dtype)  # noqa: E731
    call, ours, theirs, got, wanted = compiled(fn, device), seeded(), seeded(), [], []
    for first, second in edge_cases(kind, dtype == "f4"):
        words = (second << 32 | first,) if dtype == "f4" else (first, second)
        ours.bit_generator.state = theirs.bit_generator.state = layers.state_before(*words)
        got.append(call(ours))
        wanted.append(fn(theirs))
        assert ours.bit_generator.state == theirs.bit_generator.state
    assert_same(np.array(got), np.array(wanted), last_bits(dtype, device))


@pytest.mark.parametrize("kept_from", only([0], [0, 2**20]))
def test_runs_that_fall_out_of_step(kept_from, monkeypatch):
    def fn(rng):
        return rng.standard_exponential(200)

    monkeypatch.setattr(draws, "_LEAD", 0)
    monkeypatch.setattr(draws, "_KEPT_ON_GPU", kept_from)
    monkeypatch.setattr(draws, "_GPU_RUNS", [(2**20, 2)])
    lowered = tracing.traced(fn, ours := seeded())
    module = lowered.module()
    function.set_target(function.first_function(module), named_target("nvidia"))
    pipeline.lower(module, "kernel")
    results = evaluate(module, lowered.arguments)
    assert_same(lowered.nest(results, store=True), fn(theirs := seeded()), 2**-52)
    assert ours.random() == theirs.random()


def test_a_few_draws(device):
    def fn(rng, x):
        return rng.standard_normal(x.shape, np.float32), rng.integers(100, size=x.shape)

    assert_draws_like_numpy(fn, np.ones(9, np.float32), call=cw.jit(fn))


@pytest.mark.oclgrind
@quick_on("gpu")
def test_every_kind_of_launch(either, monkeypatch):
    monkeypatch.setattr(draws, "_KEPT_ON_GPU", 0)

    def fn(rng, x):
        return (
            rng.standard_normal(x.shape, np.float32),
            rng.integers(7, size=300),
            rng.random(9, "f4"),
        )

    assert_draws_like_numpy(fn, np.ones(300), call=compiled(fn, either), rtol=2**-23)


@quick_on("own")
def test_a_chain_of_scalar_draws_runs_in_one_kernel(either):
    def fn(rng, counts):
        at = 0.0
        for _ in range(300):
            offered = at + rng.normal(0, 2)
            if rng.random() < np.exp((at * at - offered * offered) / 2):
                at = offered
                counts[rng.integers(4)] += 1
        return at

    call = compiled(fn, either)
    assert_draws_like_numpy(fn, np.zeros(4, int), call=call, rtol=1e-9)
    if not either.target.max_iterations:
        assert "on the host" not in str(cw.explain(call, seeded(), np.zeros(4, int)))


@quick_on("own")
def test_a_spin_model(either):
    def fn(rng, spins, beta):
        colour = np.indices(spins.shape).sum(0) % 2
        for sweep in range(20):
            near = sum(np.roll(spins, by, axis) for by in (1, -1) for axis in (0, 1))
            flips = rng.random(spins.shape) < np.exp(-2 * beta * spins * near)
            spins[(colour == sweep % 2) & flips] *= -1
        return spins.sum()

    call = compiled(fn, either)
    for seed in 1, 2:
        assert_draws_like_numpy(fn, seeded(seed).choice([-1, 1], (24, 40)), 0.44, call=call)
    assert call.cache_info().traces == 1


@pytest.mark.long
def test_parameters_from_the_device_with_a_seed_inside(device):
    def fn(centre, spread):
        return np.random.default_rng(16).normal(centre, spread).astype(np.float32)

    given, call = seeded().random((2, 9), np.float32), cw.jit(fn)
    for _ in range(2):
        np.testing.assert_allclose(np.asarray(call(*map(cw.asarray, given))), fn(*given), atol=1e-6)
    assert call.cache_info().traces == 1


def test_draws_that_exceed_the_largest_buffer_are_streamed(device):
    small = select_device(cl.CommandQueue(device.context, device.queue.device))
    small.pool.largest = 2**14
    fn = lambda rng, x: x * rng.random(x.shape)  # noqa: E731
    assert_draws_like_numpy(fn, np.ones(5000), call=compiled(fn, small), rtol=2**-40)
