"""Twelve programs that lean on NumPy's and SciPy's larger functions.

Each imports SciPy for itself, since castwise does not depend on it.
"""

import numpy as np

from castwise.tools.bench.programs.program import Array, Programs

PROGRAMS = Programs()


@PROGRAMS.add(
    lambda r, n, steps: (np.fft.rfft2(r.standard_normal((n, n))), steps), (240, 50), (12, 3)
)
def vorticity(w: Array, steps: int) -> Array:
    """A flow in two dimensions, by Fourier transforms."""
    n = len(w)
    kx, ky = np.fft.fftfreq(n, 1 / n)[:, None], np.fft.rfftfreq(n, 1 / n)
    k2, back = kx**2 + ky**2, np.fft.irfft2
    for _ in range(steps):
        psi = w / np.where(k2 == 0, 1, k2)
        carried = back(1j * ky * psi) * back(1j * kx * w) - back(1j * kx * psi) * back(1j * ky * w)
        w = (w - 0.01 * np.fft.rfft2(carried) * (k2 < (n / 3) ** 2)) / (1 + 1e-5 * k2)
    return w


@PROGRAMS.add(lambda r, count, n: (*r.random((3, count)), n), (10**6, 512), (200, 8))
def deposit(x: Array, y: Array, charge: Array, n: int) -> Array:
    """Each particle shares its charge among the four nearest points of a grid."""
    (fx, i), (fy, j), grid = np.modf(x * n), np.modf(y * n), np.zeros((n, n))
    i, j = i.astype(int), j.astype(int)
    for di, wx in (0, 1 - fx), (1, fx):
        for dj, wy in (0, 1 - fy), (1, fy):
            np.add.at(grid, ((i + di) % n, (j + dj) % n), charge * wx * wy)
    return grid


@PROGRAMS.add(lambda r, n: (r.zipf(1.3, n) % 10**6, r.random(n)), (10**6,), (150,))
def group_statistics(keys: Array, values: Array) -> tuple[Array, ...]:
    """One group holds a quarter of the rows."""
    names, group = np.unique(keys, return_inverse=True)
    counts = np.bincount(group)
    means = np.bincount(group, values) / counts
    return names, means, np.sqrt(np.bincount(group, (values - means[group]) ** 2) / counts)


@PROGRAMS.add(
    lambda r, n, asked: (r.random((n, 8)), r.random(n), r.random((asked, 8))), (4000, 1000), (70, 9)
)
def nearest_neighbours(points: Array, labels: Array, queries: Array) -> Array:
    distances = ((queries[:, None] - points) ** 2).sum(-1)
    return labels[np.argsort(distances, axis=1)[:, :5]].mean(1)


@PROGRAMS.add(
    lambda r, n: (r.standard_normal((n, 3)) + 3 * r.integers(0, 4, (n, 1)),), (20_000,), (120,)
)
def mixture(x: Array) -> tuple[Array, ...]:
    """Fits four Gaussians by expectation and maximisation."""
    from scipy.special import logsumexp

    weights, means = np.full(4, 0.25), np.arange(4.0)[:, None] * np.full(3, 3)
    covariances = np.stack([np.eye(3)] * 4)
    for _ in range(20):
        d = (x[:, None] - means).transpose(1, 2, 0)
        squares = (d * np.linalg.solve(covariances, d)).sum(1).T
        log_p = np.log(weights) - 0.5 * (squares + np.linalg.slogdet(covariances)[1])
        share = np.exp(log_p - logsumexp(log_p, axis=1, keepdims=True))
        mass = share.sum(0)
        weights, means = mass / len(x), share.T @ x / mass[:, None]
        d = x[:, None] - means
        covariances = np.einsum("nk,nki,nkj->kij", share, d, d) / mass[:, None, None]
    return weights, means, covariances


def _similarity(a: Array, b: Array) -> Array:
    return np.exp(-50 * np.subtract.outer(a, b) ** 2)


@PROGRAMS.add(lambda r, n, asked: (*r.random((2, n)), r.random(asked)), (800, 500), (40, 7))
def gaussian_process(x: Array, y: Array, at: Array) -> Array:
    from scipy.linalg import cho_solve

    low = np.linalg.cholesky(_similarity(x, x) + 0.1 * np.eye(len(x)))
    return _similarity(at, x) @ cho_solve((low, True), y)


@PROGRAMS.add(
    lambda r, *shape: (r.integers(0, 256, shape, dtype=np.uint8),), (1000, 1000), (21, 19)
)
def edges(image: Array) -> Array:
    from scipy import ndimage

    x = ndimage.gaussian_filter(ndimage.median_filter(image.astype(np.float32), 3), 2)
    low, high = np.percentile(x, [1, 99]).astype(np.float32)
    x = np.clip((x - low) / (high - low), 0, 1)
    return np.hypot(ndimage.sobel(x, 0), ndimage.sobel(x, 1))


@PROGRAMS.add(lambda r, paths: (np.array([90.0, 100, 110]), paths, r), (40_000,), (30,))
def value_at_risk(strikes: Array, paths: int, rng: np.random.Generator) -> tuple[Array, Array]:
    price = 100 * np.exp(np.cumsum(1e-4 + 0.02 * rng.standard_normal((paths, 100)), axis=1))
    payoffs = np.maximum(price.mean(axis=1)[:, None] - strikes, 0)
    return payoffs.mean(0), np.percentile(price[:, -1], 1)


@PROGRAMS.add(lambda r, n: (r.choice([-1, 1], (n, n)), 0.44, r), (128,), (6,))
def ising(spins: Array, beta: float, rng: np.random.Generator) -> Array:
    colour = np.indices(spins.shape).sum(0) % 2
    for sweep in range(400):
        near = sum(np.roll(spins, by, axis) for by in (1, -1) for axis in (0, 1))
        flips = rng.random(spins.shape) < np.exp(-2 * beta * spins * near)
        spins[(colour == sweep % 2) & flips] *= -1
    return spins.mean()


@PROGRAMS.add(
    lambda r, *shape: (280 + r.standard_normal((720, *shape)), np.arange(720) // 30 % 12),
    (60, 90),
    (5, 7),
)
def anomalies(temperature: Array, month: Array) -> tuple[Array, ...]:
    normal = np.stack([np.nanmean(temperature[month == m], axis=0) for m in range(12)])
    anomaly = temperature - normal[month]
    return np.median(anomaly, axis=0), anomaly[np.abs(anomaly) > 4], np.nonzero(anomaly[0] > 3)


@PROGRAMS.add(
    lambda r, n: tuple(r.uniform(*ends, n) for ends in [(12, 15), (95, 105), (0.5, 2)]),
    (200_000,),
    (50,),
)
def implied_volatility(price: Array, strike: Array, years: Array) -> Array:
    from scipy.stats import norm

    sigma, root = np.full_like(strike, 0.3), np.sqrt(years)
    for _ in range(8):
        d = (np.log(100 / strike) + sigma**2 / 2 * years) / (sigma * root)
        excess = 100 * norm.cdf(d) - strike * norm.cdf(d - sigma * root) - price
        sigma -= excess / (100 * norm.pdf(d) * root)
    return sigma


def _links(rng: np.random.Generator, n: int) -> Array:
    from scipy.sparse import csr_array

    ends = rng.integers(0, n, 10 * n), np.arange(10 * n) // 10
    return csr_array((np.full(10 * n, 0.1), ends), (n, n))


@PROGRAMS.add(lambda r, n: (_links(r, n),), (100_000,), (30,))
def page_rank(matrix: Array) -> Array:
    rank = np.full(matrix.shape[0], 1 / matrix.shape[0])
    for _ in range(50):
        rank = 0.15 / len(rank) + 0.85 * (matrix @ rank)
    return rank
