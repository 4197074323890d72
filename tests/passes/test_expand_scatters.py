"""Each way to expand a scatter gives what the op means, and the same bits on every call."""

import numpy as np
import pytest
from all_dtypes import BY_NAME
from marks import only

import castwise as cw
from castwise.dialects import array
from castwise.ir import dtypes

KINDS = ("replace", "add", "multiply", "maximum", "minimum", "fmax", "fmin", "bitwise_and")
KINDS += ("bitwise_or", "bitwise_xor", "logical_and", "logical_xor", "hypot", "logaddexp", "gcd")
PAIRS = [(k, n) for k in KINDS for n, d in BY_NAME.items() if array.scatters.can_scatter(k, d)]
QUICK = [("replace", "f16"), ("add", "f64"), ("maximum", "f32"), ("minimum", "u64")]
QUICK += [("multiply", "f32")]


@pytest.fixture
def gpu(device):
    """The device, with the plans of a small GPU."""
    group = min(device.target.max_group, 64)
    return device.with_target(cpu=False, vector_bytes=16, max_group=group)


def scatter(kind):
    def function(base, indices, values):
        if kind == "replace":
            base[indices] = values
        else:
            getattr(np, kind).at(base, indices, values)
        return base

    return function


def draw(random, shape, dtype, kind):
    """Floats lie near 1 in a product. Otherwise they have special values, and any scale."""
    if not dtypes.is_inexact(dtype):
        bits = random.integers(0, 256, (*shape, dtype.itemsize), np.uint8)
        return bits[..., 0] > 40 if dtype == dtypes.BOOL else bits.view(dtype)[..., 0]

    def part():
        if kind == "multiply":
            return random.uniform(0.6, 0.8, shape) * (1 if dtypes.is_complex(dtype) else 1.43)
        numbers = random.normal(size=shape) * 4.0 ** random.integers(-3, 3, shape)
        special = random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
        return np.where(random.random(shape) < 0.02, special, numbers)

    if not dtypes.is_complex(dtype):
        return dtypes.cast(part(), dtype)
    return dtypes.cast(part() + 1j * np.nan_to_num(part(), posinf=1, neginf=1), dtype)


def check(device, kind, dtype, length, count, columns=(), skew=0.0):
    random = np.random.default_rng(count)
    indices = random.integers(-length // 2, length // 2, count)
    indices[random.random(count) < skew] = 3
    base, values = (draw(random, (n, *columns), dtype, kind) for n in (length, count))
    compiled = cw.jit(
        scatter(kind),
        device=device,
        promotion="numpy",
        fp64="emulate" if not device.target.double else "require",
    )
    first, second = (compiled(base.copy(), indices, values) for _ in range(2))
    assert first.tobytes() == second.tobytes()
    cw.testing.assert_close(first, compiled, base.copy(), indices, values)
    if dtypes.wide(dtype) == dtype:
        with np.errstate(all="ignore"):
            expected = scatter(kind)(base.copy(), indices, values)
        cw.testing.assert_close(expected, compiled, base, indices, values)


@pytest.mark.parametrize(("kind", "name"), only(QUICK, PAIRS))
def test_every_op_and_dtype_with_a_gpus_plans(gpu, kind, name):
    check(gpu, kind, BY_NAME[name], 90, 300)


@pytest.mark.parametrize(("kind", "name"), only(QUICK[:1], PAIRS))
def test_every_op_and_dtype(device, kind, name):
    check(device, kind, BY_NAME[name], 90, 300)


SHAPES = [
    ("add", "f32", 50, 70_001, (), 0.5),
    ("add", "i32", 30_000, 9000, (), 0.5),
    ("add", "f32", 40, 3000, (33,), 0.2),
    ("add", "f64", 5000, 70_003, (), 0.9),
    ("replace", "i64", 300, 20_000, (), 0.1),
    ("replace", "f32", 300_000, 500, (), 0.1),
    ("add", "f16", 300_000, 500, (), 0.1),
    ("maximum", "f64", 300_000, 5000, (), 0.1),
    ("add", "f32", 20, 9, (3, 5), 0),
]


@pytest.mark.parametrize("plans", ["device", "gpu"])
@pytest.mark.parametrize(("kind", "name", *"mnc", "skew"), only(SHAPES[1:2], SHAPES))
def test_each_kind_of_size(request, device, plans, kind, name, m, n, c, skew):
    check(request.getfixturevalue(plans), kind, BY_NAME[name], m, n, c, skew)


@pytest.mark.oclgrind
def test_bins_in_local_memory_have_no_race(gpu):
    x = np.random.default_rng(0).zipf(1.5, 8200).clip(max=20_000).astype(np.int32)

    def counts(x):
        sums = np.zeros(20_001, np.int64)
        np.add.at(sums, x, x.astype(np.int64) << 29)
        return sums, np.histogram(x, 16, (0, 32))[0]

    for found, expected in zip(cw.jit(counts, device=gpu, fp64="demote")(x), counts(x)):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("plans", only(["device"], ["device", "gpu"]))
def test_a_sum_keeps_its_digits_when_it_is_long_or_lies_beside_larger_ones(request, device, plans):
    indices = np.arange(300_000) % 3
    values = np.float32([0.1, 3e30, 7e-30])[indices]
    compiled = cw.jit(scatter("add"), device=request.getfixturevalue(plans))
    found = compiled(np.float32([0, 0, 0, -0.0]), indices, values)
    np.testing.assert_allclose(found[:3], np.bincount(indices, values), rtol=2e-7)
    assert found[3] == 0 and np.signbit(found[3])
