"""Source stays short where unrolling and vectorizing would multiply it, and the results right."""

import copy
import functools
import itertools

import numpy as np
import pytest
from marks import only

import castwise as cw

RANDOM = np.random.default_rng(0)


def margins(x):
    modes = [{"mode": mode} for mode in ("wrap", "reflect", "symmetric")]
    modes += [{"mode": mode, "reflect_type": "odd"} for mode in ("reflect", "symmetric")]
    return np.stack([np.pad(x, ((1, 8), (11, 2)), **mode) for mode in modes])


def fluxes(depth, wet, planes):
    """Slices of a grid with a short last axis, written into the corners of larger tables."""
    total, n = np.zeros_like(depth), len(depth)
    for plane in planes:
        for east, up in np.ndindex(2, 2):
            step = np.diff(depth, axis=2)[1 + east : n - 1 + east, 2:-2]
            flux = np.tanh(step / (depth[1:-1, 2:-2, up : depth.shape[2] - 1 + up] + 3))
            plane[1:-1, 2:-2, 1:, east, up] = flux * wet[1:-1, 2:-2, 1:]
            total[1:-1, 2:-2, 1:] += flux * step
    return total


def grid(*more):
    return RANDOM.random((61, 59, 11, *more), np.float32)


CASES = {
    "margins": (margins, (RANDOM.integers(-9, 9, (2, 3)).astype(np.float32),)),
    "fluxes": (fluxes, (grid(), grid(), [grid(2, 2), grid(2, 2)])),
}


@pytest.mark.parametrize("name", only(["fluxes"], CASES))
def test_the_source_for_a_cpu_is_short(name):
    """With every row unrolled and every loop in vectors, they take 250 and 540 KB."""
    function, arguments = CASES[name]
    assert len(cw.jit(function).lower(*arguments, target="cpu").source) < 80_000


def test_a_long_kernel_gets_fewer_copies_on_a_gpu():
    def copies(steps):
        def mixed(a, b):
            return functools.reduce(lambda a, _: a * a + b.T, range(steps), a)

        square = np.empty((512, 512), np.float32)
        ir = cw.jit(mixed).lower(square, square, target="nvidia").ir("kernel")
        assert "f32[4]" in ir
        return ir.count("array.multiply") / steps

    assert copies(2) > copies(300) == 1


@pytest.mark.parametrize("name", only(["margins"], CASES))
def test_the_shorter_code_computes_the_same(name, device):
    function, arguments = CASES[name]
    ours, numpys = copy.deepcopy(arguments), copy.deepcopy(arguments)
    found, wanted = cw.jit(function, device=device)(*ours), function(*numpys)
    for result, expected in zip([found, *ours[-1]], [wanted, *numpys[-1]], strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-5, rtol=0)


def test_a_short_kernel_keeps_its_full_vectors():
    lowered = cw.jit(lambda x: x * x + 1).lower(np.ones(500, np.float32), target="cpu")
    assert "float16" in lowered.source


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    "dtype", only([np.int8, np.float32], [np.int8, np.float16, np.float32, np.int64])
)
def test_a_wide_load_that_crosses_the_ends_of_its_buffer(dtype, device):
    def joined(a, b):
        return np.concatenate([a, b[::-1], a]) + 1

    a, b = np.arange(37).astype(dtype), (np.arange(1003) % 90).astype(dtype)
    wide = device.with_target(cpu=True, vector_bytes=64)
    np.testing.assert_array_equal(cw.jit(joined, device=wide)(a, b), joined(a, b), strict=True)


@pytest.mark.oclgrind
@pytest.mark.parametrize("dtype", only([np.uint8], [np.uint8, np.float64]))
def test_short_rows_are_covered_by_vectors_that_overlap(dtype, device):
    def step(u):
        u[1:, 1:] += u[:-1, :-1] * 2
        return u[::2, 1:] - u[::2, :-1]

    compiled = cw.jit(step, device=device.with_target(cpu=True, vector_bytes=64))
    for row in (5, 8, 9, 12, 17, 64, 65):
        u = RANDOM.integers(0, 99, (70_000 // (row - 1), row)).astype(dtype)
        ours = u.copy()
        np.testing.assert_array_equal(compiled(ours), step(u), strict=True)
        np.testing.assert_array_equal(ours, u)


def test_an_update_in_place_of_short_rows_is_made_once(device):
    def planes(x):
        x = x.copy()
        for k in range(len(x)):
            x[k, :, :21] += 1
        return x

    compiled = cw.jit(planes, device=device.with_target(cpu=True, vector_bytes=64))
    x = np.zeros((20, 2000, 24), np.float32)
    assert "unordered" in compiled.lower(x).ir("kernel")
    np.testing.assert_array_equal(compiled(x), planes(x))


def test_the_short_rows_of_a_reduction_stay_unrolled():
    def softmax(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True)

    ir = cw.jit(softmax).lower(np.empty((50_000, 15), np.float32), target="cpu").ir("kernel")
    assert "strategy map" in ir and "strategy rows" not in ir


def test_short_rows_that_are_too_much_to_unroll_get_vectors_that_fit(device):
    def series(x):
        terms = itertools.accumulate(range(2, 150), lambda term, k: term * x + k, initial=x)
        total = functools.reduce(lambda total, term: total ^ term >> 3, terms)
        return total.sum(axis=1, dtype=np.int32), total.max(axis=1)

    x = RANDOM.integers(-99, 99, (4000, 11), np.int32)
    compiled = cw.jit(series, device=device.with_target(cpu=True, vector_bytes=64))
    assert "i32[8]" in compiled.lower(x).ir("kernel")
    np.testing.assert_array_equal(compiled(x), series(x))


def test_a_launch_that_stores_nothing_is_dropped(device):
    compiled = cw.compile(
        """func.func @f(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
          %out = kernel.alloc : f32[n]
          kernel.launch [i < n] {
            %a = kernel.load %x at i : f32
            kernel.store %a, %out at i
          }
          kernel.launch [i < n] { %b = kernel.load %x at i : f32 }
          func.return %out : !array.nd<f32[n]>
        }""",
        device=device,
    )
    assert compiled(np.float32([1, 2])).tolist() == [1, 2]
