"""Stencils, by slices and by elements."""

import numpy as np

from castwise.tools.bench.programs.program import Array, Programs

PROGRAMS = Programs()


@PROGRAMS.add(lambda r, n, steps: (r.random((n, n)), steps), (300, 301), (9, 21))
def jacobi_swapped(u: Array, steps: int) -> Array:
    new = u.copy()
    for _ in range(steps):
        new[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        u, new = new, u
    return u


@PROGRAMS.add(lambda r, n, steps: (r.random((n, n, n)), steps), (24, 20), (11, 2))
def heat_by_elements(u: Array, steps: int, rate: float = 0.1) -> None:
    nx, ny, nz = u.shape
    for _ in range(steps):
        old = u.copy()
        for i in range(1, nx - 1):
            for j in range(1, ny - 1):
                for k in range(1, nz - 1):
                    around = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k]
                    around += old[i, j + 1, k] + old[i, j, k - 1] + old[i, j, k + 1]
                    u[i, j, k] += rate * (around - 6 * old[i, j, k])


@PROGRAMS.add(lambda r, n, steps: (*r.random((3, n, n + 2)), r.random(steps)), (250, 200), (7, 19))
def fdtd(ez: Array, hx: Array, hy: Array, pulse: Array) -> None:
    nx, ny = ez.shape
    for t in range(len(pulse)):
        hx[:, :-1] -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy[:-1, :] += 0.5 * (ez[1:, :] - ez[:-1, :])
        ez[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        ez[nx // 2, ny // 2] += pulse[t]
        ez[0, :] = 0.0


def implicit_sweep(u: Array, r: float) -> Array:
    """Half a step of diffusion: implicit along the rows, explicit across them."""
    n = u.shape[1]
    rhs = u[1:-1] + r * (u[2:] - 2 * u[1:-1] + u[:-2])
    gain, offset = np.zeros_like(rhs), np.zeros_like(rhs)
    offset[:, 0] = u[1:-1, 0]
    for j in range(1, n - 1):
        pivot = 1 + 2 * r - r * gain[:, j - 1]
        gain[:, j] = r / pivot
        offset[:, j] = (rhs[:, j] + r * offset[:, j - 1]) / pivot
    out = u.copy()
    for j in range(n - 2, 0, -1):
        out[1:-1, j] = gain[:, j] * out[1:-1, j + 1] + offset[:, j]
    return out


@PROGRAMS.add(lambda r, n, steps: (r.random((n, n)), steps), (150, 40), (20, 3))
def alternating_directions(u: Array, steps: int) -> Array:
    for _ in range(steps):
        u = implicit_sweep(u, 0.8)
        u = implicit_sweep(u.T, 0.8).T
    return u


def slopes(f: Array, h: float) -> tuple[Array, Array]:
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h), (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbours(f: Array) -> Array:
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def settle_pressure(p: Array, source: Array, h: float) -> None:
    for _ in range(20):
        p[1:-1, 1:-1] = (neighbours(p) - h * h * source) / 4
        p[:, -1] = p[:, -2]
        p[:, 0] = p[:, 1]
        p[0, :] = p[1, :]
        p[-1, :] = 0


@PROGRAMS.add(lambda r, n, steps: (*np.zeros((3, n, n)), steps), (80, 200), (7, 4))
def cavity_flow(u: Array, v: Array, p: Array, steps: int, viscosity: float = 0.1) -> None:
    h = 2 / (len(u) - 1)
    dt = 0.2 * h * h
    for _ in range(steps):
        (ux, uy), (vx, vy) = slopes(u, h), slopes(v, h)
        settle_pressure(p, (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2, h)
        px, py = slopes(p, h)
        uc, vc = u[1:-1, 1:-1], v[1:-1, 1:-1]
        du = viscosity * (neighbours(u) - 4 * uc) / h**2 - uc * ux - vc * uy - px
        dv = viscosity * (neighbours(v) - 4 * vc) / h**2 - uc * vx - vc * vy - py
        uc += dt * du
        vc += dt * dv
        u[-1, :] = 1


@PROGRAMS.add(lambda r, *shape: (r.random(shape), r.random(shape) - 0.5), (96, 96, 80), (3, 4, 20))
def vertical_advection(tracer: Array, wind: Array, dt: float = 0.5) -> Array:
    levels = tracer.shape[2]
    upper, solved = np.empty_like(tracer), np.empty_like(tracer)
    for k in range(levels):
        above = 0.25 * dt * wind[:, :, k + 1] if k < levels - 1 else 0 * wind[:, :, k]
        if k == 0:
            scale = 1 / (1 - above)
            solved[:, :, k] = tracer[:, :, k] * scale
        else:
            below = -0.25 * dt * wind[:, :, k]
            scale = 1 / (1 - below - above - below * upper[:, :, k - 1])
            solved[:, :, k] = (tracer[:, :, k] - below * solved[:, :, k - 1]) * scale
        upper[:, :, k] = above * scale
    column = solved[:, :, levels - 1]
    tendency = np.zeros_like(tracer)
    for k in range(levels - 2, -1, -1):
        column = solved[:, :, k] - upper[:, :, k] * column
        tendency[:, :, k] = (column - tracer[:, :, k]) / dt
    return tendency


@PROGRAMS.add(lambda r, n, sweeps: (r.random((n, n)), sweeps), (120, 10), (19, 2))
def nine_point_rows(grid: Array, sweeps: int) -> None:
    for _ in range(sweeps):
        for i in range(1, len(grid) - 1):
            beside = grid[i - 1] + grid[i + 1]
            partial = beside[:-2] + beside[1:-1] + beside[2:] + grid[i, 1:-1] + grid[i, 2:]
            for j in range(1, grid.shape[1] - 1):
                grid[i, j] = (partial[j - 1] + grid[i, j - 1]) / 9.0


@PROGRAMS.add(lambda r, n, sweeps: (*r.random((2, n, n)), sweeps), (100, 20), (11, 3))
def red_black(u: Array, f: Array, sweeps: int, omega: float = 1.7) -> float:
    n, worst = len(u), 0.0
    for _ in range(sweeps):
        worst = 0.0
        for colour in (0, 1):
            for i in range(1, n - 1):
                for j in range(1 + (i + colour) % 2, n - 1, 2):
                    target = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - f[i, j]) / 4
                    worst = max(worst, abs(target - u[i, j]))
                    u[i, j] += omega * (target - u[i, j])
    return worst


@PROGRAMS.add(lambda r, n, steps: (r.integers(0, 2, (n, n), np.int8), steps), (60, 10), (9, 3))
def life(board: Array, steps: int) -> Array:
    rows, columns = board.shape
    for _ in range(steps):
        after = np.zeros_like(board)
        for i in range(rows):
            for j in range(columns):
                alive = 0
                for di in range(-1, 2):
                    for dj in range(-1, 2):
                        if di != 0 or dj != 0:
                            alive += board[(i + di) % rows, (j + dj) % columns]
                if alive == 3 or (alive == 2 and board[i, j]):
                    after[i, j] = 1
        board = after
    return board
