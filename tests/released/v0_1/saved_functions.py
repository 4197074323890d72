"""The user's side of what is saved here: the functions, and the arguments that they were given."""

import ml_dtypes
import numpy as np

import castwise as cw


def small(seed, *shape, dtype=np.float32):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.RandomState(seed).randint(-8, 8, shape).astype(dtype)


def rows(x, gain):
    e = np.exp(x.astype(np.float32) * gain)
    return (e / np.sum(e, axis=1, keepdims=True)).astype(np.float16)


def smooth(u):
    out = u.copy()
    out[1:-1] = u[:-2] + u[2:]
    return out, np.argmax(out)


def lookup(table, index):
    return np.cumsum(table[index] // 3)


def waves(z, phase):
    return np.conj(z) * z.T + phase, np.sum(z, axis=0)


def cubes(w, x):
    return np.sum((w * x) ** 3)


def slope(w, x):
    return 3 * w**2 * np.sum(x**3, axis=0)


def drift(x):
    return (x + 2.0**-30) - x


def relax(u, rate):
    u[1:-1] += rate * (u[:-2] - u[2:])
    u[u < 0] = 0
    return u.max()


WEIGHTS = small(6, 4)


def weighted(x):
    return (x * WEIGHTS).astype(ml_dtypes.bfloat16)


def total(x, gain):
    return np.sum(x * gain)


def mixed(h, z, gain):
    return np.sum(np.maximum(h, 0) ** 2 * (z * z).imag * gain, axis=1), h + h


ARGUMENTS = {
    rows: (small(0, 5, 256, dtype=np.float16), 0.125),
    smooth: (small(1, 100),),
    # Not negative: only IR that is lowered for Rusticl avoids its faulty sign extension.
    lookup: (abs(small(2, 16, dtype=np.int32)), abs(small(3, 40, dtype=np.int32))),
    waves: (small(4, 8, 16).view(np.complex64), small(5, 8, dtype=np.int8)),
    slope: (small(7, 4), small(8, 3, 4)),
    drift: (small(9, 12, dtype=np.float64),),
    relax: (small(10, 20), 0.25),
    weighted: (np.asfortranarray(small(11, 6, 4)),),
    total: (small(12, 100_000), 0.5),
    mixed: (small(13, 3, 8, dtype=np.float16), small(14, 3, 16).view(np.complex64), 0.5),
}

ARRAYS = {
    np.dtype(dtype).name: abs(small(15, 2, 3)).astype(dtype)
    for dtype in (bool, "i1", "u8", "f2", ml_dtypes.bfloat16, "f4", "f8", ml_dtypes.complex32, "c8")
} | {"scalar": np.array(2.5, np.float32), "empty": np.zeros((0, 3), np.int32)}


def add(a, b):
    return a + b


@cw.jit(promotion="strict")
def named(a, b):
    return a + b


class Layer:
    def __init__(self, scale):
        self.scale = scale

    @cw.jit
    def forward(self, x):
        return self.scale * x


def centred(x):
    return x[1:] + x[:-1] - x.sum(axis=0)
