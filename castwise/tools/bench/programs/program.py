"""A whole program with its seeded arguments, and the check of what a call returns and writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = Any
"""The programs are written for NumPy's arrays, and the contenders pass their own."""
F = TypeVar("F", bound=Callable[..., Any])
TINY = 0
"""The scale at which a program is small enough for a simulated device."""
_TOLERANCES = {16: 1e-2, 32: 1e-4, 64: 1e-9}
"""By the bits of the float type, relative to the element plus the result's typical magnitude."""


@dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    make: Callable[..., tuple[Any, ...]]
    """Takes a random generator and the sizes, and gives the function's arguments."""
    sizes: tuple[int, ...]
    """At scale 1, where NumPy takes about a second or less."""
    tiny: tuple[int, ...]
    scaled: int
    """How many of the sizes, from the first, are multiplied by the scale."""

    def arguments(self, scale: int) -> tuple[Any, ...]:
        """New ones each time, since many programs write to them."""
        sizes = [n * scale if k < self.scaled else n for k, n in enumerate(self.sizes)]
        return self.make(np.random.default_rng(0), *(self.tiny if scale == TINY else sizes))


class Programs(dict[str, Program]):
    """Programs by name. `add` is a decorator."""

    def add(
        self,
        make: Callable[..., tuple[Any, ...]],
        sizes: tuple[int, ...],
        tiny: tuple[int, ...],
        scaled: int = 1,
    ) -> Callable[[F], F]:
        def register(function: F) -> F:
            self[function.__name__] = Program(function, make, sizes, tiny, scaled)
            return function

        return register


def dominant(rng: np.random.Generator, n: int) -> Array:
    """A matrix that needs no pivoting."""
    return rng.random((n, n)) + n * np.eye(n)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, tuple | list):
        for number, item in enumerate(value):
            yield from _leaves(f"{name} {number}", item)
    elif isinstance(value, np.random.Generator):
        yield name, np.asarray(str(value.bit_generator.state))
    elif hasattr(value, "indptr"):
        yield from _leaves(name, (value.data, value.indices, value.indptr))
    elif hasattr(value, "__dict__") and not hasattr(value, "dtype"):
        for key, item in vars(value).items():
            yield from _leaves(f"{name}.{key}", item)
    elif value is not None:
        yield name, np.asarray(value)


def outcome(result: Any, arguments: Sequence[Any]) -> dict[str, NDArray[Any]]:
    """What a call returned, and its arguments afterwards, each under a name for messages."""
    return dict([*_leaves("result", result), *_leaves("argument", arguments)])


def mismatch(
    found: dict[str, NDArray[Any]], expected: dict[str, NDArray[Any]], bits: int = 64
) -> str:
    """How one outcome differs from another, or nothing. `bits` is the device's widest float."""
    if found.keys() != expected.keys():
        return f"it has {', '.join(found)}, not {', '.join(expected)}"
    for name, wanted in expected.items():
        given = found[name]
        if (given.dtype, given.shape) != (wanted.dtype, wanted.shape):
            types = (f"{each.dtype}{list(each.shape)}" for each in (given, wanted))
            return f"{name} is {', not '.join(types)}"
        near = given == wanted
        if wanted.dtype.kind in "fc" and not np.all(near):
            tolerance = _TOLERANCES[min(np.finfo(wanted.dtype).bits, bits)]
            typical = np.abs(wanted[np.isfinite(wanted)]).sum(dtype=np.float64) / wanted.size
            near = np.isclose(given, wanted, tolerance, tolerance * typical, equal_nan=True)
        if wrong := wanted.size - np.count_nonzero(near):
            return f"{wrong} of {wanted.size} elements of {name} differ"
    return ""
