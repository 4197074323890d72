"""Statistics of tables and data cubes, and gathers of their rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Operand, Problem


def _table(d: Draw, moved: float) -> tuple[int, ...]:
    return d.choice(d.shape(moved, None, (4, 200)), d.shape(moved, None, (200, 50000)))


def scale_features(x: Any, kind: str, axis: int) -> Any:
    if kind == "z-score":
        return (x - np.mean(x, axis=axis, keepdims=True)) / np.std(x, axis=axis, keepdims=True)
    if kind == "unit length":
        return x / np.linalg.norm(x, axis=axis, keepdims=True)
    low = np.min(x, axis=axis, keepdims=True)
    return (x - low) / (np.max(x, axis=axis, keepdims=True) - low)


def draw_scale_features(d: Draw) -> Problem:
    dtype = d.real()
    settings = {"kind": d.choice("z-score", "unit length", "range"), "axis": d.choice(0, 0, 1)}
    return Problem(scale_features, [d.array(_table(d, 2 * dtype.itemsize), dtype)], settings)


def describe(x: Any, axes: tuple[int, ...]) -> Any:
    return np.mean(x, axis=axes), np.std(x, axis=axes), np.min(x, axis=axes), np.max(x, axis=axes)


def draw_describe(d: Draw) -> Problem:
    dtype = d.real()
    shape = d.shuffled(d.shape(dtype.itemsize, None, (12, 400), (30, 1500)))
    axes = d.choice((0,), (1,), (1,), (2,), (0, 1), (0, 2), (1, 2))
    return Problem(describe, [d.array(shape, dtype, 0, 1)], {"axes": axes})


def weighted_mean(x: Any, weight: Any, valid: Any, axes: tuple[int, ...]) -> Any:
    counted = np.where(valid, weight[:, None], 0)
    return np.sum(x * counted, axis=axes) / (np.sum(counted, axis=axes) + 1e-6)


def draw_weighted_mean(d: Draw) -> Problem:
    """Of times, latitudes and longitudes, with gaps."""
    dtype = d.real()
    shape = d.shape(dtype.itemsize + 1, None, (45, 720), (90, 1440))
    operands = [
        d.array(shape, dtype, 0, 1),
        Operand(shape[1:2], dtype, 0.1, 1),
        Operand(shape, "?", 0.5, 4),
    ]
    return Problem(weighted_mean, operands, {"axes": d.choice((0,), (1,), (1, 2), (0, 2))})


def anomaly(x: Any, period: int, within: bool) -> Any:
    """Less the mean of each block of rows, or of the rows at the same place in every block."""
    blocks = x.reshape(-1, period, x.shape[1])
    return (blocks - np.mean(blocks, axis=1 if within else 0, keepdims=True)).reshape(x.shape)


def draw_anomaly(d: Draw) -> Problem:
    dtype, period = d.real(), d.choice(7, 12, 24, 32)
    blocks, _, columns = d.shape(2 * dtype.itemsize, None, period, (4, 50000))
    x = d.array((blocks * period, columns), dtype)
    return Problem(anomaly, [x], {"period": period, "within": d.chance(0.5)})


def group_means(values: Any, labels: Any, groups: int) -> Any:
    member = labels[:, None] == np.arange(groups)
    return np.sum(np.where(member, values[:, None], 0), axis=0) / (np.sum(member, axis=0) + 1)


def draw_group_means(d: Draw) -> Problem:
    dtype, groups = d.real(), d.extent(3, 12)
    shape = d.shape(dtype.itemsize + 4, None)
    operands = [d.array(shape, dtype, 0, 1), Operand(shape, "i4", 0, groups)]
    return Problem(group_means, operands, {"groups": groups}, work=shape[0] * groups)


def best_class(scores: Any, axis: int) -> Any:
    return np.argmax(scores, axis=axis), np.max(scores, axis=axis)


def draw_best_class(d: Draw) -> Problem:
    dtype = np.dtype(d.choice("f2", "f4", "f4", "f8"))
    shape, axis = d.choice(
        (d.shape(dtype.itemsize, None, (5, 50000)), 1),
        (d.shape(dtype.itemsize, None, (5, 150), (64, 512), (64, 512)), 1),
        (d.shape(dtype.itemsize, (5, 2000), None), 0),
    )
    return Problem(best_class, [d.array(shape, dtype)], {"axis": axis})


def embed(table: Any, tokens: Any, positions: Any) -> Any:
    return table[tokens] * 8 + positions


def draw_embed(d: Draw) -> Problem:
    dtype = np.dtype(d.choice("f2", "f4", "f4", "f8"))
    n, length, width = d.shape(1.5 * dtype.itemsize, None, (32, 2048), (16, 2048))
    words = n * length // d.choice(2, 3, 4)
    tokens = Operand((n, length), d.choice("i4", "i8"), 0, words)
    return Problem(embed, [Operand((words, width), dtype), tokens, Operand((length, width), dtype)])


def neighbour_mean(features: Any, neighbours: Any) -> Any:
    return np.mean(features[neighbours], axis=1)


def edge_lengths(points: Any, edges: Any) -> Any:
    return np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)


def draw_graph(d: Draw) -> Problem:
    dtype, index = d.real(), d.choice("i4", "i8")
    nodes, degree, width = d.shape(dtype.itemsize, None, (3, 24), (8, 256))
    (edges,) = d.shape(8 + 6 * dtype.itemsize, None)
    features = [d.array((nodes, width), dtype), Operand((nodes, degree), index, 0, nodes)]
    mesh = [d.array((edges // 3, 3), dtype), Operand((edges, 2), index, 0, edges // 3)]
    return d.choice(Problem(neighbour_mean, features), Problem(edge_lengths, mesh))
