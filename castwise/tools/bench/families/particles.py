"""Points in a few dimensions: sums over all pairs, distances and geometry."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Operand, Problem


def _pairs(d: Draw, dimensions: int) -> tuple[int, int]:
    """How many points there are, and how many terms their pairs have."""
    side = (d.pair_terms / dimensions) ** 0.5
    (count,) = d.fit(side, None)
    return count, count * count * dimensions


def forces(position: Any, charge: Any, law: str) -> Any:
    offset = position[:, None, :] - position[None, :, :]
    squared = np.sum(offset * offset, axis=-1) + 0.05
    if law == "coulomb":
        strength = charge / (squared * np.sqrt(squared))
    else:
        sixth = (0.04 / squared) ** 3
        strength = charge * (2 * sixth * sixth + sixth) / squared
    return np.sum(offset * strength[:, :, None], axis=1)


def draw_forces(d: Draw) -> Problem:
    dtype, dimensions = d.real(), d.choice(2, 3, 3)
    count, work = _pairs(d, dimensions)
    operands = [d.array((count, dimensions), dtype), Operand((count,), dtype, 0, 1)]
    return Problem(forces, operands, {"law": d.choice("coulomb", "soft spheres")}, work=work)


def density(queries: Any, samples: Any) -> Any:
    squared = np.sum((queries[:, None] - samples[None]) ** 2, axis=2)
    return np.mean(np.exp(-squared / 0.5), axis=1)


def nearest_distance(queries: Any, samples: Any) -> Any:
    return np.sqrt(np.min(np.sum((queries[:, None] - samples[None]) ** 2, axis=2), axis=1))


def draw_neighbours(d: Draw) -> Problem:
    dtype = d.real()
    n, m, k = d.fit(d.pair_terms, None, (500, 20000), d.choice(2, 3, 3, 5))
    operands = [d.array((n, k), dtype), d.array((m, k), dtype)]
    return Problem(d.choice(density, nearest_distance), operands, work=n * m * k)


def distances(a: Any, b: Any, metric: str) -> Any:
    offset = a[:, None, :] - b[None, :, :]
    if metric == "euclidean":
        return np.sqrt(np.sum(offset**2, axis=-1))
    return (np.sum if metric == "manhattan" else np.max)(np.abs(offset), axis=-1)


def draw_distances(d: Draw) -> Problem:
    dtype, k = d.real(), d.extent(2, 64)
    n, m = d.fit(min(d.pair_terms / k, 4 * d.scale / dtype.itemsize), None, None)
    settings = {"metric": d.choice("euclidean", "euclidean", "manhattan", "chebyshev")}
    operands = [d.array((n, k), dtype), d.array((m, k), dtype)]
    return Problem(distances, operands, settings, work=n * m * k)


def assign_clusters(points: Any, centres: Any) -> Any:
    squared = np.sum((points[:, None, :] - centres) ** 2, axis=-1)
    return np.argmin(squared, axis=1), np.mean(np.min(squared, axis=1))


def draw_assign_clusters(d: Draw) -> Problem:
    dtype = d.real()
    n, m, k = d.fit(d.pair_terms, None, (8, 256), (2, 32))
    operands = [d.array((n, k), dtype), Operand((m, k), dtype)]
    return Problem(assign_clusters, operands, ties=1e-4, work=n * m * k)


def overlaps(a: Any, b: Any) -> Any:
    """Intersection over union, of boxes given by a corner and a size."""
    low = np.maximum(a[:, None, :2], b[None, :, :2])
    high = np.minimum((a[:, :2] + a[:, 2:])[:, None], (b[:, :2] + b[:, 2:])[None])
    sides = np.maximum(high - low, 0)
    shared = sides[..., 0] * sides[..., 1]
    return shared / ((a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3] - shared)


def draw_overlaps(d: Draw) -> Problem:
    dtype = d.real()
    n, m = d.shape(dtype.itemsize, None, (100, 8000))
    operands = [d.array((count, 4), dtype, 0.2, 1) for count in (n, m)]
    return Problem(overlaps, operands, work=2 * n * m)


def boris_push(position: Any, velocity: Any, field: Any) -> Any:
    turn = 0.05 * field
    half = velocity + np.cross(velocity, turn)
    velocity = velocity + np.cross(half, 2 * turn / (1 + np.sum(turn**2, axis=1, keepdims=True)))
    return position + 0.1 * velocity, velocity


def reflect(position: Any, direction: Any, normal: Any) -> Any:
    unit = normal / np.linalg.norm(normal, axis=1, keepdims=True)
    bounced = direction - 2 * np.sum(direction * unit, axis=1, keepdims=True) * unit
    return position + 0.01 * bounced, bounced


def draw_vectors(d: Draw) -> Problem:
    dtype = d.real()
    operands = d.arrays(3, d.shape(5 * dtype.itemsize, None, 3), dtype)
    return Problem(d.choice(boris_push, reflect), operands)
