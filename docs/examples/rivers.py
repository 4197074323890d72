"""Finds the rivers of the Jacksboro fault, whose elevations matplotlib ships as sample data.

Rain fills the hollows, and then runs downhill until the flow is steady. A low sun casts shadows.
Run it as `python rivers.py OUT.png`, or with `make demo`.
"""

import sys
import time

import numpy as np
from matplotlib import cbook, image

import castwise as cw

CELL_METRES = (92.6, 74.4)  # 3 arc-seconds, north to south and west to east, at 36.6 degrees north
AROUND = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
ZOOM = 3
SUN_SLOPE = 0.24  # it stands in the north-west, 13.5 degrees high
LEVELS = np.float32([0, 0.2, 0.5, 0.8, 1])
LAND = np.float32(
    [[104, 156, 92], [166, 186, 112], [226, 202, 138], [208, 156, 112], [252, 246, 236]]
)
WATER, SHADE, SUN = np.float32([[16, 84, 190], [0.42, 0.47, 0.6], [0.72, 0.64, 0.44]])


def beside(grid, i, j):
    """For each inner cell, its neighbour `i` rows down and `j` columns to the right."""
    return grid[1 + i : len(grid) - 1 + i, 1 + j : grid.shape[1] - 1 + j]


def until_steady(step, grid):
    """Sets the inner cells to `step(grid)` until that changes nothing."""
    steps, is_moving = 0, True
    while is_moving:
        before = grid.copy()
        for _ in range(32):
            grid[1:-1, 1:-1] = step(grid)
        steps += 32
        is_moving = (grid != before).any()
    return grid, steps


def flood(ground):
    """Drowns the land, and lets it drain over the edges. What stays has a way down everywhere."""

    def drained(surface):
        lowest = beside(surface, 0, 0)
        for i, j in AROUND:
            lowest = np.minimum(lowest, beside(surface, i, j) + (3 if i and j else 2))
        return np.maximum(lowest, beside(ground, 0, 0))

    surface = ground.copy()
    surface[1:-1, 1:-1] = ground.max()
    return until_steady(drained, surface)


def drain(surface):
    """How many cells send their rain through each, if it always takes the steepest way down."""
    drops = [
        (beside(surface, 0, 0) - beside(surface, i, j)) * (5 if i and j else 7) for i, j in AROUND
    ]
    way = np.pad(np.argmax(drops, axis=0).astype(np.int32), 1, constant_values=-1)

    def gathered(flow):
        total = 1
        for k, (i, j) in enumerate(AROUND):
            total = total + np.where(beside(way, -i, -j) == k, beside(flow, -i, -j), 0)
        return total

    return until_steady(gathered, np.ones_like(surface))


def shadow_depth(height):
    """How far each cell lies below the last ray that clears the ridges to its north-west."""
    ray, fall = height.copy(), np.float32(SUN_SLOPE * np.hypot(*CELL_METRES) / ZOOM)
    for _ in range(96):
        ray[1:, 1:] = np.maximum(height[1:, 1:], ray[:-1, :-1] - fall)
    return ray - height


def enlarged(grid):
    """With ZOOM pixels to a cell along each axis, and straight slopes between the cells."""
    for _ in range(2):
        grid = np.repeat(grid, ZOOM, axis=0)
        grid = sum(grid[k : len(grid) - ZOOM + 1 + k] for k in range(ZOOM)).T / ZOOM
    return grid


def river_map(elevation):
    """Heights in metres to RGB bytes. It also gives the flow, and the steps that the water took."""
    surface, filling = flood(elevation.astype(np.int32) * 1000)  # in millimetres
    flow, draining = drain(surface)

    height = enlarged(elevation.astype(np.float32))
    south, east = np.gradient(height, CELL_METRES[0] / ZOOM, CELL_METRES[1] / ZOOM)
    facing = (0.5 + 1.1 * (south + east)) / np.sqrt(1 + south * south + east * east)
    light = np.clip(0.25 + facing, 0, 1.1) * (1 - 0.7 * np.minimum(shadow_depth(height) / 25, 1))
    level = (height - height.min()) / (height.max() - height.min())
    land = np.stack([np.interp(level, LEVELS, channel) for channel in LAND.T], axis=-1)
    land = land.astype(np.float32) * (SHADE + SUN * light[..., None])

    width = enlarged(np.clip(np.log(flow.astype(np.float32) / 25) / 3, 0, 2))
    wet = np.clip(1.8 * width - 0.35, 0, 1)[..., None]
    picture = np.rint(np.clip(land + (WATER - land) * wet, 0, 255)).astype(np.uint8)
    return picture, flow, filling + draining


def timed(function, elevation):
    start = time.perf_counter()
    results = function(elevation)
    return time.perf_counter() - start, results


def best_time(function, elevation):
    times = []
    while len(times) < 5 and sum(times) < 2:
        times.append(timed(function, elevation)[0])
    return min(times)


def jacksboro():
    with cbook.get_sample_data("jacksboro_fault_dem.npz") as grid:
        return grid["elevation"]


def main(output, elevation):
    device = cw.asarray(elevation).device
    compiled = cw.jit(river_map, device=device)

    first, (picture, flow, steps) = timed(compiled, elevation)
    numpys_picture, numpys_flow, numpys_steps = river_map(elevation)
    difference = np.abs(picture.astype(int) - numpys_picture)
    if steps != numpys_steps or not np.array_equal(flow, numpys_flow):
        sys.exit("castwise and NumPy find different rivers")
    if difference.max() > 1:  # a value near a half may round either way
        sys.exit(f"castwise and NumPy differ by up to {difference.max()} of 255 levels")
    image.imsave(output, picture)

    ours, numpys = best_time(compiled, elevation), best_time(river_map, elevation)
    basin = flow.max() * CELL_METRES[0] * CELL_METRES[1] / 1e6
    print(f"device    {device.name} ({device.platform})")
    print(f"input     {elevation.dtype}{list(elevation.shape)}, the Jacksboro fault's elevations")
    print(f"result    steady after {steps} steps; the largest river drains {basin:.0f} square km")
    print("check     matches NumPy: the flow exactly, and the picture within 1 level of 255")
    print(f"NumPy     {1e3 * numpys:.0f} ms")
    print(
        f"castwise  {1e3 * ours:.0f} ms, NumPy arrays in and out; the first call took {first:.1f} s"
    )
    print(f"speed-up  {numpys / ours:.1f}x")
    print(f"wrote     {output}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "demo.png", jacksboro())
