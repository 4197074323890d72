"""Every schedule of a transpose, a stencil or a join computes what NumPy does."""

import numpy as np
import pytest
from marks import only
from numpy.lib.stride_tricks import sliding_window_view
from schedules import as_a_gpu, check_schedules, listed

import castwise as cw

RNG = np.random.default_rng(0)


def data(*shape, dtype=np.float32):
    return RNG.integers(0, 50, shape).astype(dtype)


def turned(*axes):
    return lambda x: np.ascontiguousarray(np.transpose(x, axes))


def life(board):
    around = sum(np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
    return ((around == 3) | ((board == 1) & (around == 4))).astype(board.dtype)


def grown(image):
    p = np.pad(image, 1)
    rows = np.maximum(np.maximum(p[:-2], p[1:-1]), p[2:])
    return np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])


def blurred(image, mode="reflect"):
    p = np.pad(image, [(2, 2), (2, 2), (0, 0)], mode=mode)
    return p[:-4, 2:-2] + p[4:, 2:-2] + 2 * p[2:-2, :-4] + 3 * p[2:-2, 4:]


def swapped_halves(x, scale):
    half = x.shape[-1] // 2
    return np.concatenate([x[..., half:] * scale, -x[..., :half]], axis=-1)


def added_in_place(x, y):
    for _ in range(20):
        x += y.T * (x.min() >= 0)
    return x + 1


def pooled(x):
    h, w, n = x.shape
    return x.T.reshape(n, w // 2, 2, h // 2, 2).max(axis=(2, 4))


def nibbles(packed, scale):
    parts = np.stack([packed & 15, packed >> 4], axis=-1).reshape(*scale.shape, -1)
    return parts * scale[..., None]


CASES = {
    "square": (lambda x, y: x + y.T, data(192, 208), data(208, 192)),
    "odd": (turned(1, 0), data(181, 203, dtype=np.int16)),
    "bytes": (turned(1, 0), data(208, 176, dtype=np.uint8)),
    "to planes": (turned(0, 3, 1, 2), data(3, 60, 68, 3, dtype=np.uint8)),
    "to pixels": (turned(0, 2, 3, 1), data(3, 3, 61, 67, dtype=np.float16)),
    "reversed axes": (turned(2, 1, 0), data(35, 9, 110)),
    "pixels turned": (turned(1, 0, 2), data(110, 105, 3, dtype=np.uint8)),
    "all turned": (lambda x, y: x.T * y.T, data(190, 181), data(190, 181)),
    "in place": (added_in_place, data(181, 203), data(203, 181)),
    "life": (life, data(150, 224, dtype=np.uint8) % 2),
    "odd life": (life, data(151, 227, dtype=np.uint8) % 2),
    "strided life": (lambda x: life(x[:, ::2]), data(150, 448, dtype=np.int8) % 2),
    "padded": (grown, data(150, 224)),
    "strided bytes": (lambda x: grown(x[:, ::2]), data(151, 454, dtype=np.uint8)),
    "cut bytes": (lambda x: grown(x[:, 1:]), data(151, 230, dtype=np.int16)),
    "channels": (blurred, data(101, 111, 3)),
    "inside": (lambda u: u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:], data(150, 227)),
    "halves": (swapped_halves, data(7, 101, 48, dtype=np.float16), data(101, 24, dtype=np.float16)),
    "odd halves": (swapped_halves, data(2, 101, 170), data(101, 85)),
    "joined rows": (lambda x, y: np.vstack([x, y * 2, x[:1]]), data(90, 201), data(81, 201)),
    "pooled": (pooled, data(36, 44, 340)),
    "turned life": (lambda x: life(x.T), data(160, 224, dtype=np.uint8) % 2),
    "turned windows": (lambda x: sliding_window_view(x.T, 3, 0).max(2), data(190, 181)),
    "turned nibbles": (lambda x, s: nibbles(x.T, s), data(224, 160, dtype=np.uint8), data(160, 7)),
    "odd rows": (lambda x, y: x * y, data(500, 75), data(75)),
    "nibbles": (nibbles, data(150, 112, dtype=np.uint8), data(150, 7)),
}


def first_of_each_form():
    seen = set()

    def is_new(schedule):
        form = schedule.strategy, schedule["cut"], schedule["lanes"] > 1
        return form not in seen and not seen.add(form)

    return is_new


@pytest.mark.parametrize("name", only(["to planes"], CASES))
def test_every_schedule_of_the_device(name, device):
    check_schedules(*CASES[name], device=device)


@pytest.mark.parametrize("name", only(["to pixels", "halves"], CASES))
def test_every_schedule_of_nvidia(name):
    check_schedules(*CASES[name], target="nvidia")


@pytest.mark.oclgrind
@pytest.mark.parametrize("name", only(["odd", "odd life"], CASES))
def test_a_gpus_schedules_on_a_driver(name, device):
    check_schedules(*CASES[name], **as_a_gpu(device), wanted=first_of_each_form())


@pytest.mark.parametrize(
    ("name", "target", "strategy"),
    [
        ("square", "nvidia", "staged"),
        ("to planes", "nvidia", "staged"),
        ("life", "nvidia", "stencil"),
        ("odd halves", "nvidia", "pieces"),
        ("pooled", "nvidia", "reordered"),
        ("turned life", "nvidia", "reordered"),
        ("turned windows", "nvidia", "staged"),
        ("turned nibbles", "nvidia", "staged"),
        ("square", "cpu", "blocks"),
        ("all turned", "cpu", "reordered"),
        ("padded", "cpu", "stencil"),
    ],
)
def test_the_cases_reach_each_strategy(name, target, strategy):
    assert strategy in {s.strategy for each in listed(*CASES[name], target=target) for s in each}


@pytest.mark.parametrize("on_a_gpu", [False, True])
def test_a_short_extent_that_is_fixed_in_a_kernel_is_part_of_its_size_class(device, on_a_gpu):
    def mixed(x, y):
        return x[:, 0] - x[:, 1], x * y, nibbles(x.astype(np.uint8), x[:, :1])

    if on_a_gpu:
        device = device.with_target(cpu=False, vector_bytes=16)
    compiled = cw.jit(mixed, device=device)
    for width in (3, 4, 24, 26):
        x, y = data(12_000, width), data(width)
        for result, expected in zip(compiled(x, y), mixed(x, y)):
            np.testing.assert_array_equal(result, expected)
