"""The rows or the columns of a product, in runs as long as a vector or as a tile's side."""

from __future__ import annotations

from typing import NamedTuple

from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.rewriting import analysis


def point_of(over: Bounds, number: Index) -> dict[str, Index]:
    """What each variable is at that point, counted in C order."""
    return dict(zip((name for name, _ in over), unflatten(number, [n for _, n in over])))


class Runs(NamedTuple):
    """Every place of a run is a point of `over`, so all are safe to read. Some are repeats."""

    over: Bounds
    width: int
    straight: bool
    """A run stays within the last variable, which must be at least as long. The last run of each
    line then overlaps the one before it. Otherwise runs go on into the next line, and the very
    last point fills the last run."""

    @property
    def _per_line(self) -> Index:
        return extents.ceil_div(self.over[-1][1], self.width)

    @property
    def number(self) -> Index:
        if self.straight:
            return analysis.length(self.over[:-1]) * self._per_line
        return extents.ceil_div(analysis.length(self.over), self.width)

    def _start(self, run: Index) -> tuple[Index, Index]:
        """Of a straight run: where it would start in its line, and where it does."""
        plain = (run % self._per_line if self.over[:-1] else run) * self.width
        return plain, extents.minimum(plain, self.over[-1][1] - self.width)

    def point(self, run: Index, place: Index) -> dict[str, Index]:
        if not self.straight:
            last = analysis.length(self.over) - 1
            return point_of(self.over, extents.minimum(run * self.width + place, last))
        line = point_of(self.over[:-1], run // self._per_line)
        return line | {self.over[-1][0]: self._start(run)[1] + place}

    def new(self, run: Index) -> tuple[Index, Index]:
        """The first place that is no repeat, and how many there are."""
        if not self.straight:
            return 0, extents.minimum(self.width, analysis.length(self.over) - run * self.width)
        plain, start = self._start(run)
        return plain - start, self.width - (plain - start)
