"""Tiled products on a GPU, under each of their schedules. Small whole numbers make sums exact."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from marks import only
from numpy.lib.stride_tricks import sliding_window_view
from schedules import check_schedules, listed

import castwise as cw
from castwise.dialects import ocl
from castwise.dialects.target import TARGETS

STRATEGIES = ("tiles", "matrix_units")
F16, F32, F64, BF16 = np.float16, np.float32, np.float64, ml_dtypes.bfloat16


def data(*shape, dtype=F32):
    real, imaginary = np.random.default_rng(shape).integers(-3, 4, (2, *shape))
    if dtype is bool:
        return real + imaginary > 3
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def matrices(rows, terms, columns, dtype=F32):
    return data(rows, terms, dtype=dtype), data(terms, columns, dtype=dtype)


def spoilt(*arrays):
    """A last element is the one that is read again past the end."""
    for x in arrays:
        x[-1, -1], x[3, -1] = np.inf, np.nan
    return arrays


def convolve(x, w):
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))
    return np.einsum("nchwij,kcij->nkhw", windows, w)


def growing(a, b):
    """Its first product has no terms, and all of them update an array in place."""
    b = b * 2
    for k in range(a.shape[0] // 24):
        b[k * 24 :] += a[k * 24 :, : k * 24] @ a[: k * 24, :40]
    return b


def turned(a, b):
    return a.T @ b.T


PROGRAMS = {
    "odd": (np.matmul, *spoilt(*matrices(70, 45, 50))),
    "turned": (turned, data(44, 72), data(52, 44)),
    "doubles": (np.matmul, *spoilt(*matrices(38, 45, 34, F64))),
    "turned doubles": (turned, data(44, 40, dtype=F64), data(36, 44, dtype=F64)),
    "odd halves": (np.matmul, *spoilt(*matrices(38, 45, 35, F16))),
    "turned halves": (turned, data(48, 72, dtype=F16), data(56, 48, dtype=F16)),
    "bfloat16": (np.matmul, *matrices(40, 48, 40, BF16)),
    "fused halves": (
        lambda a, b, c: np.maximum((a + 1) @ b + c, 0),
        *matrices(72, 48, 56, F16),
        data(56, dtype=F16),
    ),
    "gram": (lambda x: (x - 1).T @ (x - 1), data(700, 20, dtype=F64)),
    "symmetric": (lambda x: np.arange(75, dtype=F32) - x @ x.T, data(75, 40)),
    "skinny": (np.matmul, *matrices(150, 200, 10)),
    "complex": (lambda a, b: a.conj() @ b, *matrices(40, 45, 36, np.complex64)),
    "bytes": (np.matmul, *matrices(48, 64, 32, np.int8)),
    "bool": (np.matmul, *matrices(48, 64, 32, bool)),
    "min-plus": (lambda a, b: (a[:, :, None] + b + 9).min(1), *matrices(40, 45, 36)),
    "argmin": (lambda a, b: (a[:, :, None] + b).argmin(1), *matrices(20, 300, 18)),
    "weighted distances": (
        lambda a, b, w: (abs(a[:, :, None] - b[:, None]) * w[:, None, None]).sum(0),
        *(data(44, 40), data(44, 36), data(44)),
    ),
    "thresholds": (
        lambda a, b, least: (a[:, :, None] * b > least[:, None]).sum(1),
        *matrices(40, 45, 36),
        data(40, 36),
    ),
    "convolution": (convolve, data(2, 17, 9, 10), data(20, 17, 3, 3)),
    "small batched": (np.matmul, data(133, 16, 16, dtype=F16), data(133, 16, 16, dtype=F16)),
    "heads": (
        lambda q, k: np.einsum("bqhd,bkhd->bhqk", q, k),
        *(data(2, 20, 3, 24), data(2, 24, 3, 24)),
    ),
    "gathered": (lambda t, w, i: t[i] @ w, *matrices(30, 44, 36), data(50, dtype=np.int32)),
    "strided": (lambda a, b: a[::2, 1:] @ b[::-1, ::3], data(80, 45), data(44, 100)),
    "triangle": (lambda a, b: np.tril(a) @ b, *matrices(48, 48, 40)),
    "growing": (growing, *matrices(96, 96, 40)),
}


def first_of(key):
    """Wants the cheapest tiled schedule for each value of `key`."""
    seen = {}
    return lambda s: s.strategy in STRATEGIES and seen.setdefault(key(s), s) is s


def check(name, wanted, **where):
    with np.errstate(invalid="ignore"):
        return check_schedules(*PROGRAMS[name], wanted=wanted, **where)


@pytest.mark.parametrize(
    ("name", "strategy"),
    [
        *((name, "tiles") for name in ("odd", "min-plus", "convolution")),
        *((name, "matrix_units") for name in ("doubles", "odd halves", "turned halves")),
    ],
)
def test_the_cheapest_tiles_as_the_reference_runs_them(name, strategy):
    cheapest = first_of(lambda s: s.strategy)
    check(name, lambda s: s.strategy == strategy and cheapest(s), target="nvidia")


@pytest.mark.parametrize("name", only(["symmetric"], ["symmetric", "gram"]))
def test_a_symmetric_product_can_leave_out_half_of_its_tiles(name):
    cheapest = first_of(lambda s: s.strategy)
    check(name, lambda s: s["mirrored"] and cheapest(s), target="nvidia")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x @ y.T,
        lambda x, y: (x - 1) @ (x - 2).T,
        lambda x, y: x @ x.T[::-1],
        lambda x, y: x[1:] @ x[:-1].T,
        lambda x, y: (x * y[0]) @ (x * y[1]).T,
        lambda x, y: (x[:, None] - x[None]).max(2),
    ],
)
def test_other_products_are_not_mirrored(function):
    found = listed(function, data(75, 40), data(75, 40), target="nvidia")
    assert not any(schedule["mirrored"] for each in found for schedule in each)


@pytest.mark.long
@pytest.mark.parametrize("target", ["nvidia", "apple-m"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_tile_as_the_reference_runs_it(name, target):
    check(name, lambda s: s.strategy in STRATEGIES, target=target)


@pytest.mark.long
def test_the_smaller_float64_units_of_an_older_gpu():
    older = replace(TARGETS["nvidia"], capability=80)
    check("doubles", lambda s: s.strategy == "matrix_units", target=older)


@pytest.mark.parametrize("name", only(["turned"], PROGRAMS))
def test_on_the_device(name, device):
    if device.target.cpu:
        device = device.with_target(cpu=False, vector_bytes=16, max_group=256)
    check(name, first_of(lambda s: (s.strategy, s["packed"])), device=device)


def source(function, *arguments, target="nvidia"):
    return cw.jit(function).lower(*arguments, target=target).source


def test_only_a_matrix_product_is_contracted():
    a, b = np.empty((2, 512, 512), F32)
    assert "fma" in source(np.matmul, a, b)
    written = source(lambda a, b: (a[:, :, None] * b).sum(1), a, b)
    assert "__local" in written and "fma" not in written


def test_float32_and_widened_float16_stay_out_of_the_matrix_units():
    a, b = np.empty((2, 1024, 1024), F16)
    assert "mma.sync" in source(np.matmul, a, b)
    assert "mma.sync" not in source(lambda a, b: a.astype(F32) @ b.astype(F32), a, b)


def test_no_accumulator_takes_a_very_long_sum():
    x = np.broadcast_to(F32(0), (2**17, 2**11))
    (schedules,) = listed(lambda x, y: x.T @ y, np.empty_like(x), np.empty_like(x), target="amd")
    assert min(s["parts"] for s in schedules if s.strategy == "tiles") == 8


@pytest.mark.parametrize("dtype", only([np.complex128], [F16, F32, F64, np.complex128]))
def test_a_small_device_is_respected(dtype):
    target = replace(TARGETS["amd"], local_bytes=8192, max_group=64)
    lowered = cw.jit(np.matmul).lower(*np.empty((2, 2048, 2048), dtype), target=target)
    arrays = [op for op in lowered.module("ocl").walk() if isinstance(op, ocl.LocalOp)]
    assert 0 < sum(op.count.data * op.type.dtype.itemsize for op in arrays) <= 8192
    assert "reqd_work_group_size(64," in lowered.source
