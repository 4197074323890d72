"""Steps of simulations on grids, written with slices, `pad` and `roll`."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Problem


def _grid(d: Draw, moved: float) -> tuple[int, ...]:
    return d.choice(d.shape(moved, None, None), d.shape(moved, None, None, None))


def diffuse(u: Any, steps: int) -> Any:
    for _ in range(steps):
        around = sum([np.roll(u, 1, axis) + np.roll(u, -1, axis) for axis in range(u.ndim)])
        u = u + 0.1 * (around - 2 * u.ndim * u)
    return u


def draw_diffuse(d: Draw) -> Problem:
    dtype = d.real()
    field = d.array(_grid(d, 2 * dtype.itemsize), dtype)
    return Problem(diffuse, [field], {"steps": d.choice(1, 1, 2, 3)})


def life(board: Any) -> Any:
    shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    around = sum([np.roll(np.roll(board, i, 0), j, 1) for i, j in shifts])
    return ((around == 3) | ((board == 1) & (around == 2))).astype(board.dtype)


def draw_life(d: Draw) -> Problem:
    dtype = np.dtype(d.choice("u1", "u1", "i1", "i4"))
    return Problem(life, [d.array(d.shape(2 * dtype.itemsize, None, None), dtype, 0, 2)])


def wave(now: Any, before: Any, speed: Any) -> Any:
    p = np.pad(now, 1)
    if now.ndim == 2:
        around = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    else:
        around = p[:-2, 1:-1, 1:-1] + p[2:, 1:-1, 1:-1] + p[1:-1, :-2, 1:-1] + p[1:-1, 2:, 1:-1]
        around = around + p[1:-1, 1:-1, :-2] + p[1:-1, 1:-1, 2:]
    return 2 * now - before + speed**2 * (around - 2 * now.ndim * now)


def draw_wave(d: Draw) -> Problem:
    dtype = d.real()
    return Problem(wave, d.arrays(3, _grid(d, 4 * dtype.itemsize), dtype))


def jacobi(u: Any, source: Any) -> Any:
    new = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - source[1:-1, 1:-1])
    return new, np.max(np.abs(new - u[1:-1, 1:-1]))


def draw_jacobi(d: Draw) -> Problem:
    dtype = d.real()
    return Problem(jacobi, d.arrays(2, d.shape(3 * dtype.itemsize, None, None), dtype))


def _laplacian(u: Any) -> Any:
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def gray_scott(u: Any, v: Any) -> Any:
    reaction = u * v * v
    fed = u + 0.16 * _laplacian(u) - reaction + 0.035 * (1 - u)
    return fed, v + 0.08 * _laplacian(v) + reaction - 0.1 * v


def draw_reaction(d: Draw) -> Problem:
    dtype = d.real()
    return Problem(gray_scott, d.arrays(2, d.shape(4 * dtype.itemsize, None, None), dtype, 0, 1))


def vorticity(flow: Any, components_last: bool) -> Any:
    u, v = (flow[..., 0], flow[..., 1]) if components_last else (flow[0], flow[1])
    curl = (v[1:-1, 2:] - v[1:-1, :-2] - u[2:, 1:-1] + u[:-2, 1:-1]) / 2
    return curl, (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1]) / 2


def draw_vorticity(d: Draw) -> Problem:
    dtype, last = d.real(), d.chance(0.5)
    h, w = d.shape(4 * dtype.itemsize, None, None)
    flow = d.array((h, w, 2) if last else (2, h, w), dtype)
    return Problem(vorticity, [flow], {"components_last": last})
