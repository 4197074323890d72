"""Series in time: running sums, moving windows and complex signals."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.tools.bench.families.draw import Draw
from castwise.tools.bench.problem import Operand, Problem


def _channels(d: Draw, moved: float) -> tuple[tuple[int, ...], int]:
    """A shape, and its axis of time."""
    count, length = d.shape(moved, None, (200, 20000))
    return d.choice(((count, length), 1), ((length, count), 0))


def _part(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return x[:, start:stop] if axis else x[start:stop]


def cumulative_share(x: Any, axis: int) -> Any:
    return np.cumsum(x, axis=axis) / np.sum(x, axis=axis, keepdims=True)


def integral_image(image: Any) -> Any:
    return np.cumsum(np.cumsum(image, axis=0, dtype=np.int32), axis=1, dtype=np.int32)


def offsets(lengths: Any) -> Any:
    return np.cumsum(lengths, axis=0, dtype=lengths.dtype) - lengths


def draw_cumulative(d: Draw) -> Problem:
    dtype, counts = d.real(), np.dtype(d.choice("i4", "i8"))
    shape, axis = _channels(d, 2 * dtype.itemsize)
    return d.choice(
        Problem(cumulative_share, [d.array(shape, dtype, 0, 1)], {"axis": axis}),
        Problem(integral_image, [d.array(d.shape(5, None, None), "u1", 0, 16)]),
        Problem(offsets, [d.array(d.shape(2 * counts.itemsize, None), counts, 0, 16)]),
    )


def drawdown(shocks: Any, axis: int) -> Any:
    level = np.cumsum(0.0002 + 0.01 * shocks, axis=axis)
    return np.max(1 - np.exp(level - np.maximum.accumulate(level, axis=axis)), axis=axis)


def price_paths(shocks: Any, axis: int) -> Any:
    return 100 * np.exp(np.cumsum(0.0002 + 0.01 * shocks, axis=axis))


def draw_random_walk(d: Draw) -> Problem:
    dtype = d.real()
    formula, moved = d.choice((drawdown, 1), (price_paths, 2))
    paths, steps = d.shape(moved * dtype.itemsize, None, (50, 2500))
    shape, axis = d.choice(((paths, steps), 1), ((steps, paths), 0))
    return Problem(formula, [d.array(shape, dtype)], {"axis": axis})


def moving_average(x: Any, window: int, axis: int) -> Any:
    total = np.cumsum(x, axis=axis)
    return (_part(total, axis, window, None) - _part(total, axis, None, -window)) / window


def draw_moving_average(d: Draw) -> Problem:
    dtype = d.real()
    count, length = d.shape(2 * dtype.itemsize, None, (250, 2500))
    shape, axis = d.choice(((count, length), 1), ((length, count), 0))
    settings = {"window": min(d.extent(10, 100), length // 2), "axis": axis}
    return Problem(moving_average, [d.array(shape, dtype)], settings, condition=8)


def rolling(x: Any, window: int, axis: int, statistic: str) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(x, window, axis=axis)
    if statistic == "std":
        return np.std(windows, axis=-1)
    return (np.max if statistic == "max" else np.mean)(windows, axis=-1)


def draw_rolling(d: Draw) -> Problem:
    dtype = d.real()
    shape, axis = _channels(d, 2 * dtype.itemsize)
    window = min(d.extent(3, 20), shape[axis] // 2)
    settings = {"window": window, "axis": axis, "statistic": d.choice("mean", "max", "std")}
    return Problem(rolling, [d.array(shape, dtype)], settings, work=shape[0] * shape[1] * window)


def fir(signal: Any, taps: Any) -> Any:
    return np.convolve(signal, taps, mode="valid")


def draw_fir(d: Draw) -> Problem:
    dtype = d.real()
    signal = d.array(d.shape(2 * dtype.itemsize, None), dtype)
    return Problem(fir, [signal, Operand((d.extent(5, 64),), dtype)])


def sharpe(prices: Any, axis: int) -> Any:
    returns = np.diff(np.log(prices), axis=axis)
    return np.mean(np.maximum(returns, 0), axis=axis) / np.std(returns, axis=axis)


def draw_returns(d: Draw) -> Problem:
    dtype = d.real()
    shape, axis = _channels(d, dtype.itemsize)
    return Problem(sharpe, [d.array(shape, dtype, 1, 2)], {"axis": axis})


def demodulate(z: Any, phase: Any) -> Any:
    return z * np.exp(-1j * phase)


def decibels(z: Any, gain: Any) -> Any:
    return 10 * np.log10(np.abs(z * gain) ** 2 + 1e-3)


def draw_complex_signal(d: Draw) -> Problem:
    real = d.real()
    shape = d.shape(4 * real.itemsize, None, (256, 65536))
    operands = [d.array(shape, np.result_type(real, "c8")), Operand(shape[1:], real, -3, 3)]
    return Problem(d.choice(demodulate, decibels), operands)


def coherence(a: Any, b: Any, axis: int) -> Any:
    power = np.mean(np.abs(a) ** 2, axis=axis) * np.mean(np.abs(b) ** 2, axis=axis)
    return np.mean(a * np.conj(b), axis=axis) / np.sqrt(power)


def draw_coherence(d: Draw) -> Problem:
    dtype = np.result_type(d.real(), "c8")
    shape, axis = _channels(d, 2 * dtype.itemsize)
    return Problem(coherence, d.arrays(2, shape, dtype, -0.5, 1), {"axis": axis})
