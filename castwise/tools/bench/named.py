"""Programs at fixed shapes, each of which stands for a kind that is hard to schedule."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from castwise.tools.bench.families import GPU_SIZE
from castwise.tools.bench.families.networks import standardize
from castwise.tools.bench.problem import Operand, Problem

_FLOATS: dict[str, Any] = {"f32": "f4", "f64": "f8", "f16": "f2", "bf16": ml_dtypes.bfloat16}
GRID, BINS = 65536, 1000


def gravity(position: Any, mass: Any) -> Any:
    d = position[None] - position[:, None]
    r2 = np.sum(d * d, axis=-1) + 1e-2
    return np.sum(d * (mass / (r2 * np.sqrt(r2)))[..., None], axis=1)


def channels_first(x: Any) -> Any:
    return np.transpose(x, (0, 3, 1, 2)).astype(np.float32) / 255


def embedding(table: Any, index: Any) -> Any:
    return table[index] * 2


def matmul(a: Any, b: Any) -> Any:
    # NumPy has no product of bfloat16, and so answers in float32.
    return (a @ b).astype(a.dtype) if a.itemsize == 2 else a @ b


def mlp(x: Any, a: Any, b: Any) -> Any:
    return np.maximum(x @ a, 0) @ b


def attention(q: Any, k: Any, v: Any) -> Any:
    s = q @ np.transpose(k, (0, 2, 1)) * 0.125
    e = np.exp(s - np.max(s, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True) @ v


def cumsum(x: Any) -> Any:
    return np.cumsum(x, axis=-1)


def heat_step(t: Any) -> Any:
    around = np.roll(t, 1, 0) + np.roll(t, -1, 0) + np.roll(t, 1, 1) + np.roll(t, -1, 1)
    return t + 0.1 * (around - 4 * t)


def heat(t: Any, steps: int) -> Any:
    for _ in range(steps):
        t = heat_step(t)
    return t


def scatter_add(index: Any, weight: Any) -> Any:
    grid = np.zeros(GRID, weight.dtype)
    np.add.at(grid, index, weight)
    return grid


def histogram(x: Any) -> Any:
    return np.histogram(x, BINS, (-1, 1))[0]


def sort(x: Any) -> Any:
    return np.sort(x)


def fft2(z: Any) -> Any:
    return np.fft.fft2(z)


def _single(*shape: int) -> Operand:
    return Operand(shape, np.float32)


def _heat(side: int) -> Problem:
    return Problem(heat, [_single(side, side)], {"steps": 200}, work=200 * side * side)


def _kinds(size: int) -> dict[str, Problem]:
    def part(extent: int) -> int:
        return max(extent * size // GPU_SIZE, 2)

    def side(extent: int) -> int:
        return math.isqrt(extent * extent * size // GPU_SIZE)

    bodies, words = side(16000), part(50257)
    masses, tokens = Operand((bodies,), "f4", 0), Operand((part(65536),), "i4", 0, words)
    cells = Operand((part(2**22),), "i4", 0, GRID)
    images = Operand((part(256), 224, 224, 3), "u1", 0, 255)
    layers = [_single(part(8192), 784), _single(784, 1000), _single(1000, 10)]
    return {
        "gravity": Problem(gravity, [_single(bodies, 3), masses], work=3 * bodies**2),
        "channels_first": Problem(channels_first, [images]),
        "batch_norm": Problem(standardize, [_single(part(128), 160, 56, 56)], {"axes": (0, 2, 3)}),
        "embedding": Problem(embedding, [_single(words, 768), tokens]),
        "mlp": Problem(mlp, layers, product=True),
        "attention": Problem(attention, [_single(32, side(1024), 64)] * 3, product=True),
        "cumsum_rows": Problem(cumsum, [_single(part(16384), 4096)]),
        "cumsum_flat": Problem(cumsum, [_single(size)]),
        "heat": _heat(side(4096)),
        "heat_small": _heat(256),
        "scatter_add": Problem(scatter_add, [cells, _single(part(2**22))]),
        "histogram": Problem(histogram, [_single(part(2**24))], ties=0.05),
        "sort": Problem(sort, [_single(part(2**24))]),
        "fft2": Problem(fft2, [Operand((side(4096),) * 2, np.complex64)]),
    }


def _products(size: int) -> dict[str, Problem]:
    """Of side 4,096 on a GPU and 1,024 on a CPU, the primes below those, and 4,000 and 1,000."""
    side = max(4096 * size // GPU_SIZE, 32)
    plain = side * 1000 // 1024
    found = {}
    for name, dtype in _FLOATS.items():
        a, turned = Operand((plain, plain), dtype), Operand((plain, plain), dtype, order=(1, 0))
        variants = {
            "": [Operand((side, side), dtype)] * 2,
            "_odd": [Operand((side - 3, side - 3), dtype)] * 2,
        }
        if name in ("f32", "f64"):
            batch = Operand((4, plain, plain), dtype)
            variants |= {"_at_b": [turned, a], "_a_bt": [a, turned], "_batched": [batch] * 2}
        for suffix, operands in variants.items():
            found[f"matmul_{name}{suffix}"] = Problem(matmul, operands, product=True)
    return found


def named(name: str, size: int) -> Problem:
    return replace((_kinds(size) | _products(size))[name], name=name)


NAMES = (*_kinds(GPU_SIZE), *_products(GPU_SIZE))
FOR_GPU = tuple(name for name in NAMES if not name.endswith(("_at_b", "_a_bt", "_batched")))
FOR_CPU = tuple(name for name in NAMES if name.startswith(("matmul_f32", "matmul_f64")))
"""NumPy has no BLAS for the other floats."""
