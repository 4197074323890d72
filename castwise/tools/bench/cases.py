"""The operands of each workload, at a round and at an awkward size."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from castwise.tools.bench import workloads as w
from castwise.tools.bench.problem import Operand, Problem

SHAPES = ("round", "awkward")
_ROUND_ROW, _SHORT_ROW, _VOCABULARY = 4096, 1000, 50257
_NEAR_TIES = 1e-5
"""The share of positions from argmin or argmax that rounding may change."""


class _Maker:
    """Describes arrays of about `n` elements. Awkward ones have prime lengths and odd rows."""

    def __init__(self, n: int, awkward: bool) -> None:
        self.n = n
        self.awkward = awkward

    def uniform(
        self, *shape: int, dtype: DTypeLike = np.float32, low: float = -1, high: float = 1
    ) -> Operand:
        return Operand(shape, dtype, low, high)

    def length(self, limit: int) -> int:
        limit = max(limit, 1)
        while self.awkward and any(limit % k == 0 for k in range(2, math.isqrt(limit) + 1)):
            limit -= 1
        return limit

    def flat(self, share: int, **options: Any) -> Operand:
        return self.uniform(self.length(self.n // share), **options)

    def row(self, awkward: int) -> int:
        return awkward if self.awkward else _ROUND_ROW

    def table(self, *row: int, share: int = 1, **options: Any) -> Operand:
        return self.uniform(self.length(self.n // share // math.prod(row)), *row, **options)

    def rows(self, awkward: int, **options: Any) -> Operand:
        return self.table(self.row(awkward), **options)

    def square(self) -> Operand:
        side = self.length(math.isqrt(self.n))
        return self.uniform(side, side)

    def complex(self) -> Operand:
        return self.flat(2, dtype=np.complex64)


_MAKERS: dict[Callable[..., Any], Callable[[_Maker], list[Operand]]] = {
    w.masked_loss: lambda m: [m.flat(1, low=0), m.flat(1, dtype=bool, low=0, high=2)],
    w.tone_map: lambda m: [m.rows(_SHORT_ROW, dtype=np.float16)],
    w.phase_shift: lambda m: [m.complex(), m.complex()],
    w.half_stats: lambda m: [m.rows(_SHORT_ROW, dtype=np.float16)],
    w.normalize_image: lambda m: [
        m.table(m.length(1920), 3, dtype=np.uint8, low=0, high=255),
        m.uniform(3, low=0),
        m.uniform(3, low=1, high=4),
    ],
    w.bias_gelu: lambda m: [m.rows(_VOCABULARY), m.uniform(m.row(_VOCABULARY))],
    w.softmax: lambda m: [m.rows(_VOCABULARY)],
    w.layer_norm: lambda m: [
        m.rows(_SHORT_ROW, dtype=np.float16),
        m.uniform(m.row(_SHORT_ROW)),
        m.uniform(m.row(_SHORT_ROW)),
    ],
    w.column_sum: lambda m: [m.rows(_VOCABULARY)],
    w.top_class: lambda m: [m.table(10)],
    w.nearest_centre: lambda m: [m.table(8, share=16), m.uniform(m.length(64), 8)],
    w.haversine: lambda m: [m.flat(4, dtype=np.float64) for _ in range(4)],
    w.adam_step: lambda m: [m.flat(2, low=0) for _ in range(4)],
    w.laplacian: lambda m: [m.square()],
    w.add_transposed: lambda m: [m.square(), m.square()],
    w.scale_half: lambda m: [m.flat(1, dtype=np.float16)],
}
WORKLOADS = {function.__name__: function for function in _MAKERS}


def workload(name: str, shape: str, size: int) -> Problem:
    function = WORKLOADS[name]
    operands = _MAKERS[function](_Maker(size, shape == "awkward"))
    return Problem(function, operands, name=name, ties=_NEAR_TIES)
