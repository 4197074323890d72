"""Programs that between them reach every fusion rule and every schedule, on exact integer data."""

import numpy as np


def data(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, so that every order of summation gives the same bits."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def centre(x):
    return x - x.max(axis=-1, keepdims=True)


def two_passes(x, bias):
    shifted = centre(x) + bias
    return shifted * shifted.sum(axis=-1, keepdims=True), shifted.min(axis=-1)


def stencil(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def assign(u):
    out = u * 2
    out[1:-1, 1:-1] = stencil(u)
    out[0] = 7
    out[:, ::3] += 1
    return out


def row_by_row(u):
    u, kept = u.copy(), []
    for row in range(1, 12):
        kept.append(u[row] * 2)  # an old value, wanted after it has been overwritten
        u[row] = np.maximum(u[row - 1], u[row]) - u[row, ::-1] * (row % 4 == 0)
        u[:, row] += u[:, row - 1].max()
    return u, kept[6]


def nearest(points, centres):
    offset = points[:, None, :] - centres[None, :, :]
    return np.argmin(np.sum(offset * offset, axis=-1), axis=1)


def forces(points):
    offset = points[:, None, :] - points[None, :, :]
    return (offset * (offset * offset).sum(axis=-1, keepdims=True)).sum(axis=1)


def channels(image, scale):
    return (image.astype(np.float32) * scale).astype(np.float16)


def _matrix(rows, columns, dtype=np.float32):
    return lambda: (data(rows, columns, dtype=dtype),)


def _with_row(rows, columns, dtype=np.float32):
    return lambda: (data(rows, columns, dtype=dtype), data(columns, dtype=dtype))


NESTS = {
    "map": (lambda x: (x * 2 + 1, x > 0), lambda: (data(40_003),)),
    "scalar": (lambda x: x * 2, lambda: (data(),)),
    "offset": (lambda x: x[1:] - x[:-1] + x[:0:-1], lambda: (data(40_000),)),
    "strided": (lambda x: x[::2] * x[::-2], lambda: (data(70_001),)),
    "bias": (lambda x, b: x + b, _with_row(40, 1024)),
    "bias_odd": (lambda x, b: x + b, _with_row(40, 1021, np.int16)),
    "bias_small": (lambda x, b: x + b, _with_row(5, 19)),
    "complex": (lambda z, w: z * w, _with_row(40, 1021, np.complex64)),
    "channels": (channels, lambda: (data(111, 101, 3, dtype=np.uint8), data(3))),
    "transpose": (lambda a, b: a + b.T, lambda: (data(203, 301), data(301, 203))),
    "stencil": (stencil, _matrix(203, 301)),
    "assign": (assign, _matrix(131, 260)),
    "row_by_row": (row_by_row, _matrix(131, 130)),
    "concatenate": (lambda x, b: np.concatenate([x, b[None], x[::-1]]) * 2, _with_row(40, 1000)),
    "gather": (lambda x, k: x[k] + 1, lambda: (data(50, 36), data(1001, dtype=np.int32))),
    "sum": (lambda x: (x.sum(), x.argmax(), x * 2), lambda: (data(100_003),)),
    "sum_offset": (lambda x: x[1:].sum(), lambda: (data(70_000),)),
    "sum_small": (lambda x: (x.sum(), (x > 0).any()), lambda: (data(37),)),
    "sum_weighted": (lambda x, b: (x * b).sum(), _with_row(1001, 77)),
    "sum_two_axes": (lambda x: x.sum(axis=(0, 2)), lambda: (data(301, 3, 250),)),
    "row_sums": (lambda x: (x.sum(axis=1), x.argmin(axis=1)), _matrix(41, 1021)),
    "long_row_sums": (lambda x: x.sum(axis=1), _matrix(2, 70_001, np.int8)),
    "short_rows": (lambda x: x.argmax(axis=1), _matrix(4001, 10)),
    "columns": (lambda x: (x.sum(axis=0), x.max(axis=0)), _matrix(601, 77)),
    "narrow_columns": (lambda x: x.sum(axis=0), _matrix(70_001, 3)),
    "held_rows": (two_passes, _with_row(41, 1024)),
    "held_odd_rows": (two_passes, _with_row(41, 1021)),
    "held_short_rows": (two_passes, _with_row(2001, 19)),
    "held_small": (two_passes, _with_row(3, 37)),
    "whole_centre": (centre, lambda: (data(70_001),)),
    "column_centre": (lambda x: x - x.max(axis=0), _matrix(301, 130)),
    "nearest": (nearest, lambda: (data(701, 8), data(19, 8))),
    "forces": (forces, _matrix(150, 3)),
    "product": (lambda a, b: a @ b, lambda: (data(33, 300), data(300, 41))),
    "scan": (lambda x: (x.cumsum(axis=0), x.cumsum(axis=1)), _matrix(37, 301)),
    "scan_of_centred": (lambda x: (x - x.max()).cumsum(axis=1), _matrix(5, 31)),
    "short_bias": (lambda x, b: x + b, _with_row(2001, 21)),
    "repeat": (lambda x: np.gcd.reduce(x * 6, axis=1), _matrix(3, 70, np.int32)),
    "empty": (lambda x: (x.sum(axis=0) + 1, x * 2), _matrix(0, 3)),
}


def assert_same(results, expected):
    expected = expected if isinstance(expected, tuple) else (expected,)
    results = results if isinstance(results, tuple | list) else (results,)
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
