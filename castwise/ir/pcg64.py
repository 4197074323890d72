"""NumPy's generator PCG64, in the form in which programs hold it.

Its 128-bit `position` goes to `MULTIPLIER * position + increment` at each word. A program holds the
next `difference` in place of the increment. That is multiplied at each word, so `k` words later the
position is `position + stride(k) * difference`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
MODULUS = 2**128
STATE_WORDS = 5
"""The position, the difference, each with its low word first, and the spare half."""
HAS_SPARE = 2**32
"""Set in the last word if its low half is yet to be used by a draw of 32 bits."""


def words_of(number: int) -> tuple[int, int]:
    return number % 2**64, number % MODULUS >> 64


def stride(words: int) -> int:
    """The sum of the first so many powers of the multiplier."""
    return (pow(MULTIPLIER, words, MODULUS * (MULTIPLIER - 1)) - 1) // (MULTIPLIER - 1)


def packed(state: Mapping[str, Any]) -> NDArray[np.uint64]:
    """From a bit generator's `state`."""
    position, increment = state["state"]["state"], state["state"]["inc"]
    difference = (MULTIPLIER - 1) * position + increment
    spare = HAS_SPARE * bool(state["has_uint32"]) + state["uinteger"]
    return np.array([*words_of(position), *words_of(difference), spare], np.uint64)


def unpacked(words: Any) -> dict[str, Any]:
    low, high, difference_low, difference_high, spare = np.asarray(words).tolist()
    position, difference = high << 64 | low, difference_high << 64 | difference_low
    increment = (difference - (MULTIPLIER - 1) * position) % MODULUS
    return {
        "bit_generator": "PCG64",
        "state": {"state": position, "inc": increment},
        "has_uint32": int(spare >= HAS_SPARE),
        "uinteger": spare % HAS_SPARE,
    }
