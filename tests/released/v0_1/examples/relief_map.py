"""Shades the elevation grid of the Jacksboro fault, which matplotlib ships as sample data.

Run it as `python relief_map.py OUT.png`, or with `make demo`.
"""

import re
import sys
import timeit

import numpy as np
from matplotlib import cbook, image

import castwise as cw

CELL_METRES = (92.6, 74.4)  # 3 arc-seconds, north to south and west to east, at 36.6 degrees north
LOWLAND = np.array([92, 148, 86], np.float32)
UPLAND = np.array([250, 226, 178], np.float32)


def relief(elevation, sun_azimuth, sun_altitude):
    """Heights in metres to RGB bytes: coloured by height, and lit by the sun."""
    height = elevation.astype(np.float32)
    north = (height[:-2, 1:-1] - height[2:, 1:-1]) / (2 * CELL_METRES[0])
    east = (height[1:-1, 2:] - height[1:-1, :-2]) / (2 * CELL_METRES[1])
    slope = np.arctan(2 * np.sqrt(north * north + east * east))
    facing = np.arctan2(-east, -north)
    light = np.sin(sun_altitude) * np.cos(slope)
    light = light + np.cos(sun_altitude) * np.sin(slope) * np.cos(sun_azimuth - facing)
    level = (height[1:-1, 1:-1] - height.min()) / (height.max() - height.min())
    colour = LOWLAND + (UPLAND - LOWLAND) * level[..., None]
    return np.rint(colour * (0.25 + 0.75 * np.maximum(light, 0))[..., None]).astype(np.uint8)


def milliseconds(function, arguments):
    return 1e3 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=20))


def main(output):
    with cbook.get_sample_data("jacksboro_fault_dem.npz") as grid:
        elevation = grid["elevation"]
    arguments = elevation, np.float32(np.radians(315)), np.float32(np.radians(45))

    device = cw.asarray(elevation).device
    compiled = cw.jit(relief, device=device)
    picture = compiled(*arguments)
    difference = np.abs(picture.astype(int) - relief(*arguments))
    if difference.max() > 1:  # a value near a half may round either way
        sys.exit(f"castwise and NumPy differ by up to {difference.max()} of 255 levels")
    image.imsave(output, picture)

    lowered = compiled.lower(*arguments)
    kernels = ", ".join(f"{launch.kernel} ({launch.strategy})" for launch in lowered.kernels)
    vectors = sorted(set(re.findall(r"\b(?:float|u?char|short)\d+\b", lowered.source)))
    print(f"device    {device.name} ({device.platform})")
    print(f"input     {elevation.dtype}{list(elevation.shape)}, the Jacksboro fault's elevations")
    print(f"kernels   {kernels}")
    print(f"vectors   {', '.join(vectors)}")
    print(f"check     matches NumPy: {np.mean(difference == 0):.3%} equal, the rest within 1 level")
    print(f"NumPy     {milliseconds(relief, arguments):.2f} ms")
    print(f"castwise  {milliseconds(compiled, arguments):.2f} ms, NumPy arrays in and out")
    print(f"wrote     {output}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "demo.png")
