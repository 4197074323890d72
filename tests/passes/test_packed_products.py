"""Products on a CPU, at awkward sizes and under each schedule of `packed`, `direct` and `dots`."""

import dataclasses
import itertools

import numpy as np
import pytest
from marks import only
from numpy.lib.stride_tricks import sliding_window_view
from schedules import check_schedules, listed

import castwise as cw
from castwise.dialects.target import named_target

CPU = named_target("cpu")
AVX2 = dataclasses.replace(CPU, registers=16, register_bytes=32)
NEON = dataclasses.replace(CPU, register_bytes=16, local_bytes=32768)


def whole_numbers(dtype, *shapes):
    """Their sums are exact in any order."""
    rng = np.random.default_rng(0)
    parts = [rng.integers(-3, 4, (2, *shape)) for shape in shapes]
    if dtype == "?":
        return [(each == 0).all(0) for each in parts]
    return [(a + 1j * b if dtype[0] == "c" else a).astype(dtype) for a, b in parts]


def convolution(x, w):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.maximum(np.einsum("nchwij,ocij->nohw", windows, w), 0)


def elimination(a):
    a = a.copy()
    for k in range(0, len(a), 12):
        a[k:, k:] -= (a[k:, :k] % 2) @ (a[:k, k:] % 3)
    return a


CASES = {
    "plain": (np.matmul, "f4", (37, 300), (300, 53)),
    "transposed": (lambda a, b: a.T @ b.T, "f8", (41, 35), (29, 41)),
    "strided": (lambda a, b: (a[::-2] @ b[:, ::3] + a[0, :19]).T, "f4", (70, 270), (270, 57)),
    "blocks": (np.matmul, "f4", (150, 17), (17, 140)),
    "batched": (np.matmul, "f4", (5, 1, 9, 20), (7, 20, 11)),
    "long": (lambda a, b: a.T @ b + 1, "f4", (8300, 5), (8300, 6)),
    "complex": (lambda a, b: a @ b.conj().T, "c8", (21, 270), (19, 270)),
    "half": (np.matmul, "f2", (33, 40), (40, 35)),
    "wrapping": (np.matmul, "i1", (33, 280), (280, 35)),
    "logical": (np.matmul, "?", (33, 280), (280, 35)),
    "min_plus": (lambda a, b: (a[:, :, None] + b).min(1), "f4", (20, 270), (270, 21)),
    "position": (lambda a, b: (a[:, :, None] + b).argmax(1), "f4", (20, 270), (270, 21)),
    "convolution": (convolution, "f4", (2, 9, 15, 18), (7, 9, 3, 3)),
    "matrix_vector": (lambda a, v: a @ v + 1, "f4", (3, 39, 1100), (1100,)),
    "vector_matrix": (np.matmul, "f8", (530,), (530, 77)),
    "filter": (lambda x, w: np.convolve(x, w, "same"), "f4", (1003,), (37,)),
    "in_place": (elimination, "i4", (130, 130)),
}


def check(name, device, step):
    """Under one in `step` of those schedules. A GPU has none, and runs its own choice."""
    fn, dtype, *shapes = CASES[name]
    arguments, numbers = whole_numbers(dtype, *shapes), itertools.count()

    def wanted(schedule):
        return schedule.strategy in ("packed", "direct", "dots") and next(numbers) % step == 0

    if device.target.cpu:
        check_schedules(fn, *arguments, device=device, wanted=wanted)
    else:
        np.testing.assert_array_equal(cw.jit(fn, device=device)(*arguments), fn(*arguments))


@pytest.mark.parametrize("name", only(["long", "convolution"], CASES))
def test_the_first_schedule_gives_numpys_results(name, device):
    check(name, device, step=1000)


@pytest.mark.long
@pytest.mark.parametrize("target", [CPU, AVX2, NEON], ids=["avx512", "avx2", "neon"])
@pytest.mark.parametrize("name", CASES)
def test_other_schedules_and_registers_give_them_too(name, target, device):
    fields = {key: getattr(target, key) for key in ("registers", "register_bytes")}
    room = min(target.local_bytes, device.target.local_bytes)
    check(name, device.with_target(**fields, local_bytes=room), step=3)


@pytest.mark.parametrize(("target", "tile"), [(CPU, (8, 16)), (AVX2, (4, 8)), (NEON, (8, 4))])
def test_a_tile_fills_the_registers(target, tile):
    a = np.empty((1000, 1000), np.float32)
    ((first, *_),) = listed(np.matmul, a, a, target=target)
    assert (first.strategy, first["rows"], first["lanes"], first["vectors"]) == ("packed", *tile, 3)


def powers(a, b, v):
    p = a.copy()
    for _ in range(len(a)):
        p += p @ a % 5 - p @ b.T % 7
        p %= 3
        v = p @ v % 5
    return p, v


def test_a_thread_that_runs_a_loop_tiles_its_products(device):
    arguments = whole_numbers("f8", (27, 27), (27, 27), (27,))
    for result, wanted in zip(cw.jit(powers, device=device)(*arguments), powers(*arguments)):
        np.testing.assert_array_equal(result, wanted)
    lowered = cw.jit(powers).lower(*arguments, target="cpu")
    assert "strategy steps" in lowered.ir("kernel")
    assert lowered.source.count("fma(") >= 16


def test_rows_do_not_run_a_loop_of_large_products_each_alone():
    def power(a):
        p = a
        for _ in range(len(a)):
            p = p @ a
        return p

    assert "strategy packed" in cw.jit(power).lower(np.empty((300, 300)), target="cpu").ir("kernel")


def test_a_gpu_aligns_windows_that_begin_before_the_signal(device):
    fn, dtype, *shapes = CASES["filter"]
    x, w = (abs(each) + 1 for each in whole_numbers(dtype, *shapes))
    gpu = device.with_target(cpu=False, vector_bytes=16, ptx=False, max_group=256, units=132)
    np.testing.assert_array_equal(cw.jit(fn, device=gpu)(x, w), fn(x, w))


def test_a_long_filter_multiplies_nothing_beyond_the_ends(device):
    x, w = whole_numbers("f4", (200,), (40,))
    x, w[3] = abs(x) + 1, np.inf
    for mode in ("full", "same"):
        found = cw.jit(lambda x, w, mode=mode: np.convolve(x, w, mode), device=device)(x, w)
        np.testing.assert_array_equal(found, np.convolve(x, w, mode))


def test_only_a_contraction_uses_fma():
    a = np.empty((100, 100), np.float32)
    assert "fma(" in cw.jit(np.matmul).lower(a, a, target="cpu").source
    written = cw.jit(lambda a, b: (a[:, :, None] * b).sum(1)).lower(a, a, target="cpu")
    assert "packed" in written.ir("kernel")
    assert "fma(" not in written.source
