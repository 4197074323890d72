"""Images and signals: convolutions by pixel, filters, transforms, histograms and checksums."""

import math

import numpy as np

from castwise.tools.bench.programs.program import Array, Programs

PROGRAMS = Programs()
f32 = np.float32


@PROGRAMS.add(lambda r, n: (r.random((n, n + 2)), r.random((5, 5))), (130,), (10,))
def convolve_by_elements(image: Array, kernel: Array) -> Array:
    height, width = image.shape
    reach = len(kernel) // 2
    out = np.zeros_like(image)
    for y in range(height):
        for x in range(width):
            total = 0.0
            for dy in range(-reach, reach + 1):
                for dx in range(-reach, reach + 1):
                    if 0 <= y + dy < height and 0 <= x + dx < width:
                        total += image[y + dy, x + dx] * kernel[reach - dy, reach - dx]
            out[y, x] = total
    return out


def convolve_layer(x: Array, weights: Array) -> Array:
    size = weights.shape[0]
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    out = np.empty((x.shape[0], height, width, weights.shape[3]), dtype=np.float32)
    for i in range(height):
        for j in range(width):
            patch = x[:, i : i + size, j : j + size, :]
            out[:, i, j, :] = np.tensordot(patch, weights, axes=3)
    return out


def pool_layer(x: Array) -> Array:
    out = np.empty((x.shape[0], x.shape[1] // 2, x.shape[2] // 2, x.shape[3]), dtype=x.dtype)
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            out[:, i, j, :] = x[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :].max(axis=(1, 2))
    return out


def network(rng: np.random.Generator, n: int, side: int, width: int) -> tuple[Array, ...]:
    shapes = (n, side, side, 3), (3, 3, 3, width), (3, 3, width, width)
    return tuple(rng.standard_normal(shape, f32) for shape in shapes)


@PROGRAMS.add(network, (16, 62, 16), (1, 24, 2))
def small_network(images: Array, first: Array, second: Array) -> Array:
    x = pool_layer(np.maximum(convolve_layer(images, first), 0))
    x = pool_layer(np.maximum(convolve_layer(x, second), 0))
    return x.reshape(len(x), -1)


@PROGRAMS.add(lambda r, n: (r.integers(0, 256, (n, n + 1), np.uint8), 2), (200,), (11,))
def dilate(image: Array, radius: int) -> Array:
    out = np.empty_like(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            top, left = max(y - radius, 0), max(x - radius, 0)
            out[y, x] = image[top : y + radius + 1, left : x + radius + 1].max()
    return out


@PROGRAMS.add(lambda r, n: (r.random((n, n + 1)),), (300,), (19,))
def dither(image: Array) -> None:
    height, width = image.shape
    for y in range(height - 1):
        for x in range(1, width - 1):
            old = image[y, x]
            image[y, x] = round(old)
            error = old - image[y, x]
            image[y, x + 1] += error * 7 / 16
            image[y + 1, x - 1] += error * 3 / 16
            image[y + 1, x] += error * 5 / 16
            image[y + 1, x + 1] += error / 16


@PROGRAMS.add(lambda r, n: (r.random((n, n + 3), f32), 0.25), (1000,), (19,))
def recursive_blur(image: Array, decay: float) -> Array:
    a = math.exp(-decay)
    out = image.copy()
    for j in range(1, out.shape[1]):
        out[:, j] = (1 - a) * out[:, j] + a * out[:, j - 1]
    for j in range(out.shape[1] - 2, -1, -1):
        out[:, j] = (1 - a) * out[:, j] + a * out[:, j + 1]
    for i in range(1, out.shape[0]):
        out[i] = (1 - a) * out[i] + a * out[i - 1]
    for i in range(out.shape[0] - 2, -1, -1):
        out[i] = (1 - a) * out[i] + a * out[i + 1]
    return out


@PROGRAMS.add(
    lambda r, n: (r.standard_normal(n), np.array([0.2, 0.4, 0.2]), np.array([1, -0.4, 0.2])),
    (200_000,),
    (41,),
)
def biquad(signal: Array, b: Array, a: Array) -> Array:
    out = np.empty_like(signal)
    first = second = 0.0
    for n, x in enumerate(signal):
        y = b[0] * x + first
        first = b[1] * x - a[1] * y + second
        second = b[2] * x - a[2] * y
        out[n] = y
    return out


@PROGRAMS.add(lambda r, n: (r.standard_normal(2 * n).view(np.complex128),), (2**14,), (32,))
def butterflies(z: Array) -> None:
    """A Fourier transform in place, which leaves the frequencies in bit-reversed order."""
    half = len(z) // 2
    while half >= 1:
        turns = np.exp(-1j * np.pi * np.arange(half) / half)
        for start in range(0, len(z) - 2 * half + 1, 2 * half):
            middle, stop = start + half, start + 2 * half
            difference = z[start:middle] - z[middle:stop]
            z[start:middle] += z[middle:stop]
            z[middle:stop] = difference * turns
        half //= 2


@PROGRAMS.add(lambda r, n: (r.standard_normal(n), 50, -3.0, 3.0), (300_000,), (200,))
def histogram(samples: Array, bins: int, low: float, high: float) -> Array:
    counts = np.zeros(bins, np.int64)
    for x in samples:
        if low <= x < high:
            counts[int((x - low) / (high - low) * bins)] += 1
    return counts


@PROGRAMS.add(lambda r, n, rings: (*r.random((2, n)), rings), (200_000, 200), (300, 19))
def radial_profile(values: Array, radius: Array, rings: int) -> Array:
    profile, step = np.zeros(rings), radius.max() / rings
    for k in range(rings):
        inside = (radius >= k * step) & (radius < (k + 1) * step)
        profile[k] = values[inside].mean()
    return profile


@PROGRAMS.add(lambda r, n: (r.integers(0, 256, n, np.uint8),), (100_000,), (37,))
def crc32(data: Array) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


@PROGRAMS.add(lambda r, n: (r.integers(0, 3, n, np.int16),), (400_000,), (43,))
def run_lengths(symbols: Array) -> tuple[Array, int]:
    lengths, runs = np.zeros(len(symbols), np.int32), 0
    for k in range(len(symbols)):
        if k == 0 or symbols[k] != symbols[k - 1]:
            runs += 1
        lengths[runs - 1] += 1
    return lengths, runs
