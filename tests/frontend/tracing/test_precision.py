"""`"stable"` narrows types and not information: beside float32 data, wide values stay wide."""

import re

import numpy as np
import pytest
import scipy.special
from against_numpy import NAMES, function_of, lines
from tracing import digest, run

import castwise as cw

f32 = np.float32
RANDOM = np.random.default_rng(0)
SECONDS = 1_700_000_000 + np.cumsum(RANDOM.integers(1, 9, 24))
ARRAYS = {
    "s": SECONDS,
    "t": SECONDS * 10**9 + RANDOM.integers(0, 10**9, 24),
    "n": RANDOM.integers(2**24, 2**30, 24, np.int32),
    "x": RANDOM.uniform(1, 2, 24).astype(f32),
    "near": np.sort(SECONDS + RANDOM.integers(-200, 200, 24)).astype(f32),
    "tenths": (np.arange(24) / 10).astype(f32),
    "ms": RANDOM.integers(0, 1000, 24, np.int16),
    "image": RANDOM.integers(0, 256, 24, np.uint8),
    "done": RANDOM.random(24) < 0.4,
    "start": 1_700_000_003.25,
    "listed": [1.7e9, 1.7e9 + 0.5, 1.7e9 + 2],
}
NAMES["special"] = scipy.special


def beside_float32(source):
    """The function of `source`, with a float32 argument that sets the working float."""
    return function_of(f"x; {source}", ARRAYS)


ROUNDED_ONCE = """
    t / 1e9
    np.diff(t / 1e9)
    s - start
    s - s.mean()
    s.std(), s.var(ddof=1), np.nanstd(s / 7)
    np.average(s, weights=n) - 1.7e9
    np.cov(s, n), np.corrcoef(s, n)
    np.linalg.norm(s) - 8.3e9
    np.cos(2 * np.pi * 1e4 * (np.arange(len(x)) + 4_000_000) / 48000)
    np.exp(2j * np.pi * 0.37 * n)
    np.sin(np.linspace(1e6, 1e7, 24)), np.cos(np.arange(1e6, 1e6 + 2, 0.1))
    np.diff(np.logspace(8, 8.000001, 5)), np.diff(np.mgrid[1e8 : 1e8 + 1 : 0.25])
    np.diff(np.linspace(s[0], s[-1], 7))
    np.indices((3, 4)) * 0.1 + 1e9 - 1e9
    np.array([1.7e9 + 0.25, 1.7e9 + 1]) - 1.7e9, np.full(3, start) - 1.7e9, np.asarray(start) % 1
    np.array([s[0] / 7, start]) % 1
    (t / 1e9) % 60, (t / 1e9) // 60 - 28333333, np.modf(t / 1e9)[0]
    np.round(t / 1e9, 2) - 1.7e9
    np.cumsum(s * 0.1) % 1
    np.ptp(t / 1e9), np.max(t / 1e9) - 1.7e9, np.clip(t / 1e9, start, 1e300) - 1.7e9
    np.diff(np.concatenate([t / 1e9, s, [start]])), np.diff(t / 1e9, prepend=start)
    np.diff(np.pad(t / 1e9, 2, constant_values=start)), np.diff(np.roll(t / 1e9, 3))
    np.diff(np.where(done, t / 1e9, start)), np.diff((t / 1e9)[ms % 24])
    np.select([done], [t / 1e9], start) - s, np.nan_to_num(t / 1e9) - s
    np.gradient(t / 1e9), np.convolve(t / 1e9, [1, -1], "valid"), np.polyval([1e-9, -1.7e9], t)
    (t / 1e9).reshape(4, 6) @ np.array([1, -1, 0.5, -0.5, 2, -2])
    np.interp(t / 1e9, s, np.arange(24) * 0.5)
    s + ms / 1000 - start
    w = t / 1e9; w -= w[0]; w
    w = t / 1e9; w[done] = start; w[:2] = start + 1; np.diff(w)
    w = t / 1e9; w[w > start + 9] -= 9.5; w - s
    w = np.zeros(24); w[1:] = t[1:] / 1e9; w += 0.5; w - s
    w = np.empty_like(s / 2); np.divide(t, 1e9, out=w); w - s
    w = np.ones(24); np.divide(t, 1e9, out=w, where=done); w % 1
    w = np.zeros(24); np.copyto(w, t / 1e9); w - s
    w = np.zeros(3); np.add.at(w, ms % 3, t / 1e9); w % 1
    special.erf(t / 1e9 - s)
    np.einsum("i,i->i", t / 1e9, np.ones(24)) - s
    np.divide(t, 1e9, out=None, where=done | ~done) - s
    np.arange(3.0) + (float(np.linspace(1.7e9, 1.7e9 + 1, 5)[1]) - 1.7e9)
    np.diff(listed), np.asarray(listed) - 1.7e9
"""
EXACTLY_NUMPYS = """
    s > start, t / 1e9 > start + 20, s == near, near <= t / 1e9, s + 0.5 < near
    tenths < np.arange(24) / 10, tenths == np.linspace(0, 2.3, 24), tenths > [0.1] * 24
    np.argmax(-abs(t / 1e9 - start - 30)), np.argmin(-t / 1e9)
    (t / 1e9).astype(np.int64), (t / 1e9).astype(np.float64), (t / 1e9 - s).astype(np.float16)
    np.searchsorted(s, near), np.searchsorted(near, s, "right"), np.searchsorted(t / 1e9, near)
    np.searchsorted(s, start), np.searchsorted(tenths, 0.1, "right"), np.searchsorted(tenths, 0.7)
    np.digitize(tenths, np.linspace(0, 2.3, 24)), np.digitize(s, np.linspace(1.7e9, 1.7e9 + 99, 7))
    np.histogram(s, 4)[0], np.histogram(t, 5)[0], np.histogram(t / 1e9, 3, (start, start + 50))[0]
    np.histogram(tenths, np.linspace(0, 2.3, 24))[0], np.histogram(image, 30, (0, 100))[0]
    np.isin(s + 0.5, near), np.isclose(t / 1e9, s, rtol=0, atol=0.5)
    np.diff((t / 1e9).astype(np.float32)), np.diff(np.asarray(t / 1e9, np.float32))
    np.diff((t / 1e9).astype(np.float32, copy=False)), np.diff(np.divide(t, 1e9).astype("f4") + 0.5)
    w = np.zeros(24, np.float32); w[:] = t / 1e9; w - np.float32(1.7e9), (w > start + 30)
    w = np.zeros_like(x); w[1:] = t[1:] / 1e9; np.diff(w)
    np.diff(np.full(24, t / 1e9, np.float32)), np.diff(np.full_like(x, t / 1e9))
"""
BESIDE_THE_DATA = """
    np.sum(np.diff(t / 1e9) * x[1:])
    x * np.cos(2 * np.pi * ms * (s - 1_699_990_000) / 48001)
    np.histogram(s, 4, weights=x)[0], np.histogram(s, 4, density=True)[0]
    np.interp(t / 1e9, s, x), np.interp(near, t / 1e9, x), np.interp(s, near[::8], x[:3])
    np.interp(t / 1e9, np.arange(24) * 2.5, x, period=60)
    np.gradient(x, t / 1e9), np.trapezoid(x, t / 1e9)
    np.sum(t / 1e9 * done) / done.sum() - start
"""
NEVER_WIDE = """
    np.sum(x * (1 - done)), np.sum(x * (1 - done.astype(np.int32))), x * (0.99 * (1 - done))
    x / (done.sum() + 1e-6), np.mean(done), np.where(done, 0.1, 0.7) * 0.9 * x
    np.sqrt(image / 255 + 0.1) * x, image.std(), np.exp(ms / 1000), np.sum(image) / 255 - 1
    np.sqrt((image.astype(np.int32) - 128) ** 2 + 1), np.hypot(ms, image) - 1
    image.reshape(8, 3) @ np.array([0.299, 0.587, 0.114]), np.convolve(image, [1, 2, 1]) / 3 + 1
    x * t, x + s, x > s, s > 0.5, x * (s / 2), x * np.arange(len(x)), np.arange(24) / 10 * x
    x * np.linspace(0, 1, len(x)), x * np.hanning(24), ms * np.hanning(24), x + np.ones(24) / 3
    x.mean(), x.var(ddof=1), np.histogram(x, 7, (0.1, 1.9))[0], np.linspace(x[0], x[1], 5)
    np.searchsorted(s, near), np.digitize(x, [0.5, 1.5]), np.interp(x, tenths, x)
    w = np.zeros(24); w += image * 0.1; w[1:] = x[1:]; w * 0.3, np.eye(3) * 0.1 - np.tri(3) / 3
    x[:3] * listed
    np.float32(0.1) * s + 1, s.astype(np.float32) / 3 + 1
"""


def results(source, compute, **options):
    """Pairs of what is computed, and what NumPy gives."""
    function, given = beside_float32(source)
    ours, numpys = compute(function, *given, **options), function(*given)
    return zip(*(each if isinstance(each, tuple) else (each,) for each in (ours, numpys)))


@pytest.mark.parametrize("source", lines(ROUNDED_ONCE))
def test_a_wide_value_is_rounded_once(source):
    for ours, numpys in results(source, run):
        assert ours.dtype == (np.complex64 if np.iscomplexobj(numpys) else f32)
        # A sum in another order differs in float64's last digits, which `% 1` brings to the top.
        np.testing.assert_allclose(ours, numpys, rtol=2**-24, atol=4e-6 * ("%" in source))


@pytest.mark.parametrize("source", lines(EXACTLY_NUMPYS))
def test_comparisons_searches_and_casts_are_exactly_numpys(source):
    for ours, numpys in results(source, run):
        np.testing.assert_array_equal(ours, numpys, strict=True)


@pytest.mark.parametrize("source", lines(BESIDE_THE_DATA))
def test_it_is_rounded_only_when_it_meets_float32(source):
    for ours, numpys in results(source, run):
        assert ours.dtype == f32
        np.testing.assert_allclose(ours, numpys, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("source", lines(NEVER_WIDE))
def test_nothing_is_widened_where_float32_is_enough(source):
    function, given = beside_float32(source)
    ir = cw.jit(function).lower(*given, target="nvidia").ir("array")
    assert not re.search(r"(?<!weak )(?<!\.)f64|c128", ir)


def energy(t, x):
    return np.sum(np.diff(t / 1e9) * x[1:])


def mixed(t, near, x, start):
    seconds = t / 1e9
    wave = x * np.cos(2 * np.pi * 0.01 * (seconds - start)) + np.linspace(1e6, 1e6 + 1, 24) % 1
    return np.diff(seconds), wave, np.histogram(t, 4)[0], np.searchsorted(seconds, near)


@pytest.mark.long
@pytest.mark.parametrize("double", [True, False])
def test_on_a_device_with_double_or_with_pairs(device, double, recwarn):
    device = device.with_target(double=double and device.target.double)
    given = [ARRAYS[name] for name in ("t", "near", "x", "start")]
    for ours, numpys in zip(cw.jit(mixed, device=device)(*given), mixed(*given)):
        # Two pairs near 1.7e9 are each within 2^-46 of their value.
        np.testing.assert_allclose(ours, numpys, rtol=0, atol=2 * 1.7e9 * 2**-46)
    assert not recwarn.list


def test_timestamps_on_a_device(device):
    found = cw.jit(energy, device=device)(ARRAYS["t"], ARRAYS["x"])
    np.testing.assert_allclose(found, energy(ARRAYS["t"], ARRAYS["x"]), rtol=1e-6)


@pytest.mark.parametrize(("target", "fp64"), [("minimal", "require"), ("nvidia", "demote")])
def test_pairs_carry_it_wherever_double_is_not_to_be_used(target, fp64):
    lowered = cw.jit(energy, fp64=fp64).lower(ARRAYS["t"], ARRAYS["x"], target=target)
    assert "double" not in lowered.source and not lowered.manifest.demoted_at
    (found,) = cw.backends.reference.evaluate(lowered.module("kernel"), lowered.arguments)
    np.testing.assert_allclose(found, energy(ARRAYS["t"], ARRAYS["x"]), rtol=1e-6)


@pytest.mark.long
def test_pairs_refuse_nothing_that_float32_took(device):
    def function(n, x, limit):
        return np.minimum(n / 3, limit) % 2 + np.minimum(n / 3, 1e300) % 2, scipy.special.gammaln(
            n / 3
        )

    given = np.arange(1, 5), ARRAYS["x"], 1e300
    found = cw.jit(function, device=device.with_target(double=False))(*given)
    np.testing.assert_allclose(found, function(*given), atol=2e-6)


def test_gradients_pass_through_wide_values():
    steps = np.arange(24) + 4_000_000

    def loss(pitch, x, steps):
        return np.sum(x * np.sin(pitch * steps / 48000))

    phase = 10000.1 * steps / 48000
    by_pitch, by_x = run(cw.grad(loss, (0, 1)), 10000.1, ARRAYS["x"], steps)
    assert by_pitch.dtype == by_x.dtype == f32
    np.testing.assert_allclose(by_x, np.sin(phase), atol=1e-7)
    np.testing.assert_allclose(by_pitch, np.sum(ARRAYS["x"] * np.cos(phase) * steps / 48000), 1e-6)


def test_a_nested_function_with_other_rules_keeps_its_values_wide():
    inner = cw.jit(energy)
    found = run(lambda t, x: inner(t, x), ARRAYS["t"], ARRAYS["x"], promotion="numpy")
    assert found.dtype == f32
    np.testing.assert_allclose(found, energy(ARRAYS["t"], ARRAYS["x"]), rtol=1e-6)


def test_new_sizes_share_their_kernels():
    def ramp(x):
        return x * np.sin(np.linspace(0, 1, len(x))) + np.arange(len(x)) / len(x)

    assert len({digest(ramp, np.ones(size, f32)) for size in (17, 18, 33, 100)}) == 1


def test_a_long_chain_gets_its_twin_without_recursion():
    def drifting(s, x):
        level = np.zeros(24)
        for k in range(1100):
            level[k % 24] = s[k % 24]
        return level - 1.7e9

    assert cw.jit(drifting).lower(ARRAYS["s"], ARRAYS["x"]).module() is not None
