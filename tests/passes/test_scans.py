import numpy as np
import pytest
from marks import only
from schedules import check_schedules, listed

import castwise as cw


def whole(*shape, dtype=np.float32):
    """Small integers, whose sums are the same in any order."""
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def along(axis, ufunc=np.add):
    return lambda x: ufunc.accumulate(x, axis)


def backwards(x):
    return np.cumsum(x[:, ::-1] * 2, 1)[:, ::-1] - x


def in_place(x):
    for _ in range(12):
        x = np.cumsum(x, 1) % 5
    return x


CASES = {
    "rows": (along(1), whole(40, 1024)),
    "odd rows": (along(1), whole(131, 259)),
    "flat": (np.cumsum, whole(300_001)),
    "columns": (along(0), whole(1030, 72)),
    "three columns": (along(0), whole(12_001, 3)),
    "middle": (along(1), whole(7, 301, 37)),
    "short rows": (along(1), whole(1201, 30)),
    "short and narrow": (along(1), whole(701, 30, 3)),
    "short and costly": (lambda x: np.rint(np.cumsum(x, 1) / 2 / 4 / 8), whole(1201, 30)),
    "small": (np.cumsum, whole(1001)),
    "backwards": (backwards, whole(131, 259)),
    "counts": (lambda x: np.cumsum(x > 0, 1), whole(131, 259)),
    "parity": (lambda x: np.logical_xor.accumulate(x > 0, 0), whole(1041, 48, dtype=np.int8)),
    "two": (lambda x: (np.cumsum(x, 1), np.maximum.accumulate(x, 1) - x), whole(131, 259)),
    "complex": (along(1), whole(131, 518).view(np.complex64)),
    "long join": (along(1, np.gcd), 6 * abs(whole(41, 1031, dtype=np.int32))),
    "transposed": (lambda x: np.cumsum(x.T, 1), whole(301, 130)),
    "of sums": (lambda x: np.cumsum(x.sum(2), 1) - x.sum((1, 2))[:, None], whole(41, 1031, 3)),
    "in place": (in_place, whole(131, 259, dtype=np.int64)),
}


@pytest.mark.parametrize(
    "case", only(["flat", "middle", "short rows", "backwards", "counts", "two", "in place"], CASES)
)
def test_scans_on_the_device(device, case):
    function, x = CASES[case]
    np.testing.assert_array_equal(cw.jit(function, device=device)(x), function(x))


@pytest.mark.parametrize(
    ("case", "target"),
    only(
        [
            ("short and narrow", "nvidia"),
            ("small", "nvidia"),
            ("small", "amd"),
            ("small", "minimal"),
        ],
        [(c, t) for c in list(CASES)[:-1] for t in ("nvidia", "amd", "cpu", "minimal")],
    ),
)
def test_every_schedule_of_a_scan(case, target):
    check_schedules(*CASES[case], target=target, wanted=lambda s: s.strategy.startswith("scan"))


@pytest.mark.parametrize("case", ["backwards", "columns"])
def test_a_few_schedules_with_shuffles(case):
    function, x = CASES[case]
    (found,) = listed(function, x, target="nvidia")
    chosen = [next((s for s in found if s[knob]), None) for knob in ("peel", "parts")]
    check_schedules(function, x, target="nvidia", wanted=chosen.__contains__)


@pytest.mark.parametrize("target", ["nvidia", "cpu"])
@pytest.mark.parametrize(
    ("shape", "axis", "most"), [((16384, 4096), 1, 1), ((2**26,), 0, 2), ((2**20, 3), 0, 2)]
)
def test_a_scan_takes_its_producers_and_consumers_along(target, shape, axis, most):
    lowered = cw.jit(lambda x: np.sqrt(np.cumsum(x * x, axis)) - x).lower(
        np.empty(shape, np.float32), target=target
    )
    assert len(lowered.kernels) <= most


def test_a_short_scan_has_numpys_bits(device):
    x = np.random.default_rng(0).random((300, 128), np.float32)
    np.testing.assert_array_equal(cw.jit(along(1), device=device)(x), np.cumsum(x, 1))


@pytest.mark.parametrize("shape", [(2**20,), (2**17, 3)])
def test_a_long_sum_keeps_its_digits(device, shape):
    x = np.full(shape, 0.1, np.float32)
    found = cw.jit(along(0), device=device)(x)
    np.testing.assert_allclose(found, np.cumsum(x, 0, np.float64), rtol=2e-6)


def test_nan_infinity_and_negative_zero_go_as_in_numpy(device):
    x = np.full((4, 1003), -0.0, np.float32)
    x[1, 501], x[2, 77], x[3, 300], x[3, 700] = np.nan, np.inf, np.inf, -np.inf
    found = cw.jit(along(1), device=device)(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found, np.cumsum(x, 1))
    assert np.signbit(found[0]).all() and np.signbit(found[1, :501]).all()


def suffixes(x):
    out = np.zeros_like(x)
    for k in range(0, x.shape[-1] + 1, 20):
        out[..., k:] += np.cumsum(x[..., k:], -1)
    return out


@pytest.mark.parametrize("rows", only([1], [1, 3, 70]))
def test_a_scan_whose_length_moves(device, rows):
    x = whole(rows, 700)
    np.testing.assert_array_equal(cw.jit(suffixes, device=device)(x), suffixes(x))


@pytest.mark.parametrize("target", only(["nvidia"], ["nvidia", "amd"]))
@pytest.mark.parametrize("rows", only([1], [1, 3, 70]))
def test_a_team_scans_in_the_steps_of_a_loop(rows, target):
    check_schedules(suffixes, whole(rows, 330), target=target)
