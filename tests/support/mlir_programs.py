"""The functions of mlir_programs.mlir, each with its twin in NumPy and some arguments."""

import re
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PIECES = Path(__file__).with_suffix(".mlir").read_text().split("// -----\n")
SOURCES = {re.search(r"@(\w+)", piece)[1]: piece for piece in PIECES}
CASES = {}
RANDOM = np.random.default_rng(0)


def twin(*calls, rtol=0.0):
    def note(function):
        CASES[function.__name__] = function, calls, rtol

    return note


def floats(*shape, dtype="f4"):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(1, 9, shape).astype(dtype) * RANDOM.choice([-1, 1], shape).astype(dtype)


def ints(*shape, dtype="i4"):
    return RANDOM.integers(-100, 100, shape).astype(dtype)


@twin([floats(3, 7)], [floats(0, 2)], [floats(2, 0)], rtol=1e-6)
def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True, initial=-np.inf))
    return e / e.sum(1, keepdims=True)


@twin(
    *(
        [floats(m, k, dtype="f2") * 64, floats(3, k, dtype="f2") * 64, floats(m, 3)]
        for m, k in [(5, 9), (2, 0)]
    )
)
def dense_layer(x, w, c):
    return np.maximum(c + x.astype("f4") @ w.T.astype("f4"), np.float32([0.5, -1, -np.inf]))


@twin([floats(5), floats(5), ints(5) > 0, ints(5, dtype="i1")], rtol=1e-5)
def named(a, b, p, i):
    return np.where(p, (a / 2 - i) * b, np.minimum(a, b)) + b, np.full(5, 7)


@twin([ints(3, 4, dtype="i1"), ints(4, 2, dtype="i1"), 100, -100, ints(3, 2)])
def quantized(a, b, za, zb, c):
    return c + (a.astype("i4") - za) @ (b.astype("i4") - zb)


@twin([floats(2, 2, 9, 8), floats(3, 2, 3, 2), floats(2, 3, 4, 6), floats(2, 3, 2, 3) * 9])
def convolve_and_pool(x, w, c, p):
    windows = sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, :, :, ::2]
    y = c + np.einsum("nchwij,fcij->nfhw", windows, w)
    return np.maximum(p, y.reshape(-1, 3, 2, 2, 3, 2).max((3, 5)))


@twin([floats(4, 30), np.float32([-np.inf, -np.inf, 0, 99]), np.full(4, -1, "i4")])
def argmax(x, low, none):
    return np.maximum(x.max(1), low), np.where(x.max(1) > low, x.argmax(1).astype("i4"), none)


@twin(
    [
        np.float32([[0, -0.0], [-0.0, 0], [-0.0, -0.0], [0, 0], [np.nan, 1]]),
        *np.float32([[-1] * 5, [1] * 5]),
    ]
)
def zero_signs(x, low, high):
    return np.float32([0, 0, -0.0, 0, np.nan]), np.float32([-0.0, -0.0, -0.0, 0, np.nan])


@twin([floats(5, 4), np.int32([4, 0, 4]), floats(3, 4)], [floats(0, 4), ints(0), floats(0, 4)])
def embed(table, ids, out):
    return table[ids]


@twin([floats(6)], [floats(0)])
def differences(x):
    return np.diff(x, prepend=np.float32(0))


@twin([np.int32([[1, 2, 3], [6, 7, 0]])])
def collatz(x):
    return np.int32([[0, 1, 7], [8, 16, 0]])


@twin([ints(7, 7), 1, 3, 2], [ints(7, 7), 6, 0, 9], [ints(7, 7), 0, 7, 1])
def slices(x, at, count, by):
    column, result = x[at::by, 1][:count], x.copy()
    result[at, : count * by : by] = column
    return column, result


@twin([ints(4, 6, 3), 3], [ints(4, 6, 3), 0])
def fixed_slices(x, at):
    part, result = x[at, 1::3, 2:], x.copy()
    result[1::2, at, :1] = part
    return part, result, x[0, ::-1, 0]


@twin([ints(2, 6)], [ints(4, 6)])
def reshapes(x):
    return x.ravel(), x.reshape(-1, 4), x.reshape(3, -1), x.reshape(3, -1, 2)


@twin([ints(12), np.int32([3, 4]), 1], [ints(12), np.int32([12, 1]), 0])
def reshape_by_data(x, shape, axis):
    return x.reshape(shape), np.int64(shape[axis])


@twin([floats(3, 2), 7.0, 2], [floats(0, 2), 7.0, 0])
def joins(x, s, n):
    rows = np.float32([[s, 1], [1, s]]), x, np.full((n, 2), s, "f4")
    return np.concatenate(rows), np.pad(x, [(n, 1), (1, 2)], constant_values=s)


@twin([floats(5)])
def wrapped(x):
    return np.pad(x, (0, 2), "wrap")


@twin([RANDOM.random(40, "f4")], [floats(0)])
def running_sum(x):
    return np.cumsum(x), np.cumsum([np.float32(0), *x])[-1]


@twin([-5, 6, 2], [3, 3, 1], [4, -4, 3], [-(2**31), 2**31 - 1, 2**30])
def bounds(start, stop, step):
    total = 0
    for i in range(start, stop, step):
        total = total * 3 + i
    return np.int64(total).astype("i4")


@twin([RANDOM.integers(0, 5, 30), ints(5)])
def histogram(x, bins):
    return bins + np.bincount(x, minlength=5).astype("i4")


@twin(*([floats(m, 5), floats(5, 3), floats(m, 3)] for m in (10, 8, 0)), rtol=1e-30)
def tiled(a, b, c):
    return c + a @ b


@twin([floats(9), 5], [floats(2), 3], [floats(1), 0])
def heat(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] = (u[:-2] + u[2:]) / 2
    return u


@twin([np.int64([7, 8]), 3], [np.int64([7]), -1])
def growing(x, n):
    return np.concatenate([x, np.arange(n)])


@twin([True, floats(5), floats(3), 2], [False, floats(4), floats(4), 99])
def either(c, a, b, n):
    return (a, a[:n]) if c else (b, a + b)


@twin(*([k, floats(3)] for k in (2, 5, -1)))
def switch(k, x):
    return {2: -x, 5: x * x}.get(k, x)


@twin([ints(4, 5), 3])
def parallel(x, start):
    return x[1:, ::2].sum(dtype="i4") + start


@twin([abs(floats(6)), 1.0], [floats(6), 1000.0])
def halving(x, limit):
    while x.sum() > limit:
        x = x / 2
    return x


@twin([floats(5), floats(5), True])
def selects(a, b, c):
    return np.minimum(a, b), np.maximum(a, b), a


@twin([floats(2)])
def constants(x):
    tables = np.float32([0, -0.0]), np.full(2, -np.inf, "f4"), np.float16([1, -2, np.inf])
    return *tables, np.array([True, False]), np.float32([1, 2]), np.True_, np.int8([]), x


@twin([ints(60), ints(7)])
def scrambled(x, table):
    return table[np.arange(len(x)) * 10**8 % 7]


@twin([np.int32([3, -2])], [ints(0)])
def asserting(x):
    return np.ones_like(x)


@twin([ints(7), 3], [ints(3), 3])
def shrinking(x, n):
    return np.diff(x, n)
