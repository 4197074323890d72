"""Colours, layouts and filters of images, which are mostly bytes with a few channels."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Operand, Problem


def _photos(d: Draw, moved: float, channels: int = 3) -> tuple[int, ...]:
    """One large picture or a batch of small ones. `moved` is for each pixel."""
    batch = d.shape(moved, None, (96, 1080), (96, 1920))
    return (*d.choice(d.shape(moved, None, None), batch), channels)


def grey(image: Any, as_bytes: bool) -> Any:
    x = image.astype(np.float32)
    luma = 0.299 * x[..., 0] + 0.587 * x[..., 1] + 0.114 * x[..., 2]
    return (luma + 0.5).astype(np.uint8) if as_bytes else luma / 255


def draw_grey(d: Draw) -> Problem:
    as_bytes, channels = d.chance(0.5), d.choice(3, 3, 4)
    image = d.array(_photos(d, channels + (1 if as_bytes else 4), channels), "u1", 0, 256)
    return Problem(grey, [image], {"as_bytes": as_bytes}, ties=2e-3)


def to_ycbcr(image: Any) -> Any:
    r, g, b = image[..., 0], image[..., 1], image[..., 2]
    y = 0.299 * r + 0.587 * g + 0.114 * b
    return np.stack([y, 0.564 * (b - y) + 0.5, 0.713 * (r - y) + 0.5], axis=-1)


def saturate(image: Any) -> Any:
    value = np.max(image, axis=-1, keepdims=True)
    saturation = (value - np.min(image, axis=-1, keepdims=True)) / (value + 1e-3)
    return np.clip(value - (value - image) * (1.5 - 0.5 * saturation), 0, 1)


def to_linear(image: Any) -> Any:
    return np.where(image <= 0.04045, image / 12.92, ((image + 0.055) / 1.055) ** 2.4)


def draw_colour_space(d: Draw) -> Problem:
    dtype = d.real()
    image = d.array(_photos(d, 6 * dtype.itemsize), dtype, 0, 1)
    return Problem(d.choice(to_ycbcr, saturate, to_linear), [image])


def to_planes(images: Any, mean: Any, deviation: Any) -> Any:
    scaled = (images.astype(np.float32) / 255 - mean) / deviation
    return np.ascontiguousarray(np.transpose(scaled, (0, 3, 1, 2)))


def to_pixels(planes: Any) -> Any:
    levels = np.clip(planes * 127.5 + 128, 0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.transpose(levels, (0, 2, 3, 1)))


def draw_image_layout(d: Draw) -> Problem:
    n, h, w, c = d.shape(5, None, (64, 720), (64, 1280), d.choice(3, 3, 4))
    levels = Operand((c,), "f4", 0.2, 0.6)
    return d.choice(
        Problem(to_planes, [Operand((n, h, w, c), "u1", 0, 256), levels, levels]),
        Problem(to_pixels, [Operand((n, c, h, w), "f4")], ties=1e-4),
    )


def permute(x: Any, axes: tuple[int, ...]) -> Any:
    return np.ascontiguousarray(np.transpose(x, axes))


def draw_permute(d: Draw) -> Problem:
    dtype = np.dtype(d.choice("u1", "i2", "f2", "f4", "f4", "f8"))
    moved = 2 * dtype.itemsize
    shape, axes = d.choice(
        (d.shape(moved, None, None), (1, 0)),
        (d.shape(moved, None, (2, 16)), (1, 0)),
        (d.shape(moved, None, None, None), d.choice((2, 1, 0), (1, 2, 0), (2, 0, 1), (0, 2, 1))),
        (d.shape(moved, None, (128, 2048), (4, 32), (32, 128)), (0, 2, 1, 3)),
        (d.shape(moved, None, None, 3), (1, 0, 2)),
    )
    return Problem(permute, [Operand(shape, dtype, 0, 250)], {"axes": axes})


def patches(images: Any, side: int) -> Any:
    n, h, w, c = images.shape
    blocks = images.reshape(n, h // side, side, w // side, side, c)
    return np.transpose(blocks, (0, 1, 3, 2, 4, 5)).reshape(n, -1, side * side * c)


def upsample(images: Any, side: int) -> Any:
    return np.repeat(np.repeat(images, side, axis=1), side, axis=2)


def draw_resample(d: Draw) -> Problem:
    dtype, channels = np.dtype(d.choice("u1", "f2", "f4")), d.choice(1, 3, 3, 16)
    side, factor = d.choice(2, 8, 14, 16), d.choice(2, 2, 3, 4)
    n, h, w, _ = d.shape(2 * dtype.itemsize * side**2, None, (8, 64), (8, 64), channels)
    large = Operand((n, h * side, w * side, channels), dtype, 0, 250)
    shape = d.shape(dtype.itemsize * (1 + factor**2), None, (32, 512), (32, 512), channels)
    return d.choice(
        Problem(patches, [large], {"side": side}),
        Problem(upsample, [d.array(shape, dtype, 0, 250)], {"side": factor}),
    )


def composite(front: Any, back: Any) -> Any:
    alpha = front[..., 3:].astype(np.int32)
    mixed = front[..., :3].astype(np.int32) * alpha + back.astype(np.int32) * (255 - alpha)
    return ((mixed + 127) // 255).astype(np.uint8)


def draw_composite(d: Draw) -> Problem:
    *pixels, _ = _photos(d, 10)
    return Problem(composite, [Operand((*pixels, c), "u1", 0, 256) for c in (4, 3)])


def sobel(image: Any) -> Any:
    p = np.pad(image.astype(np.float32) if image.itemsize < 4 else image, 1, mode="edge")
    across = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    down = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.sqrt(across * across + down * down)


def draw_sobel(d: Draw) -> Problem:
    dtype = np.dtype(d.choice("u1", "i2", "f4", "f8"))
    shape = d.shape(dtype.itemsize + max(dtype.itemsize, 4), None, None)
    return Problem(sobel, [d.array(shape, dtype, 0, 256)])


def blur(image: Any, taps: tuple[float, ...], mode: Any) -> Any:
    h, w, reach = image.shape[0], image.shape[1], len(taps) // 2
    p = np.pad(image, [(reach, reach)] * 2 + [(0, 0)] * (image.ndim - 2), mode=mode)
    rows: Any = sum([tap * p[k : k + h] for k, tap in enumerate(taps)])
    return sum([tap * rows[:, k : k + w] for k, tap in enumerate(taps)])


def draw_blur(d: Draw) -> Problem:
    dtype, channels = d.real(), d.choice((), (3,))
    taps = d.choice((0.25, 0.5, 0.25), (0.0625, 0.25, 0.375, 0.25, 0.0625))
    image = d.array(d.shape(2 * dtype.itemsize, None, None, *channels), dtype, 0, 1)
    return Problem(blur, [image], {"taps": taps, "mode": d.choice("constant", "edge", "reflect")})


def morphology(image: Any, outline: bool) -> Any:
    p = np.pad(image, 1)
    rows = np.maximum(np.maximum(p[:-2], p[1:-1]), p[2:])
    grown = np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])
    return grown - image if outline else grown


def draw_morphology(d: Draw) -> Problem:
    dtype = np.dtype(d.choice("u1", "u1", "i2", "f4"))
    image = d.array(d.shape(2 * dtype.itemsize, None, None), dtype, 0, 256)
    return Problem(morphology, [image], {"outline": d.chance(0.5)})


def look_up(image: Any, table: Any) -> Any:
    return table[image.astype(np.int32)]


def draw_look_up(d: Draw) -> Problem:
    """A tone curve, or a map from levels to colours."""
    table, moved = d.choice(
        (Operand((256,), "u1", 0, 256), 2),
        (Operand((256,), "f4"), 5),
        (Operand((256, 3), "u1", 0, 256), 4),
        (Operand((256, 4), "f4"), 17),
    )
    return Problem(look_up, [d.array(d.shape(moved, None, None), "u1", 0, 256), table])
