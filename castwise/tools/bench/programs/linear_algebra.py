"""Dense and sparse linear algebra, written as loops."""

import math

import numpy as np

from castwise.tools.bench.programs.program import Array, Programs, dominant

PROGRAMS = Programs()


def positive_definite(rng: np.random.Generator, n: int) -> Array:
    a = dominant(rng, n)
    return a + a.T


def sparse_rows(rng: np.random.Generator, n: int) -> tuple[Array, ...]:
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 12, n))])
    return starts, rng.integers(0, n, starts[-1]), rng.random(starts[-1]), rng.random(n)


@PROGRAMS.add(lambda r, n: (r.random((n, n + 3)), r.random((n + 3, n + 1))), (80,), (18,))
def triple_product(a: Array, b: Array) -> Array:
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@PROGRAMS.add(lambda r, n: (positive_definite(r, n),), (300,), (19,))
def cholesky(a: Array) -> Array:
    low = np.zeros_like(a)
    for i in range(a.shape[0]):
        for j in range(i + 1):
            rest = a[i, j] - np.dot(low[i, :j], low[j, :j])
            low[i, j] = math.sqrt(rest) if i == j else rest / low[j, j]
    return low


@PROGRAMS.add(lambda r, n: (r.standard_normal((n, n)),), (250,), (19,))
def pivoted_lu(a: Array) -> Array:
    n = len(a)
    order = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if a[p, k] == 0:
            raise ValueError("the matrix is singular")
        if p != k:
            row = a[k].copy()
            a[k] = a[p]
            a[p] = row
            order[k], order[p] = order[p], order[k]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return order


@PROGRAMS.add(lambda r, n: (np.tril(dominant(r, n)), r.random(n)), (800,), (21,))
def forward_substitution(low: Array, b: Array) -> Array:
    x = np.empty(len(b))
    for i in range(len(b)):
        total = b[i]
        for j in range(i):
            total -= low[i, j] * x[j]
        x[i] = total / low[i, i]
    return x


@PROGRAMS.add(lambda r, n: (r.standard_normal((2 * n, n)),), (200,), (18,))
def gram_schmidt(a: Array) -> tuple[Array, Array]:
    n = a.shape[1]
    q, r = a.copy(), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.sqrt(np.sum(q[:, k] ** 2))
        q[:, k] /= r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ q[:, j]
            q[:, j] -= r[k, j] * q[:, k]
    return q, r


@PROGRAMS.add(lambda r, n: (r.standard_normal((n + 5, n)),), (250,), (18,))
def householder(a: Array) -> None:
    for k in range(a.shape[1]):
        v = a[k:, k].copy()
        v[0] += math.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        a[k:, k:] -= 2 * np.outer(v, v @ a[k:, k:])


@PROGRAMS.add(lambda r, n: (r.random((n, n)), *r.random((2, n, n + 2)), 1.5, 0.5), (200,), (18,))
def rank_2k_update(c: Array, a: Array, b: Array, alpha: float, beta: float) -> None:
    for row in range(len(c)):
        c[row, : row + 1] *= beta
        for k in range(a.shape[1]):
            c[row, : row + 1] += alpha * (a[row, k] * b[: row + 1, k] + b[row, k] * a[: row + 1, k])


@PROGRAMS.add(lambda r, n: (np.triu(r.random((n, n))), r.random((n, n + 2))), (200,), (18,))
def triangular_product(upper: Array, b: Array) -> None:
    rows, columns = b.shape
    for i in range(rows):
        for j in range(columns):
            b[i, j] = upper[i, i:] @ b[i:, j]


@PROGRAMS.add(lambda r, n: (1 / (1 + np.arange(n)) ** 0.7,), (4000,), (23,))
def levinson_durbin(lags: Array) -> tuple[Array, float]:
    a = np.zeros(len(lags))
    a[0] = 1.0
    error = lags[0]
    for m in range(1, len(lags)):
        reflection = -np.dot(a[:m], lags[m:0:-1]) / error
        a[1 : m + 1] += reflection * a[:m][::-1]
        error *= 1 - reflection**2
    return a, error


@PROGRAMS.add(lambda r, n: (r.random((2 * n, n)),), (400,), (19,))
def covariance(samples: Array) -> Array:
    count, n = samples.shape
    centred = samples - samples.sum(axis=0) / count
    out = np.empty((n, n))
    for i in range(n):
        out[i, i:] = centred[:, i] @ centred[:, i:] / (count - 1)
        out[i:, i] = out[i, i:]
    return out


@PROGRAMS.add(lambda r, n: (r.random((n, n, n)), r.random((n, n))), (90,), (9,))
def change_basis(tensor: Array, basis: Array) -> None:
    for i in range(tensor.shape[0]):
        for j in range(tensor.shape[1]):
            tensor[i, j, :] = tensor[i, j, :] @ basis


@PROGRAMS.add(lambda r, n: (r.random((n, n)) ** 8 + np.diag(np.arange(n) / 9),), (600,), (9,))
def power_iteration(a: Array, tolerance: float = 1e-7) -> tuple[float, Array]:
    v = np.ones(len(a))
    value: Array = 0.0
    for _ in range(2000):
        w = a @ v
        before, value = value, np.linalg.norm(w)
        v = w / value
        if abs(value - before) < tolerance * value:
            break
    else:
        raise RuntimeError("no convergence")
    return value, v


@PROGRAMS.add(lambda r, n: (r.random(n), r.random(n) + 3, *r.random((2, n))), (100_000,), (29,))
def tridiagonal(below: Array, middle: Array, above: Array, rhs: Array) -> Array:
    n = len(rhs)
    c, x = np.empty(n), np.empty(n)
    c[0], x[0] = above[0] / middle[0], rhs[0] / middle[0]
    for i in range(1, n):
        pivot = middle[i] - below[i] * c[i - 1]
        c[i] = above[i] / pivot
        x[i] = (rhs[i] - below[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


@PROGRAMS.add(sparse_rows, (50_000,), (23,))
def csr_by_rows(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        lo, hi = starts[i], starts[i + 1]
        y[i] = values[lo:hi] @ x[columns[lo:hi]]
    return y


@PROGRAMS.add(sparse_rows, (50_000,), (23,))
def csr_transposed(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.zeros_like(x)
    for i in range(len(x)):
        for k in range(starts[i], starts[i + 1]):
            y[columns[k]] += values[k] * x[i]
    return y
