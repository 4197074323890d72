"""The core programs, rewritten for `jax.jit` with `fori_loop`, `while_loop`, `scan` and `vmap`.

Each keeps its original's algorithm. Independent loops are mapped, a slice of changing length is a
mask, and loops over single elements are unrolled 16 times. Each returns its result, and the new
value of each argument that the original writes, by position. Numbers are static.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from castwise.tools.bench.programs.program import Array

Returned = tuple[Any, dict[int, Array]]
_UNROLL = 16


def rod(heat: Array, steps: int) -> Returned:
    def step(_: Array, heat: Array) -> Array:
        inner = heat[1:-1] + 0.2 * (heat[2:] - 2 * heat[1:-1] + heat[:-2])
        return jnp.concatenate([inner[:1], inner, heat[-1:]])

    return None, {0: lax.fori_loop(0, steps, step, heat)}


def relax(field: Array, source: Array, tolerance: float) -> Returned:
    def sweep(_: Array, f: Array) -> Array:
        inner = f[2:, 1:-1] + f[:-2, 1:-1] + f[1:-1, 2:] + f[1:-1, :-2] + source[1:-1, 1:-1]
        f = f.at[1:-1, 1:-1].set(0.25 * inner)
        return f.at[:, 0].set(f[:, 1]).at[-1].set(0)

    def one_round(state: Any) -> Any:
        before, rounds, _ = state
        after = lax.fori_loop(0, 10, sweep, before)
        return after, rounds + 1, 1 - jnp.abs(before).sum() / jnp.abs(after).sum()

    field, rounds, _ = lax.while_loop(
        lambda state: (state[2] > tolerance) & (state[1] < 300), one_round, (field, 0, 1.0)
    )
    return rounds, {0: field}


def conjugate_gradient(b: Array) -> Returned:
    def step(state: Any) -> Any:
        count, x, residual, direction, before = state
        p = jnp.pad(direction, 1)
        image = 4.01 * direction - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]
        length = before / jnp.vdot(direction, image)
        residual = residual - length * image
        size = jnp.vdot(residual, residual)
        x = x + length * direction
        return count + 1, x, residual, residual + size / before * direction, size

    start = 0, jnp.zeros_like(b), b, b, jnp.vdot(b, b)
    final = lax.while_loop(lambda s: (s[0] < b.size) & (jnp.sqrt(s[4]) >= 1e-10), step, start)
    return final[1], {}


def misfit(k: Array, y: Array, seen: Array, h: float = 0.02) -> Returned:
    def predation(y: Array) -> Array:
        return jnp.array([k[0] * y[0] - k[1] * y[0] * y[1], k[2] * y[0] * y[1] - k[3] * y[1]])

    def step(y: Array, row: Array) -> Any:
        a = predation(y)
        b = predation(y + h / 2 * a)
        c = predation(y + h / 2 * b)
        y = y + h / 6 * (a + 2 * b + 2 * c + predation(y + h * c))
        return y, jnp.sum((y - row) ** 2)

    return lax.scan(step, y, seen)[1].sum(), {}


def american_put(strikes: Array, steps: int) -> Returned:
    up = jnp.exp(0.2 / jnp.sqrt(steps))

    def step(_: Array, state: Any) -> Any:
        price, value = state[0] * up, state[1]
        held = (jnp.roll(value, -1, axis=1) + up * value) / (1 + up)
        return price, jnp.maximum(held, strikes[:, None] - price)

    price = 100 * up ** jnp.arange(-steps, steps + 1, 2)
    _, value = lax.fori_loop(0, steps, step, (price, jnp.maximum(strikes[:, None] - price, 0)))
    return value[:, 0], {}


def column_solve(rhs: Array, diagonal: Array) -> Returned:
    def down(before: Any, level: Any) -> Any:
        now = level[0] - before[0] / before[1], level[1] - 1 / before[1]
        return now, now

    def up(after: Array, level: Any) -> Any:
        now = (level[0] - after) / level[1]
        return now, now

    levels = jnp.moveaxis(rhs, 2, 0), jnp.moveaxis(diagonal, 2, 0)
    zero = jnp.zeros(rhs.shape[:2])
    _, levels = lax.scan(down, (zero, zero + jnp.inf), levels)
    _, solved = lax.scan(up, zero, levels, reverse=True)
    return None, {0: jnp.moveaxis(solved, 0, 2), 1: jnp.moveaxis(levels[1], 0, 2)}


def eliminate(a: Array, b: Array) -> Returned:
    n = len(b)
    index = jnp.arange(n)

    def forward(k: Array, state: Any) -> Any:
        a, b = state
        factor = jnp.where(index > k, a[:, k] / a[k, k], 0)
        return a - jnp.outer(factor, jnp.where(index >= k, a[k], 0)), b - factor * b[k]

    def backward(step: Array, b: Array) -> Array:
        k = n - 1 - step
        return b.at[k].set((b[k] - jnp.where(index > k, a[k], 0) @ b) / a[k, k])

    a, b = lax.fori_loop(0, n, forward, (a, b))
    return None, {0: a, 1: lax.fori_loop(0, n, backward, b)}


def invert_triangle(low: Array) -> Returned:
    def solve(column: Array) -> Array:
        def step(row: Array, x: Array) -> Array:
            return x.at[row].set(((row == column) - low[row] @ x) / low[row, row])

        return lax.fori_loop(0, len(low), step, jnp.zeros(len(low)))

    return jax.vmap(solve, out_axes=1)(jnp.arange(len(low))), {}


def smooth_in_order(grid: Array, sweeps: int) -> Returned:
    def element(left: Array, others: Array) -> Any:
        new = (left + others) / 4
        return new, new

    def row(i: Array, grid: Array) -> Array:
        others = grid[i - 1, 1:-1] + grid[i + 1, 1:-1] + grid[i, 2:]
        return grid.at[i, 1:-1].set(lax.scan(element, grid[i, 0], others, unroll=_UNROLL)[1])

    def sweep(_: Array, grid: Array) -> Array:
        return lax.fori_loop(1, len(grid) - 1, row, grid)

    return None, {0: lax.fori_loop(0, sweeps, sweep, grid)}


def edit_distance(a: Array, b: Array) -> Returned:
    def element(left: Array, from_above: Array) -> Any:
        new = jnp.minimum(from_above, left + 1)
        return new, new

    def row(above: Array, x: Array) -> Any:
        penalty = jnp.where(x == b, 0, jnp.where(x + b == 3, 1, 2))
        from_above = jnp.minimum(above[:-1] + penalty, above[1:] + 1)
        _, costs = lax.scan(element, above[0] + 1, from_above, unroll=_UNROLL)
        return jnp.concatenate([above[:1] + 1, costs]), None

    return lax.scan(row, jnp.arange(len(b) + 1), a)[0][-1], {}


def escape_times(xs: Array, ys: Array) -> Returned:
    def point(real: Array, imaginary: Array) -> Array:
        def goes_on(state: Any) -> Array:
            x, y, count = state
            return (count < 100) & (x * x + y * y <= 4)

        def step(state: Any) -> Any:
            x, y, count = state
            return x * x - y * y + real, 2 * x * y + imaginary, count + 1

        return lax.while_loop(goes_on, step, (0.0, 0.0, jnp.int32(0)))[2]

    return jax.vmap(jax.vmap(point, (0, None)), (None, 0))(xs, ys), {}


def checksum(data: Array) -> Returned:
    def step(state: Array, byte: Array) -> Any:
        state = (state * 33 ^ byte) & 0xFFFFFF
        return jnp.where(state & 1, state >> 1 | 0x800000, state), None

    return lax.scan(step, jnp.int64(1), data, unroll=_UNROLL)[0], {}


def segment_norms(values: Array, edges: Array) -> Returned:
    def norm(start: Array, stop: Array) -> Array:
        return jnp.sqrt(lax.fori_loop(start, stop, lambda k, total: total + values[k] ** 2, 0.0))

    return jax.vmap(norm)(edges[:-1], edges[1:]), {}


def filter_bank(images: Array, weights: Array) -> Returned:
    def pixel(y: Array, x: Array) -> Array:
        patch = lax.dynamic_slice(images, (0, y, x, 0), (len(images), 3, 3, images.shape[3]))
        return (patch[..., None] * weights).sum(axis=(1, 2, 3))

    index = jnp.arange(64)
    return jax.vmap(jax.vmap(pixel, (None, 0), 1), (0, None), 1)(index, index), {}


def first_passage(steps: Array, level: float) -> Returned:
    def walk(state: Any) -> Any:
        k, position = state
        for _ in range(_UNROLL):
            goes_on = (k < len(steps)) & (position <= level)
            k, position = k + goes_on, jnp.where(goes_on, position + steps[k], position)
        return k, position

    k, position = lax.while_loop(lambda s: (s[0] < len(steps)) & (s[1] <= level), walk, (0, 0.0))
    means = jax.vmap(jnp.mean)(steps.reshape(1000, -1))
    return (jnp.where(position > level, k - 1, -1), means), {}
