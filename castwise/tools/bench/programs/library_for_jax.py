"""The library programs that `jax.jit` can take: those in which no shape depends on the data.

They are written like those of `for_jax`. Random numbers come from JAX's own generator, and a sparse
matrix is a `BCSR`. JAX has no `ndimage`, so filters are sums and medians of slices.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from castwise.tools.bench.programs import library
from castwise.tools.bench.programs.for_jax import Returned
from castwise.tools.bench.programs.program import Array
from castwise.tools.bench.translation import translated


def vorticity(w: Array, steps: int) -> Returned:
    one_step = translated(library.vorticity, {"np": jnp}, {})
    return lax.fori_loop(0, steps, lambda _, w: one_step(w, 1), w), {}


def deposit(x: Array, y: Array, charge: Array, n: int) -> Returned:
    (fx, i), (fy, j), grid = jnp.modf(x * n), jnp.modf(y * n), jnp.zeros((n, n))
    i, j = i.astype(int), j.astype(int)
    for di, wx in (0, 1 - fx), (1, fx):
        for dj, wy in (0, 1 - fy), (1, fy):
            grid = grid.at[(i + di) % n, (j + dj) % n].add(charge * wx * wy)
    return grid, {}


def nearest_neighbours(points: Array, labels: Array, queries: Array) -> Returned:
    return translated(library.nearest_neighbours, {"np": jnp}, {})(points, labels, queries), {}


def mixture(x: Array) -> Returned:
    def step(_: Array, state: Any) -> Any:
        weights, means, covariances = state
        d = (x[:, None] - means).transpose(1, 2, 0)
        squares = (d * jnp.linalg.solve(covariances, d)).sum(1).T
        log_p = jnp.log(weights) - 0.5 * (squares + jnp.linalg.slogdet(covariances)[1])
        share = jnp.exp(log_p - logsumexp(log_p, axis=1, keepdims=True))
        mass = share.sum(0)
        means = share.T @ x / mass[:, None]
        d = x[:, None] - means
        return (
            mass / len(x),
            means,
            jnp.einsum("nk,nki,nkj->kij", share, d, d) / mass[:, None, None],
        )

    start = np.full(4, 0.25), np.arange(4.0)[:, None] * np.full(3, 3), np.stack([np.eye(3)] * 4)
    return lax.fori_loop(0, 20, step, start), {}


def gaussian_process(x: Array, y: Array, at: Array) -> Returned:
    def similarity(a: Array, b: Array) -> Array:
        return jnp.exp(-50 * (a[:, None] - b) ** 2)

    low = jnp.linalg.cholesky(similarity(x, x) + 0.1 * jnp.eye(len(x)))
    return similarity(at, x) @ cho_solve((low, True), y), {}


def _shifts(x: Array, axis: int, reach: int) -> list[Array]:
    padded = jnp.pad(x, [(reach * (k == axis),) * 2 for k in range(2)], "symmetric")
    return [lax.slice_in_dim(padded, k, k + x.shape[axis], axis=axis) for k in range(2 * reach + 1)]


def _filtered(x: Array, weights: Any, axis: int) -> Array:
    return sum(float(w) * each for w, each in zip(weights, _shifts(x, axis, len(weights) // 2)))


def edges(image: Array) -> Returned:
    window = [each for row in _shifts(image.astype("f4"), 0, 1) for each in _shifts(row, 1, 1)]
    x, bell = jnp.median(jnp.stack(window), axis=0), np.exp(-(np.arange(-8, 9) ** 2) / 8)
    x = _filtered(_filtered(x, bell / bell.sum(), 0), bell / bell.sum(), 1)
    low, high = jnp.percentile(x, jnp.array([1.0, 99.0])).astype("f4")
    x = jnp.clip((x - low) / (high - low), 0, 1)
    slopes = (_filtered(_filtered(x, [-1, 0, 1], k), [1, 2, 1], 1 - k) for k in range(2))
    return jnp.hypot(*slopes), {}


def value_at_risk(strikes: Array, paths: int, key: Array) -> Returned:
    price = 100 * jnp.exp(jnp.cumsum(1e-4 + 0.02 * jax.random.normal(key, (paths, 100)), axis=1))
    payoffs = jnp.maximum(price.mean(axis=1)[:, None] - strikes, 0)
    return (payoffs.mean(0), jnp.percentile(price[:, -1], 1)), {}


def ising(spins: Array, beta: float, key: Array) -> Returned:
    colour = jnp.indices(spins.shape).sum(0) % 2

    def sweep(k: Array, spins: Array) -> Array:
        near = sum(jnp.roll(spins, by, axis) for by in (1, -1) for axis in (0, 1))
        draws = jax.random.uniform(jax.random.fold_in(key, k), spins.shape)
        flips = draws < jnp.exp(-2 * beta * spins * near)
        return jnp.where((colour == k % 2) & flips, -spins, spins)

    spins = lax.fori_loop(0, 400, sweep, spins)
    return spins.mean(), {0: spins}


def implied_volatility(price: Array, strike: Array, years: Array) -> Returned:
    sigma, root = jnp.full_like(strike, 0.3), jnp.sqrt(years)
    for _ in range(8):
        d = (jnp.log(100 / strike) + sigma**2 / 2 * years) / (sigma * root)
        excess = 100 * norm.cdf(d) - strike * norm.cdf(d - sigma * root) - price
        sigma -= excess / (100 * norm.pdf(d) * root)
    return sigma, {}


def page_rank(matrix: Array) -> Returned:
    n = matrix.shape[0]
    return lax.fori_loop(0, 50, lambda _, r: 0.15 / n + 0.85 * (matrix @ r), jnp.full(n, 1 / n)), {}
