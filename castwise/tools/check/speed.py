"""A few speeds that show whether castwise gets what it should out of a device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import castwise as cw
from castwise.api.profile.report import duration
from castwise.runtime.bandwidth import bandwidth_of, least_seconds
from castwise.runtime.device import Device

_PRODUCT_SECONDS = 0.02
"""A product that is quicker than this is followed by one of eight times the work."""


def _seconds(device: Device, function: Callable[..., Any], *shapes: tuple[int, ...]) -> float:
    generator, compiled = np.random.default_rng(0), cw.jit(function, device=device)
    arrays = [cw.asarray(generator.random(shape, np.float32), device) for shape in shapes]
    compiled(*arrays).block_until_ready()
    return least_seconds(lambda: compiled(*arrays), device)


def _rows(device: Device) -> int:
    """Of 4,096 float32, which together outgrow the caches."""
    return min(4096 if device.kind == "CPU" else 16384, device.memory_bytes // 2**19)


def _against_copy(device: Device, nbytes: int, seconds: float) -> str:
    share = nbytes / seconds / bandwidth_of(device)
    return f"{nbytes / seconds / 1e9:,.1f} GB/s, {share:.0%} of the copy"


def _copy(device: Device) -> str:
    return f"{bandwidth_of(device) / 1e9:,.1f} GB/s"


def _elementwise(device: Device) -> str:
    rows = _rows(device)
    seconds = _seconds(device, lambda x: 2 * x + 1, (rows, 4096))
    return _against_copy(device, 8 * rows * 4096, seconds)


def _reduction(device: Device) -> str:
    rows = _rows(device)
    seconds = _seconds(device, lambda x: x.sum(axis=1), (rows, 4096))
    return _against_copy(device, 4 * rows * 4097, seconds)


def _product(device: Device) -> str:
    for side in (512, 1024, 2048, 4096):
        seconds = _seconds(device, lambda a, b: a @ b, (side, side), (side, side))
        if seconds > _PRODUCT_SECONDS:
            break
    return f"{2 * side**3 / seconds / 1e9:,.1f} GFLOP/s at a side of {side}"


def _launch(device: Device) -> str:
    compiled, x = cw.jit(lambda x: x + 1, device=device), np.ones(64, np.float32)
    queued = _seconds(device, compiled.function, x.shape)
    compiled(x)
    waited = least_seconds(lambda: compiled(x), device)
    return f"{duration(queued)} on the device, {duration(waited)} with NumPy arrays"


def _transfers(device: Device) -> str:
    values = np.ones(_rows(device) * 1024, np.float32)
    array = cw.asarray(values, device)
    ways = (lambda: cw.asarray(values, device)), (lambda: np.asarray(array))
    there, back = (values.nbytes / least_seconds(way, device) / 1e9 for way in ways)
    return f"{there:.1f} GB/s to the device, {back:.1f} GB/s back"


SPEEDS: dict[str, Callable[[Device], str]] = {
    "bandwidth of a plain copy": _copy,
    "2 * x + 1": _elementwise,
    "sums of rows": _reduction,
    "float32 matrix product": _product,
    "a small call with one launch": _launch,
    "transfers": _transfers,
}
