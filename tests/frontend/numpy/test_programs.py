"""Whole kernels in the style of scientific NumPy code, with nothing changed for castwise."""

import copy

import numpy as np
import pytest
from against_numpy import assert_same
from tracing import run

import castwise as cw

PROGRAMS = {}


def takes(*specifications):
    """A tuple is the shape of a random float64 array. Anything else is passed as it is."""

    def register(function):
        random = np.random.default_rng(0)
        PROGRAMS[function] = [
            random.uniform(0.1, 1, each) if isinstance(each, tuple) else each
            for each in specifications
        ]
        return function

    return register


@takes(1.5, (9, 7), (9,), (7,), (7,))
def rank_one_update(alpha, matrix, u, v, x):
    matrix += alpha * np.outer(u, v)
    x[:] = (matrix @ x) @ matrix
    return np.shape(matrix), np.size(x), np.ndim(u)


@takes((6, 6))
def cholesky(matrix):
    matrix[...] = matrix @ matrix.T + np.eye(len(matrix))
    for i in range(matrix.shape[0]):
        for j in range(i):
            matrix[i, j] -= np.dot(matrix[i, :j], matrix[j, :j])
            matrix[i, j] /= matrix[j, j]
        matrix[i, i] = np.sqrt(matrix[i, i] - np.dot(matrix[i, :i], matrix[i, :i]))
    return np.tril(matrix)


@takes((7, 4))
def gram_schmidt(columns):
    q, r = np.zeros_like(columns), np.zeros((columns.shape[1],) * 2)
    for k in range(columns.shape[1]):
        r[k, k] = np.linalg.norm(columns[:, k])
        q[:, k] = columns[:, k] / r[k, k]
        r[k, k + 1 :] = q[:, k] @ columns[:, k + 1 :]
        columns[:, k + 1 :] -= np.outer(q[:, k], r[k, k + 1 :])
    return q, r


@takes((6, 6))
def shortest_paths(distance):
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, np.add.outer(distance[:, k], distance[k, :]))
    return distance


@takes((2, 6, 6, 3), (3, 3, 3, 4))
def convolution_layer(images, filters):
    side = images.shape[1] - 2
    out = np.empty((len(images), side, side, filters.shape[3]))
    for i in range(side):
        for j in range(side):
            patch = images[:, i : i + 3, j : j + 3, :, np.newaxis]
            out[:, i, j, :] = np.sum(patch * filters[np.newaxis], axis=(1, 2, 3))
    return np.maximum(out, 0).reshape(2, 2, 2, 2, 2, 4).max(axis=(2, 4))


@takes((9, 11))
def game_of_life(noise):
    board = noise > 0.6
    for _ in range(2):
        around = sum(np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - board
        board = (around == 3) | (board & (around == 2))
    return board


@takes((8,), (6,), 5)
def escape_times(real, imaginary, limit):
    c = 2 * real - 1.5 + imaginary[:, None] * 1j
    z, count = np.zeros_like(c), np.zeros(c.shape, dtype=np.int32)
    for step in range(limit):
        inside = np.less(abs(z), 2)
        count[inside] = step
        z[inside] = z[inside] ** 2 + c[inside]
    return z, count


@takes((40,), (40,), 4)
def radial_profile(values, radius, bins):
    counts = np.histogram(radius, bins)[0]
    return np.histogram(radius, bins, weights=values)[0] / counts


@takes((7, 3), (7, 1))
def potential_energy(position, mass):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    inverse = np.sqrt((x.T - x) ** 2 + (y.T - y) ** 2 + (z.T - z) ** 2)
    inverse[inverse > 0] = 1.0 / inverse[inverse > 0]
    centre = np.hstack([(part * mass).sum(0) for part in (x, y, z)])
    return np.sum(np.sum(np.triu(-(mass * mass.T) * inverse, 1))), centre


@takes((2, 5, 4), (2, 6, 4), (2, 6, 3))
def attention(queries, keys, values):
    scores = np.einsum("bqd,bkd->bqk", queries, keys) / np.sqrt(queries.shape[-1])
    scores = np.where(np.tril(np.ones(scores.shape[1:], bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ values


@takes((200,))
def drawdown(returns):
    wealth = np.cumprod(0.9 + returns / 5)
    totals = np.cumsum(np.insert(wealth, 0, 0))
    smooth = (totals[5:] - totals[:-5]) / 5
    return np.max(1 - wealth / np.maximum.accumulate(wealth)), np.r_[smooth[:2], 0, wealth[-1]]


@takes((8, 3), (8, 3))
def normals(first, second):
    crossed = np.cross(first, second)
    lengths = np.apply_along_axis(np.linalg.norm, 1, crossed)
    return np.c_[crossed / lengths[:, None], lengths]


def check(call, function):
    given, originals = copy.deepcopy(PROGRAMS[function]), copy.deepcopy(PROGRAMS[function])
    assert_same(call(*given), function(*originals), steps=256)
    assert_same(given, originals, steps=256)


@pytest.mark.parametrize("function", PROGRAMS)
def test_traced(function):
    check(lambda *given: run(function, *given), function)


@pytest.mark.long
@pytest.mark.parametrize("function", PROGRAMS)
def test_compiled(function, device_with_double):
    check(cw.jit(function, device=device_with_double), function)
