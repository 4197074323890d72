"""The checks of a device: each raises if the device fails it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import castwise as cw
from castwise.api.profile import profile
from castwise.errors import Error
from castwise.frontend.python import trees
from castwise.ir import dtypes
from castwise.runtime.binding import cl
from castwise.runtime.device import Device
from castwise.tools.check.programs import PROGRAMS, Program, softmax


class Check(NamedTuple):
    title: str
    run: Callable[[], None] | None
    """None if the device does not claim what it needs."""


def compare(found: Any, expected: Any, tolerance: float = 0) -> None:
    """`tolerance` is relative to the largest element. With 0, a zero's sign counts too."""
    pairs = zip(trees.flatten(found)[0], trees.flatten(expected)[0], strict=True)
    for number, (got, wanted) in enumerate(pairs):
        got, wanted = np.asarray(got), np.asarray(wanted)
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            raise Error(
                f"result {number} is {got.dtype}{list(got.shape)}, "
                f"not {wanted.dtype}{list(wanted.shape)}"
            )
        if tolerance:
            right = np.abs(got - wanted) <= tolerance * np.abs(wanted).max()
        elif dtypes.is_float(got.dtype):
            same = (got == wanted) & (np.signbit(got) == np.signbit(wanted))
            right = same | (np.isnan(got) & np.isnan(wanted))
        else:
            right = got == wanted
        if (wrong := np.flatnonzero(~right)).size:
            first = int(wrong[0])
            raise Error(
                f"result {number} is wrong in {wrong.size} of {got.size} elements, first at "
                f"{first}: {got.item(first)!r}, not {wanted.item(first)!r}"
            )


def _run_program(program: Program, device: Device) -> None:
    found = cw.jit(program.function, device=device, **program.options)(*program.arguments())
    if program.tolerance is None:
        cw.testing.assert_close(found, program.function, *program.arguments(), **program.options)
    else:
        with np.errstate(all="ignore"):
            compare(found, program.function(*program.arguments()), program.tolerance)


def _ramp(*shape: int) -> Any:
    return (np.arange(np.prod(shape)) % 4093).astype(np.float32).reshape(shape)


def _transfers(device: Device) -> None:
    """Large ones go through mapped memory, on several threads."""
    for values in (_ramp(5_000_011), _ramp(3), _ramp(0)):
        compare(np.asarray(cw.asarray(values, device)), values)


def _rectangles(device: Device) -> None:
    values = _ramp(40, 50, 60)
    on_device = cw.asarray(values, device)
    for array in (values, on_device):
        array[3:9, 5:20, 7:30] = -1
        array[11] = array[30]
    compare(np.asarray(on_device), values)


def _bounds(device: Device) -> None:
    try:
        cw.jit(lambda x, at: x[at], device=device)(_ramp(100), np.array([0, 2**31, 5]))
    except IndexError:
        return
    raise Error("an index out of range raised no IndexError")


def _repeatable(device: Device) -> None:
    """A missing barrier shows as a result that varies."""
    function, x = cw.jit(softmax, device=device), cw.asarray(_ramp(67, 4096) / 1000, device)
    first, *others = [function(x) for _ in range(10)]
    for other in others:
        compare(other, first)


def _second_queue(device: Device) -> None:
    """A new queue finds no kernel in memory, and so loads the driver's binary from the disk."""
    x = _ramp(1000)
    for where in (device, cl.CommandQueue(device.context, device.queue.device)):
        compare(cw.jit(lambda x: x * 3 + 1, device=where)(x), x * 3 + 1)


def _timers(device: Device) -> None:
    found = profile(lambda x: x * 3 + 1, cw.asarray(_ramp(2**22), device))
    if not 0 < found.kernel_seconds <= found.seconds:
        raise Error(f"a kernel is said to take {found.kernel_seconds} s of {found.seconds} s")


_OF_THE_RUNTIME = {
    "transfers": _transfers,
    "copies of rectangles": _rectangles,
    "an index out of range raises": _bounds,
    "the same call gives the same bits": _repeatable,
    "a second queue, and kernels from the disk": _second_queue,
    "the times of events": _timers,
}


def checks_of(device: Device) -> Iterator[Check]:
    for program in PROGRAMS:
        run = functools.partial(_run_program, program, device)
        yield Check(program.title, run if program.suits(device.target) else None)
    for title, check in _OF_THE_RUNTIME.items():
        yield Check(title, functools.partial(check, device))
