"""The tables of NumPy's ziggurats, found by asking the installed NumPy for chosen draws.

The layers' widths follow from a recurrence, but NumPy's differ from its exact solution in their
last ten bits, and the draws must be NumPy's to the last one.
"""

from __future__ import annotations

import bisect
import decimal
import functools
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from castwise.dialects.array.draws import FLOOR, LAYERS, LIMIT, RISE, SCALE, TABLE, WIDTH
from castwise.ir import pcg64

_NEAR = 4
"""A layer's limit is the ratio of two widths, to within so many units."""


def state_before(first: int, second: int = 0) -> dict[str, Any]:
    """A state of PCG64 whose next two words are these."""
    high = (first ^ second ^ 1) & 1  # the increment must be odd
    difference = (high << 64 | second ^ high) - first
    difference *= pow(pcg64.MULTIPLIER, -1, pcg64.MODULUS)
    words = [*pcg64.words_of(first - difference), *pcg64.words_of(difference), 0]
    return pcg64.unpacked(np.array(words, np.uint64))


def mantissa_bits(kind: str, single: bool) -> int:
    return 23 if single else 52 if kind == "normal" else 53


def word_for(kind: str, single: bool, layer: int, mantissa: int) -> int:
    """The word, or the half, from which a draw takes these two. Its sign is positive."""
    if kind == "normal":
        return mantissa << 9 | layer
    return (mantissa << 8 | layer) << (1 if single else 3)


class _Probe:
    def __init__(self, kind: str, single: bool) -> None:
        self.kind, self.single, self.dtype = kind, single, np.dtype("f4" if single else "f8")
        self._generator = np.random.Generator(np.random.PCG64(0))

    def draw(self, word: int) -> float:
        self._generator.bit_generator.state = state_before(word)
        return float(getattr(self._generator, f"standard_{self.kind}")(dtype=self.dtype))

    def halves_taken(self, word: int) -> int:
        """By a draw that starts with this word: 1, 2, or 3 for any more."""
        self.draw(word)
        state = self._generator.bit_generator.state
        return 2 - int(state["has_uint32"]) if state["state"]["state"] == word else 3

    def word(self, layer: int, mantissa: int) -> int:
        return word_for(self.kind, self.single, layer, mantissa)

    def limit(self, layer: int, ratio: Decimal) -> int:
        """The first mantissa with which a draw needs more."""

        def takes_more(mantissa: int) -> bool:
            return self.halves_taken(self.word(layer, mantissa)) > (1 if self.single else 2)

        guess = int(ratio * 2 ** mantissa_bits(self.kind, self.single))
        near = range(max(guess - _NEAR, 0), guess + _NEAR)
        return near.start + bisect.bisect(near, False, key=takes_more)

    def floor(self, layer: int, mantissa: int, scale: Any, above: Any, nearest: Any) -> Any:
        """A few float32 heights are not the nearest. It is the one that splits the wedge alike."""
        x = np.float64(np.float32(mantissa) * scale)
        curve = np.exp(-x * x / 2) if self.kind == "normal" else np.float32(np.exp(-x))

        def splits_alike(floor: Any) -> bool:
            def is_above(share: int) -> bool:
                return bool((above - floor) * np.float32(share / 2**24) + floor >= curve)

            first = bisect.bisect(range(2**24), False, key=is_above)
            words = (share << 40 | self.word(layer, mantissa) for share in (first - 1, first))
            return list(map(self.halves_taken, words)) == [2, 3]

        neighbours = np.nextafter(nearest, np.array([0, 2], np.float32))
        return next(filter(splits_alike, (nearest, *neighbours)), nearest)


@functools.cache
def table(kind: str, single: bool) -> NDArray[np.uint64]:
    """As `array.draw` takes it."""
    probe, made = _Probe(kind, single), np.zeros((5, LAYERS), TABLE.dtype)
    scales = np.array([probe.draw(probe.word(layer, 1)) for layer in range(LAYERS)], probe.dtype)
    doubles = table(kind, False)[SCALE].view(np.float64) if single else scales
    with decimal.localcontext(decimal.Context(prec=24)):
        widths = [Decimal(each) * 2 ** mantissa_bits(kind, False) for each in doubles.tolist()]
        inner = [widths[-1], Decimal(0), *widths[1:-1]]  # the first layer is the lowest
        depths = (x * x / 2 if kind == "normal" else x for x in widths[1:])
        heights = [Decimal(1), *((-depth).exp() for depth in depths)]
        made[LIMIT] = [probe.limit(k, inner[k] / widths[k]) for k in range(LAYERS)]
        made[WIDTH] = [int(x * 2**58) for x in widths]
        floors: NDArray[Any] = np.array([int(y * 2**63) for y in heights], np.uint64)
    if single:
        floors = np.array(heights, np.float32)
        for k in range(1, LAYERS):
            mantissa = (int(made[LIMIT, k]) + 3 * 2**23) // 4
            floors[k] = probe.floor(k, mantissa, scales[k], floors[k - 1], floors[k])
    rises = np.concatenate([floors[:1], floors[:-1] - floors[1:]])
    made[[SCALE, FLOOR, RISE]] = [row.view(f"u{row.itemsize}") for row in (scales, floors, rises)]
    made.flags.writeable = False
    return made
