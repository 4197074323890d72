"""Dynamic programming, searching and sorting."""

import numpy as np

from castwise.tools.bench.programs.program import Array, Programs

PROGRAMS = Programs()


def hidden_markov(rng: np.random.Generator, n: int, states: int) -> tuple[Array, ...]:
    moves, emits = rng.dirichlet(np.ones(states), states), rng.dirichlet(np.ones(6), states)
    return np.log(moves), np.log(emits), rng.integers(0, 6, n)


@PROGRAMS.add(lambda r, n: (r.integers(1, 1000, (n, n), np.int32),), (400,), (19,))
def floyd_warshall(distance: Array) -> None:
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, distance[:, k, None] + distance[k])


@PROGRAMS.add(lambda r, n: (r.random((n, n)) ** 2, 3), (2000,), (21,))
def dijkstra(lengths: Array, source: int) -> Array:
    n = len(lengths)
    distance, done = np.full(n, np.inf), np.zeros(n, np.bool_)
    distance[source] = 0
    while not done.all():
        nearest = np.argmin(np.where(done, np.inf, distance))
        done[nearest] = True
        distance = np.minimum(distance, distance[nearest] + lengths[nearest])
    return distance


@PROGRAMS.add(
    lambda r, room, n: (r.integers(1, 30, n), r.integers(1, 99, n), room), (1500, 200), (40, 19)
)
def knapsack(weights: Array, values: Array, capacity: int) -> int:
    best: Array = np.zeros(capacity + 1, np.int64)
    for weight, value in zip(weights, values):
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return int(best[capacity])


@PROGRAMS.add(lambda r, n: (r.integers(0, 4, n), r.integers(0, 4, n + 3)), (500,), (19,))
def common_subsequence(a: Array, b: Array) -> tuple[int, Array]:
    i, j = len(a), len(b)
    table: Array = np.zeros((i + 1, j + 1), np.int32)
    for p in range(1, i + 1):
        for q in range(1, j + 1):
            if a[p - 1] == b[q - 1]:
                table[p, q] = table[p - 1, q - 1] + 1
            else:
                table[p, q] = max(table[p - 1, q], table[p, q - 1])
    used = np.zeros(len(a), np.bool_)
    while i > 0 and j > 0:
        if a[i - 1] == b[j - 1]:
            used[i - 1] = True
            i, j = i - 1, j - 1
        elif table[i - 1, j] >= table[i, j - 1]:
            i -= 1
        else:
            j -= 1
    return table[-1, -1], used


@PROGRAMS.add(lambda r, n, band: (r.random(n), r.random(n), band), (1000, 100), (23, 4))
def time_warping(x: Array, y: Array, band: int) -> Array:
    n, m = len(x), len(y)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(max(1, i - band), min(m, i + band) + 1):
            gap = abs(x[i - 1] - y[j - 1])
            cost[i, j] = gap + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[n, m]


@PROGRAMS.add(hidden_markov, (10_000, 32), (25, 5))
def viterbi(moves: Array, emits: Array, seen: Array) -> Array:
    score = emits[:, seen[0]]
    came_from = np.zeros((len(seen), len(moves)), np.int64)
    for t in range(1, len(seen)):
        options = score[:, None] + moves
        came_from[t] = options.argmax(axis=0)
        score = options.max(axis=0) + emits[:, seen[t]]
    path = np.empty(len(seen), np.int64)
    path[-1] = score.argmax()
    for t in range(len(seen) - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


def can_pair(a: int, b: int) -> bool:
    return a + b == 3


@PROGRAMS.add(lambda r, n: (r.integers(0, 4, n, np.int32),), (130,), (19,))
def rna_folding(bases: Array) -> Array:
    n = len(bases)
    pairs = np.zeros((n, n), np.int32)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            best = max(pairs[i + 1, j], pairs[i, j - 1])
            if j - i > 1 and can_pair(bases[i], bases[j]):
                best = max(best, pairs[i + 1, j - 1] + 1)
            for k in range(i + 1, j):
                best = max(best, pairs[i, k] + pairs[k + 1, j])
            pairs[i, j] = best
    return pairs


@PROGRAMS.add(lambda r, n: (r.integers(2, 60, n + 1),), (250,), (19,))
def matrix_chain(sides: Array) -> Array:
    n = len(sides) - 1
    cost = np.zeros((n, n), np.int64)
    for span in range(1, n):
        for i in range(n - span):
            j = i + span
            joins = sides[i] * sides[i + 1 : j + 1] * sides[j + 1]
            cost[i, j] = np.min(cost[i, i:j] + cost[i + 1 : j + 1, j] + joins)
    return cost[0, n - 1]


@PROGRAMS.add(lambda r, n: (np.sort(r.random(4 * n)), r.random(n)), (30_000,), (23,))
def binary_search(table: Array, keys: Array) -> Array:
    places = np.empty(len(keys), np.int64)
    for k, key in enumerate(keys):
        lo, hi = 0, len(table)
        while lo < hi:
            middle = (lo + hi) // 2
            if table[middle] < key:
                lo = middle + 1
            else:
                hi = middle
        places[k] = lo
    return places


@PROGRAMS.add(lambda r, n: (r.random(n, np.float32),), (1500,), (23,))
def insertion_sort(values: Array) -> None:
    for i in range(1, len(values)):
        item, j = values[i], i - 1
        while j >= 0 and values[j] > item:
            values[j + 1] = values[j]
            j -= 1
        values[j + 1] = item


@PROGRAMS.add(lambda r, n: (np.ones(n, np.bool_),), (1_000_000,), (500,))
def sieve(prime: Array) -> Array:
    prime[:2] = False
    p = 2
    while p * p < len(prime):
        if prime[p]:
            for multiple in range(p * p, len(prime), p):
                prime[multiple] = False
        p += 1
    return prime.sum()
