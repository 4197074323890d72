"""Cuts an iteration space into tiles of about equal work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from castwise.ir import extents
from castwise.ir.extents import Index


class Tiling(NamedTuple):
    shape: Sequence[Index]
    tile: Sequence[Index]

    @staticmethod
    def of(shape: Sequence[Index], points: Index) -> Tiling:
        """Tiles of at most `points`, which take whole inner axes before part of an outer one."""
        tile: list[Index] = []
        for extent in reversed(shape):
            tile.insert(0, points)
            points = extents.maximum(1, points // extent)
        return Tiling(shape, tile)

    @property
    def counts(self) -> list[Index]:
        return [extents.ceil_div(extent, size) for extent, size in zip(self.shape, self.tile)]

    def origin(self, which: Sequence[Index]) -> list[Index]:
        return [index * size for index, size in zip(which, self.tile)]

    def extents(self, which: Sequence[Index]) -> list[Index]:
        starts = zip(self.shape, self.tile, self.origin(which))
        return [
            1 if size == 1 else extents.minimum(size, extent - start)
            for extent, size, start in starts
        ]
