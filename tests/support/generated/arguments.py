"""Seeded arguments. This file is printed at the top of every repro, which uses its imports."""

import ml_dtypes
import numpy as np
from scipy import fft, linalg, ndimage, signal, sparse, spatial, special, stats  # noqa: F401

b8, f16, f32, f64, c64, c128 = map(np.dtype, ("?", "f2", "f4", "f8", "c8", "c16"))
i8, i16, i32, i64, u8, u16, u32, u64 = (np.dtype(f"{k}{n}") for k in "iu" for n in (1, 2, 4, 8))
bf16, c32 = np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.complex32)


def numbers(rng, shape, dtype, style):
    """`whole` numbers sum without rounding, so a lost element shows however long the sum is."""
    if dtype in (c32, c64, c128):
        parts = numbers(rng, (*shape, 2), {c32: f16, c64: f32, c128: f64}[dtype], style)
        return parts.view(dtype)[..., 0]
    if dtype == b8:
        return np.asarray(rng.random(shape) < 0.5)
    if style == "whole":
        return rng.integers(0 if dtype.kind == "u" else -3, 5, shape).astype(dtype)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        plain = rng.integers(max(low, -40), 100, shape, dtype)
        edges = np.array([low, high, low + 1, high - 1, 0, 1, 8 * dtype.itemsize, high // 3], dtype)
    else:
        plain = rng.uniform(0.1, 2, shape) if style == "positive" else rng.normal(0, 2, shape)
        largest = float(ml_dtypes.finfo(f32 if dtype == f64 else dtype).max)
        edges = np.array([0, 1, 0.5, 2.5, 1e-4, 300, 2e4, largest / 2, np.inf, np.nan])
        edges = np.concatenate([edges, -edges])
    odd = rng.random(shape) < (0.25 if style == "edges" else 0)
    return np.where(odd, rng.choice(edges, shape), plain).astype(dtype)


def make(seed, shape, dtype, style="normal", layout="c", growth=0):
    shape = tuple(extent + growth * (extent > growth) for extent in shape)
    values = numbers(np.random.default_rng(seed), shape, dtype, style).copy()
    if layout == "c" or not values.size or not shape:
        return values
    if layout == "broadcast":
        return np.broadcast_to(values[:1], shape)
    if layout == "swapped":
        return values.astype(dtype.newbyteorder()) if dtype not in (bf16, c32) else values
    home = {
        "fortran": lambda: np.empty(shape, dtype, order="F"),
        "rolled": lambda: np.moveaxis(np.empty((*shape[1:], shape[0]), dtype), -1, 0),
        "reversed": lambda: np.empty(shape, dtype)[::-1],
        "strided": lambda: np.empty((*shape[:-1], 2 * shape[-1]), dtype)[..., ::2],
        "offset": lambda: np.empty(values.size + 1, dtype)[1:].reshape(shape),
        "unaligned": lambda: np.empty(values.nbytes + 1, u8)[1:].view(dtype).reshape(shape),
    }[layout]()
    home[...] = values
    return home
