"""Closed formulas from finance, the earth sciences and statistics, element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Operand, Problem


def _normal_cdf(x: Any) -> Any:
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = 0.31938153 + t * (
        -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.3302744))
    )
    tail = 0.3989422804 * np.exp(-0.5 * x * x) * t * series
    return np.where(x > 0, 1 - tail, tail)


def black_scholes(spot: Any, strike: Any, years: Any) -> Any:
    spread, discounted = 0.3 * np.sqrt(years), strike * np.exp(-0.02 * years)
    d1 = (np.log(spot / strike) + 0.065 * years) / spread
    call = spot * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)
    return call, call - spot + discounted


def draw_black_scholes(d: Draw) -> Problem:
    dtype = d.real()
    return Problem(black_scholes, d.arrays(3, d.shape(5 * dtype.itemsize, None), dtype, 0.5, 2))


def present_value(flows: Any, rates: Any, years: Any) -> Any:
    return np.sum(flows / (1 + rates[:, None]) ** years, axis=1)


def draw_present_value(d: Draw) -> Problem:
    dtype = d.real()
    n, m = d.shape(dtype.itemsize, None, (8, 360))
    flows = d.array((n, m), dtype, 0, 100)
    return Problem(
        present_value, [flows, Operand((n,), dtype, 0, 0.1), Operand((m,), dtype, 0, 30)]
    )


def to_cartesian(latitude: Any, longitude: Any, height: Any) -> Any:
    radius = 6378.137 / np.sqrt(1 - 0.00669438 * np.sin(latitude) ** 2)
    ring = (radius + height) * np.cos(latitude)
    z = (radius * 0.99330562 + height) * np.sin(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), z], axis=-1)


def to_spherical(x: Any, y: Any, z: Any) -> Any:
    flat = np.hypot(x, y)
    return np.hypot(flat, z), np.arctan2(z, flat), np.arctan2(y, x)


def draw_coordinates(d: Draw) -> Problem:
    dtype = d.real()
    shape = d.choice(d.shape(6 * dtype.itemsize, None), d.shape(6 * dtype.itemsize, None, None))
    return Problem(d.choice(to_cartesian, to_spherical), d.arrays(3, shape, dtype, -1.5, 1.5))


def vegetation_index(bands: Any, axis: int) -> Any:
    planes = np.moveaxis(bands, axis, 0)
    red, infrared = planes[2].astype(np.float32), planes[3].astype(np.float32)
    clear = (planes[0] < 9000) & (planes[1] < 9000)
    return np.where(clear, (infrared - red) / (infrared + red), -1)


def draw_vegetation_index(d: Draw) -> Problem:
    dtype, axis = np.dtype(d.choice("i2", "i2", "f4")), d.choice(0, 2)
    h, w = d.shape(4 * dtype.itemsize + 4, None, None)
    bands = d.array((h, w, 4) if axis else (4, h, w), dtype, 1, 10000)
    return Problem(vegetation_index, [bands], {"axis": axis})


def responsibilities(x: Any, mean: Any, deviation: Any, weight: Any) -> Any:
    likelihood = weight / deviation * np.exp(-0.5 * ((x[:, None] - mean) / deviation) ** 2)
    return likelihood / np.sum(likelihood, axis=1, keepdims=True)


def draw_mixture(d: Draw) -> Problem:
    dtype = d.real()
    n, k = d.shape(dtype.itemsize, None, (2, 40))
    positive = Operand((k,), dtype, 0.5, 1)
    return Problem(responsibilities, [d.array((n,), dtype), Operand((k,), dtype), *[positive] * 2])
