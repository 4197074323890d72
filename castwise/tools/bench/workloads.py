"""The programs that are timed. Their only globals are `np`, `f16` and `f32`, which peers rebind."""

from typing import Any

import numpy as np

f16, f32 = np.float16, np.float32


def masked_loss(gain: Any, done: Any) -> Any:
    return np.sum(gain * (1 - done.astype(np.int32)))


def tone_map(image: Any) -> Any:
    level = np.clip((image.astype(f32) + 0.25).astype(f16), 0, 1)
    curve = level.astype(f32) ** (1 / 2.2)
    return np.where(level > 0.5, np.abs(level).astype(f32), curve).astype(f16)


def phase_shift(z: Any, w: Any) -> Any:
    return np.exp(z) * np.conj(w)


def half_stats(x: Any) -> Any:
    return np.mean(np.sin(x), axis=0), np.var(x, axis=0)


def normalize_image(pixels: Any, mean: Any, scale: Any) -> Any:
    return ((pixels.astype(f32) / 255 - mean) * scale).astype(f16)


def bias_gelu(x: Any, bias: Any) -> Any:
    y = x + bias
    return 0.5 * y * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y * y * y)))


def softmax(x: Any) -> Any:
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    wide = x.astype(f32)
    centred = wide - np.mean(wide, axis=-1, keepdims=True)
    variance = np.mean(centred * centred, axis=-1, keepdims=True)
    return (centred / np.sqrt(variance + 1e-5) * weight + bias).astype(f16)


def column_sum(x: Any) -> Any:
    return np.sum(x, axis=0)


def top_class(scores: Any) -> Any:
    return np.argmax(scores, axis=1)


def nearest_centre(points: Any, centres: Any) -> Any:
    offset = points[:, None, :] - centres[None, :, :]
    return np.argmin(np.sum(offset * offset, axis=-1), axis=1)


def haversine(lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    h = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 12742.0 * np.arcsin(np.sqrt(h))


def adam_step(weight: Any, gradient: Any, m: Any, v: Any) -> Any:
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient * gradient
    return weight - 1e-3 * m / (np.sqrt(v) + 1e-8), m, v


def laplacian(u: Any) -> Any:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def add_transposed(a: Any, b: Any) -> Any:
    return a + b.T


def scale_half(x: Any) -> Any:
    return x * 1.5
