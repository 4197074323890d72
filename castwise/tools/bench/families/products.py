"""Matrix products, with what is usually written round them."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Operand, Problem


def _rows(d: Draw, dtype: np.dtype[Any], terms: int, elements: int) -> int:
    """How many rows of so many terms and elements it takes to fill the arithmetic or the memory."""
    return d.fit(min(d.product_terms / terms, 4 * d.scale / dtype.itemsize / elements), None)[0]


def _side(d: Draw, low: int, high: int) -> int:
    return min(d.extent(low, high), int(d.scale**0.5 / 2))


def dense(x: Any, weight: Any, bias: Any, activation: str) -> Any:
    y = x @ weight + bias
    return np.maximum(y, 0) if activation == "relu" else y / (1 + np.exp(-y))


def draw_dense(d: Draw) -> Problem:
    dtype, k, m = d.real(), _side(d, 16, 2048), _side(d, 10, 2048)
    x = d.array((_rows(d, dtype, k * m, k + m), k), dtype)
    operands = [x, d.array((k, m), dtype, -(k**-0.5), k**-0.5), Operand((m,), dtype)]
    return Problem(dense, operands, {"activation": d.choice("relu", "silu")}, product=True)


def batched_product(a: Any, b: Any) -> Any:
    return a @ b


def draw_batched_product(d: Draw) -> Problem:
    dtype, small = d.real(), d.choice(3, 4, 8)
    n, k, m = d.choice(
        (small,) * 3, *[(_side(d, 16, 512), _side(d, 16, 512), _side(d, 16, 512))] * 3
    )
    count = _rows(d, dtype, n * k * m, n * k + k * m + n * m)
    operands = [d.array((count, n, k), dtype), d.array((count, k, m), dtype)]
    return Problem(batched_product, operands, product=True)


def contract(*operands: Any, subscripts: str) -> Any:
    return np.einsum(subscripts, *operands, optimize=True)


def draw_einsum(d: Draw) -> Problem:
    dtype = d.real()
    h, i, j, k = d.extent(2, 12), _side(d, 32, 384), _side(d, 32, 384), _side(d, 16, 128)
    subscripts, terms, elements = d.choice(
        ("bihk,bjhk->bhij", h * i * j * k, h * (i * k + j * k + i * j)),
        ("bhij,bjhk->bihk", h * i * j * k, h * (i * k + j * k + i * j)),
        ("bik,ij->bjk", i * j * k, (i + j) * k),
        ("bi,ij,bj->b", i * j, i + j),
        ("bik,bjk->ij", i * j * k, (i + j) * k),
    )
    extents = {"b": _rows(d, dtype, terms, elements), "h": h, "i": i, "j": j, "k": k}
    terms_written = subscripts.split("->")[0].split(",")
    operands = [d.array([extents[axis] for axis in term], dtype) for term in terms_written]
    return Problem(contract, operands, {"subscripts": subscripts}, product=True)


def covariance(x: Any) -> Any:
    return np.cov(x, rowvar=False, dtype=x.dtype)


def cosine_similarity(x: Any) -> Any:
    unit = x / np.linalg.norm(x, axis=0, keepdims=True)
    return unit.T @ unit


def draw_covariance(d: Draw) -> Problem:
    dtype, k = d.real(), _side(d, 16, 1500)
    x = d.array((_rows(d, dtype, k * k, k), k), dtype)
    return Problem(d.choice(covariance, cosine_similarity), [x], product=True)


def convolution(x: Any, filters: Any, stride: int) -> Any:
    side = filters.shape[-1]
    padded = np.pad(x, [(0, 0), (0, 0), (side // 2, side // 2), (side // 2, side // 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), axis=(2, 3))
    taken = windows[:, :, ::stride, ::stride]
    return np.maximum(np.einsum("nchwij,fcij->nfhw", taken, filters, optimize=True), 0)


def draw_convolution(d: Draw) -> Problem:
    dtype, side, stride = d.real(), d.choice(3, 3, 5), d.choice(1, 1, 2)
    c, f = d.choice(3, _side(d, 8, 64), _side(d, 8, 64)), _side(d, 16, 128)
    terms = side * side * c
    outputs = _rows(d, dtype, terms * f, c * stride**2 + f)
    n, h, w = d.fit(outputs * stride**2, None, (14, 128), (14, 128))
    operands = [d.array((n, c, h, w), dtype), Operand((f, c, side, side), dtype)]
    return Problem(convolution, operands, {"stride": stride}, product=True, work=outputs * terms)


def logistic_gradient(x: Any, weight: Any, label: Any) -> Any:
    return x.T @ (1 / (1 + np.exp(-(x @ weight))) - label) / x.shape[0]


def draw_matrix_vector(d: Draw) -> Problem:
    dtype = d.real()
    n, k = d.shape(dtype.itemsize, None, (16, 8192))
    weight, label = Operand((k,), dtype, -(k**-0.5), k**-0.5), Operand((n,), dtype, 0, 1)
    return Problem(logistic_gradient, [d.array((n, k), dtype), weight, label], product=True)


def squared_distances(a: Any, b: Any) -> Any:
    return np.sum(a * a, axis=1)[:, None] - 2 * (a @ b.T) + np.sum(b * b, axis=1)


def draw_gram_distances(d: Draw) -> Problem:
    dtype, m, k = d.real(), _side(d, 100, 4096), _side(d, 16, 768)
    operands = [d.array((_rows(d, dtype, m * k, m + k), k), dtype), d.array((m, k), dtype)]
    return Problem(squared_distances, operands, product=True)


def low_rank_update(x: Any, down: Any, up: Any) -> Any:
    return x + 0.5 * (x @ down @ up)


def project(x: Any, basis: Any, axis: int) -> Any:
    return np.tensordot(x, basis, ((axis,), (0,)))


def draw_projection(d: Draw) -> Problem:
    dtype, k, rank, m = d.real(), _side(d, 32, 1024), _side(d, 4, 64), _side(d, 16, 256)
    tall = d.array((_rows(d, dtype, 2 * k * rank, 2 * k), k), dtype)
    factors = [d.array((k, rank), dtype), d.array((rank, k), dtype)]
    others, axis = list(d.fit(_rows(d, dtype, k * m, k + m), None, None)), d.choice(0, 1, 2)
    cube = d.array([*others[:axis], k, *others[axis:]], dtype)
    return d.choice(
        Problem(low_rank_update, [tall, *factors], product=True),
        Problem(project, [cube, d.array((k, m), dtype)], {"axis": axis}, product=True),
    )
