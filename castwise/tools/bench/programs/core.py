"""Fifteen programs, each of which stands for one kind of loop."""

import math

import numpy as np

from castwise.tools.bench.programs.program import Array, Programs, dominant

PROGRAMS = Programs()


@PROGRAMS.add(lambda r, n, steps: (r.random(n), steps), (2000, 20_000), (23, 30))
def rod(heat: Array, steps: int) -> None:
    """Many cheap steps, in place."""
    for _ in range(steps):
        heat[1:-1] += 0.2 * (heat[2:] - 2 * heat[1:-1] + heat[:-2])
        heat[0] = heat[1]


@PROGRAMS.add(lambda r, n: (np.zeros((n, n)), r.random((n, n)), 2e-3), (96,), (7,))
def relax(field: Array, source: Array, tolerance: float) -> int:
    """An inner loop within one that runs until it converges."""
    rounds, change = 0, 1.0
    while change > tolerance and rounds < 300:
        before = np.abs(field).sum()
        for _ in range(10):
            field[1:-1, 1:-1] = 0.25 * (
                field[2:, 1:-1]
                + field[:-2, 1:-1]
                + field[1:-1, 2:]
                + field[1:-1, :-2]
                + source[1:-1, 1:-1]
            )
            field[:, 0], field[-1] = field[:, 1], 0
        change = 1 - before / np.abs(field).sum()
        rounds += 1
    return rounds


def laplace(x: Array) -> Array:
    p = np.pad(x, 1)
    return 4.01 * x - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]


@PROGRAMS.add(lambda r, n: (r.standard_normal((n, n)),), (200,), (7,))
def conjugate_gradient(b: Array) -> Array:
    x, residual, direction, size = np.zeros_like(b), b.copy(), b.copy(), np.vdot(b, b)
    for _ in range(b.size):
        image = laplace(direction)
        step = size / np.vdot(direction, image)
        x += step * direction
        residual -= step * image
        size, before = np.vdot(residual, residual), size
        if math.sqrt(size) < 1e-10:
            break
        direction = residual + size / before * direction
    return x


def predation(y: Array, k: Array) -> Array:
    return np.array([k[0] * y[0] - k[1] * y[0] * y[1], k[2] * y[0] * y[1] - k[3] * y[1]])


@PROGRAMS.add(
    lambda r, n: (np.array([1.1, 0.4, 0.1, 0.4]), np.array([10.0, 5.0]), 10 * r.random((n, 2))),
    (500,),
    (25,),
)
def misfit(k: Array, y: Array, seen: Array, h: float = 0.02) -> Array:
    """A tiny state and many steps. Users want its gradient in `k`."""
    loss = 0
    for row in seen:
        a = predation(y, k)
        b = predation(y + h / 2 * a, k)
        c = predation(y + h / 2 * b, k)
        y = y + h / 6 * (a + 2 * b + 2 * c + predation(y + h * c, k))
        loss += np.sum((y - row) ** 2)
    return loss


@PROGRAMS.add(lambda r, n, steps: (np.linspace(80, 120, n), steps), (200, 1000), (5, 21))
def american_put(strikes: Array, steps: int) -> Array:
    """The carried arrays shrink at each step."""
    up = np.exp(0.2 / np.sqrt(steps))
    price = 100 * up ** np.arange(-steps, steps + 1, 2)
    value = np.maximum(strikes[:, None] - price, 0)
    for _ in range(steps):
        price = price[:-1] * up
        value = np.maximum((value[:, 1:] + up * value[:, :-1]) / (1 + up), strikes[:, None] - price)
    return value[:, 0]


@PROGRAMS.add(lambda r, *shape: (r.random(shape), r.random(shape) + 3), (128, 128, 160), (3, 5, 21))
def column_solve(rhs: Array, diagonal: Array) -> None:
    """Sweeps up and down the last axis; every column is independent."""
    for k in range(1, rhs.shape[2]):
        diagonal[:, :, k] -= 1 / diagonal[:, :, k - 1]
        rhs[:, :, k] -= rhs[:, :, k - 1] / diagonal[:, :, k - 1]
    rhs[:, :, -1] /= diagonal[:, :, -1]
    for k in reversed(range(rhs.shape[2] - 1)):
        rhs[:, :, k] = (rhs[:, :, k] - rhs[:, :, k + 1]) / diagonal[:, :, k]


@PROGRAMS.add(lambda r, n: (dominant(r, n), r.random(n)), (300,), (19,))
def eliminate(a: Array, b: Array) -> None:
    """Slices whose length follows the index, some of them empty."""
    for k in range(len(b)):
        factor = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= np.outer(factor, a[k, k:])
        b[k + 1 :] -= factor * b[k]
    for k in range(len(b) - 1, -1, -1):
        b[k] = (b[k] - a[k, k + 1 :] @ b[k + 1 :]) / a[k, k]


@PROGRAMS.add(lambda r, n: (np.tril(dominant(r, n)),), (200,), (19,))
def invert_triangle(low: Array) -> Array:
    """A product of slices for each element. Only the outer loop's steps are independent."""
    out = np.zeros_like(low)
    for column in range(len(low)):
        out[column, column] = 1 / low[column, column]
        for row in range(column + 1, len(low)):
            out[row, column] = (
                -np.dot(low[row, column:row], out[column:row, column]) / low[row, row]
            )
    return out


@PROGRAMS.add(lambda r, n, sweeps: (r.random((n, n)), sweeps), (100, 20), (21, 3))
def smooth_in_order(grid: Array, sweeps: int) -> None:
    """Each element needs the new values before it."""
    for _ in range(sweeps):
        for i in range(1, grid.shape[0] - 1):
            for j in range(1, grid.shape[1] - 1):
                grid[i, j] = (grid[i - 1, j] + grid[i, j - 1] + grid[i + 1, j] + grid[i, j + 1]) / 4


def penalty(a: int, b: int) -> int:
    if a == b:
        return 0
    return 1 if a + b == 3 else 2


@PROGRAMS.add(
    lambda r, m, n: (r.integers(0, 4, m), r.integers(0, 4, n)), (400, 500), (19, 23), scaled=2
)
def edit_distance(a: Array, b: Array) -> Array:
    """Python's min, and branches inside a helper."""
    cost = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            cost[i + 1, j + 1] = min(
                cost[i, j] + penalty(x, y), cost[i, j + 1] + 1, cost[i + 1, j] + 1
            )
    return cost[-1, -1]


@PROGRAMS.add(
    lambda r, m, n: (np.linspace(-2, 1, m), np.linspace(-1, 1, n)), (150, 100), (21, 18), scaled=2
)
def escape_times(xs: Array, ys: Array) -> Array:
    """Independent points, each with a loop of its own length."""
    out = np.empty((len(ys), len(xs)), np.int32)
    for i in range(len(ys)):
        for j in range(len(xs)):
            x = y = 0.0
            count = 0
            while count < 100 and x * x + y * y <= 4:
                x, y = x * x - y * y + xs[j], 2 * x * y + ys[i]
                count += 1
            out[i, j] = count
    return out


@PROGRAMS.add(lambda r, n: (r.integers(0, 256, n, dtype=np.uint8),), (100_000,), (101,))
def checksum(data: Array) -> int:
    """Integers and bits, strictly in order."""
    state = 1
    for byte in data:
        state = (state * 33 ^ int(byte)) & 0xFFFFFF
        if state & 1:
            state = state >> 1 | 0x800000
    return state


@PROGRAMS.add(
    lambda r, n, cuts: (r.random(n), np.sort(r.integers(0, n, cuts))),
    (10**6, 20_000),
    (90, 31),
    scaled=2,
)
def segment_norms(values: Array, edges: Array) -> Array:
    """Slice bounds that come from data."""
    out = np.zeros(len(edges) - 1)
    for k, (start, stop) in enumerate(zip(edges[:-1], edges[1:])):
        if stop == start:
            continue
        out[k] = np.linalg.norm(values[start:stop])
    return out


@PROGRAMS.add(
    lambda r, n, channels, filters: (
        r.random((n, 66, 66, channels), np.float32),
        r.random((3, 3, channels, filters), np.float32),
    ),
    (8, 8, 16),
    (1, 2, 2),
)
def filter_bank(images: Array, weights: Array) -> Array:
    """A loop over pixels, with a small array expression for each."""
    out = np.empty((len(images), 64, 64, weights.shape[-1]), images.dtype)
    for y in range(64):
        for x in range(64):
            out[:, y, x] = (images[:, y : y + 3, x : x + 3, :, None] * weights).sum(axis=(1, 2, 3))
    return out


@PROGRAMS.add(
    lambda r, n, level: (r.standard_normal(n) + 0.01, float(level)),
    (300_000, 2500),
    (2000, 5),
    scaled=2,
)
def first_passage(steps: Array, level: float) -> tuple[int, Array]:
    """A list that grows at each step of a loop, and an early return."""
    position, means = 0.0, []
    for block in steps.reshape(1000, -1):
        means.append(block.mean())
    for k in range(len(steps)):
        position += steps[k]
        if position > level:
            return k, np.array(means)
    return -1, np.array(means)
