"""The layers, losses and optimisers of neural networks, without their matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Operand, Problem


def wide(x: Any) -> Any:
    return x.astype(np.float32) if x.itemsize == 2 else x


def _activations(d: Draw, moved: float) -> tuple[int, ...]:
    rows, tokens = d.shape(moved, None, (32, 16384)), d.shape(moved, None, (64, 2048), (64, 4096))
    return d.choice(rows, tokens)


def softmax(x: Any, axis: int, log: bool) -> Any:
    shifted = wide(x) - np.max(wide(x), axis=axis, keepdims=True)
    total = np.sum(np.exp(shifted), axis=axis, keepdims=True)
    return (shifted - np.log(total) if log else np.exp(shifted) / total).astype(x.dtype)


def draw_softmax(d: Draw) -> Problem:
    dtype = d.any_float()
    moved = 2 * dtype.itemsize
    shape, axis = d.choice(
        (d.shape(moved, None, (8, 60000)), -1),
        (_activations(d, moved), -1),
        (d.shape(moved, None, (3, 150), (32, 256), (32, 256)), 1),
        (d.shape(moved, (8, 4096), None), 0),
    )
    return Problem(softmax, [d.array(shape, dtype, -2, 2)], {"axis": axis, "log": d.chance(0.3)})


def masked_softmax(scores: Any, causal: bool) -> Any:
    rows, columns = np.arange(scores.shape[-2]), np.arange(scores.shape[-1])
    seen = columns <= rows[:, None] if causal else np.abs(columns - rows[:, None]) < 48
    return softmax(np.where(seen, wide(scores) * 0.125, -1e9), -1, False).astype(scores.dtype)


def draw_masked_softmax(d: Draw) -> Problem:
    dtype = d.any_float()
    length = min(d.extent(64, 2048), int((d.scale / 16) ** 0.5))
    scores = d.array(d.shape(2 * dtype.itemsize, None, length, length), dtype, -8, 8)
    return Problem(masked_softmax, [scores], {"causal": d.chance(0.7)})


def cross_entropy(logits: Any, labels: Any, mean: bool) -> Any:
    x = wide(logits)
    top = np.max(x, axis=1, keepdims=True)
    normaliser = np.log(np.sum(np.exp(x - top), axis=1)) + top[:, 0]
    losses = normaliser - x[np.arange(x.shape[0]), labels]
    return np.mean(losses) if mean else losses


def draw_cross_entropy(d: Draw) -> Problem:
    dtype = d.any_float()
    rows, classes = d.shape(dtype.itemsize, None, (10, 60000))
    labels = Operand((rows,), d.choice("i4", "i8"), 0, classes)
    logits = d.array((rows, classes), dtype, -4, 4)
    return Problem(cross_entropy, [logits, labels], {"mean": d.chance(0.6)})


def pointwise_loss(guess: Any, truth: Any, kind: str, axis: int | None) -> Any:
    p, y = wide(guess), wide(truth)
    if kind == "huber":
        terms = np.where(np.abs(p - y) < 0.5, 0.5 * (p - y) ** 2, 0.5 * (np.abs(p - y) - 0.25))
    elif kind == "logistic":
        terms = np.maximum(p, 0) - p * y + np.log1p(np.exp(-np.abs(p)))
    else:
        terms = (p - y) ** 2
    return np.mean(terms, axis=axis)


def draw_pointwise_loss(d: Draw) -> Problem:
    dtype = d.any_float()
    shape = d.shape(2 * dtype.itemsize, None, (4, 4096))
    settings = {"kind": d.choice("huber", "logistic", "squared"), "axis": d.choice(None, 0, 1)}
    return Problem(pointwise_loss, [d.array(shape, dtype), d.array(shape, dtype, 0, 1)], settings)


def layer_norm(x: Any, residual: Any, gain: Any, centre: bool) -> Any:
    h = wide(x) + wide(residual)
    if centre:
        h = h - np.mean(h, axis=-1, keepdims=True)
    return (h / np.sqrt(np.mean(h * h, axis=-1, keepdims=True) + 1e-5) * wide(gain)).astype(x.dtype)


def draw_layer_norm(d: Draw) -> Problem:
    dtype = d.any_float()
    shape = _activations(d, 3 * dtype.itemsize)
    operands = [*d.arrays(2, shape, dtype), Operand(shape[-1:], dtype)]
    return Problem(layer_norm, operands, {"centre": d.chance(0.5)})


def standardize(x: Any, axes: tuple[int, ...]) -> Any:
    mean = np.mean(wide(x), axis=axes, keepdims=True)
    variance = np.var(wide(x), axis=axes, keepdims=True)
    return ((wide(x) - mean) / np.sqrt(variance + 1e-5)).astype(x.dtype)


def draw_batch_norm(d: Draw) -> Problem:
    """Over the batch or over each instance, with the channels first or last."""
    dtype = d.any_float()
    n, c, h, w = d.shape(2 * dtype.itemsize, None, (16, 512), (7, 112), (7, 112))
    first, last = (n, c, h, w), (n, h, w, c)
    shape, axes = d.choice((first, (0, 2, 3)), (last, (0, 1, 2)), (first, (2, 3)), (last, (1, 2)))
    return Problem(standardize, [d.array(shape, dtype)], {"axes": axes})


def group_norm(x: Any, gain: Any, groups: int) -> Any:
    n, c, h, w = x.shape
    grouped = standardize(x.reshape(n, groups, c // groups, h, w), (2, 3, 4))
    return grouped.reshape(n, c, h, w) * gain[:, None, None]


def draw_group_norm(d: Draw) -> Problem:
    dtype, groups = d.any_float(), d.choice(4, 8, 32)
    n, _, c, h, w = d.shape(2 * dtype.itemsize, None, groups, (2, 20), (8, 96), (8, 96))
    operands = [d.array((n, groups * c, h, w), dtype), Operand((groups * c,), dtype)]
    return Problem(group_norm, operands, {"groups": groups})


def gated_activation(x: Any, bias: Any, kind: str) -> Any:
    y, half = wide(x) + wide(bias), x.shape[-1] // 2
    gate, value = y[..., :half], y[..., half:]
    if kind == "silu":
        gate = gate / (1 + np.exp(-gate))
    else:
        gate = 0.5 * gate * (1 + np.tanh(0.7978845608 * (gate + 0.044715 * gate * gate * gate)))
    return (gate * value).astype(x.dtype)


def draw_gated_activation(d: Draw) -> Problem:
    dtype = d.any_float()
    *outer, half = _activations(d, 3 * dtype.itemsize)
    operands = [d.array((*outer, 2 * half), dtype, -3, 3), Operand((2 * half,), dtype)]
    return Problem(gated_activation, operands, {"kind": d.choice("silu", "gelu")})


def rotary(x: Any, cos: Any, sin: Any, interleaved: bool) -> Any:
    y, half = wide(x), x.shape[-1] // 2
    a, b = (y[..., 0::2], y[..., 1::2]) if interleaved else (y[..., :half], y[..., half:])
    turned = [a * cos - b * sin, a * sin + b * cos]
    joined = np.stack(turned, axis=-1) if interleaved else np.concatenate(turned, axis=-1)
    return joined.reshape(x.shape).astype(x.dtype)


def draw_rotary(d: Draw) -> Problem:
    dtype = d.any_float()
    *outer, length, half = d.shape(4 * dtype.itemsize, None, (4, 32), (128, 2048), (16, 64))
    angles = Operand((length, half), "f8" if dtype == "f8" else "f4")
    operands = [d.array((*outer, length, 2 * half), dtype), angles, angles]
    return Problem(rotary, operands, {"interleaved": d.chance(0.5)})


def pool(x: Any, side: int, channels_last: bool, largest: bool) -> Any:
    if channels_last:
        n, h, w, c = x.shape
        blocks, axes = x.reshape(n, h // side, side, w // side, side, c), (2, 4)
    else:
        n, c, h, w = x.shape
        blocks, axes = x.reshape(n, c, h // side, side, w // side, side), (3, 5)
    if largest:
        return np.max(blocks, axis=axes)
    return np.mean(wide(blocks), axis=axes).astype(x.dtype)


def draw_pool(d: Draw) -> Problem:
    dtype, side, last = d.any_float(), d.choice(2, 2, 3, 4), d.chance(0.5)
    n, c, h, w = d.shape(dtype.itemsize * (side**2 + 1), None, (3, 256), (7, 112), (7, 112))
    shape = (n, h * side, w * side, c) if last else (n, c, h * side, w * side)
    settings = {"side": side, "channels_last": last, "largest": d.chance(0.6)}
    return Problem(pool, [d.array(shape, dtype)], settings)


def adamw(weight: Any, gradient: Any, m: Any, v: Any) -> Any:
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient**2
    return weight - 1e-3 * ((m / 0.65) / (np.sqrt(v / 0.01) + 1e-8) + 0.01 * weight), m, v


def clipped_momentum(weight: Any, gradient: Any, velocity: Any) -> Any:
    scale = np.minimum(100 / np.sqrt(np.sum(gradient * gradient)), 1.0)
    velocity = 0.9 * velocity + scale * gradient
    return weight - 0.1 * velocity, velocity


def draw_optimiser(d: Draw) -> Problem:
    dtype, count = d.real(), d.choice(4, 3)
    moved = (2 * count - 1) * dtype.itemsize
    shape = d.choice(d.shape(moved, None), d.shape(moved, None, (256, 8192)))
    return Problem(adamw if count == 4 else clipped_momentum, d.arrays(count, shape, dtype, 0, 1))


def quantize(x: Any, group: int) -> Any:
    blocks = wide(x).reshape(x.shape[0], -1, group)
    scale = np.max(np.abs(blocks), axis=-1, keepdims=True) / 127
    return np.round(blocks / scale).astype(np.int8).reshape(x.shape), scale[..., 0]


def draw_quantize(d: Draw) -> Problem:
    """With a scale for each small group, or for each row."""
    dtype, group = d.any_float(), d.choice(32, 32, 64, 128)
    rows, groups, _ = d.shape(dtype.itemsize + 1, None, (8, 128), group)
    settings = {"group": d.choice(group, group, groups * group)}
    # Of 16-bit data, many quotients lie exactly between two integers.
    ties = 1e-2 if dtype.itemsize == 2 else 1e-4
    return Problem(quantize, [d.array((rows, groups * group), dtype)], settings, ties=ties)


def dequantize(packed: Any, scale: Any) -> Any:
    nibbles = np.stack([packed & 15, packed >> 4], axis=-1).reshape(*scale.shape, -1)
    return ((nibbles.astype(scale.dtype) - 8) * scale[..., None]).reshape(packed.shape[0], -1)


def draw_dequantize(d: Draw) -> Problem:
    dtype, group = np.dtype(d.choice("f2", "f4")), d.choice(32, 64, 128)
    rows, groups, _ = d.shape(dtype.itemsize + 0.5, None, (8, 128), group)
    packed = d.array((rows, groups * group // 2), "u1", 0, 256)
    return Problem(dequantize, [packed, Operand((rows, groups), dtype, 0.1, 1)])
