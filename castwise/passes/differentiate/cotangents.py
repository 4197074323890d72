"""A cotangent, and which of its elements the outputs depend on at all.

`y[mask] = f(x[mask])` and `where=` are traced as `f` of every element, followed by a `where`. A
cotangent of 0 for the elements left out is not enough, since 0 times an infinite or NaN slope is
NaN. So the `where`'s condition travels back with the cotangent, and is applied after the slopes.

No mask travels into or out of a loop or a branch. There a cotangent of 0 takes its place: it may
belong to a value that only the untaken side uses, or that the last step leaves over.
"""

from __future__ import annotations

from dataclasses import dataclass

from castwise.ir import dtypes
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.derivatives.elementwise import keeping_zeros


def conjugated(value: Value) -> Value:
    """Goes between the user's cotangent and the sweep's, in either direction."""
    return fn.conjugate(value) if dtypes.is_complex(value.dtype) else value


class Reach:
    """The elements that count: those of `outer` at which `test` is `side`. None stands for all."""

    def __init__(self, test: Value, side: bool = True, outer: Reach | None = None) -> None:
        self.test, self.side, self.outer = test, side, outer
        chosen = test if side else ~test
        self.mask: Value = outer.mask & chosen if outer else chosen

    def is_within(self, other: Reach) -> bool:
        inner: Reach | None = self
        while inner and inner.mask.ssa is not other.mask.ssa:
            inner = inner.outer
        return inner is not None


def _union(a: Reach | None, b: Reach | None) -> Reach | None:
    if a is None or b is None:
        return None
    if a.test.ssa is b.test.ssa and a.side != b.side and a.outer is b.outer:
        return a.outer  # the two sides of one `where`, as in `y[mask] *= 2`
    if a.is_within(b):
        return b
    return a if b.is_within(a) else Reach(a.mask | b.mask)


@dataclass(frozen=True, eq=False)
class Cotangent:
    value: Value
    reach: Reach | None = None
    is_cleared: bool = False
    """`value` is already 0 beyond its reach. Otherwise it may be anything there."""
    zero_is_unused: bool = False
    """An element that is 0 stays 0, whatever slope it meets."""

    @classmethod
    def handed_over(cls, value: Value, is_full: bool = False) -> Cotangent:
        """One that has crossed the border of a region."""
        return cls(value, zero_is_unused=not is_full)

    @property
    def is_full(self) -> bool:
        """Whether every element is known to count."""
        return self.reach is None and not self.zero_is_unused

    def cleared(self) -> Value:
        """The value, with 0 beyond its reach."""
        if self.reach is None or self.is_cleared:
            return self.value
        if self.reach.outer is None and not self.reach.side:
            return fn.where(self.reach.test, 0, self.value)
        return fn.where(self.reach.mask, self.value, 0)

    def restricted(self, test: Value, side: bool) -> Cotangent:
        """What one side of a `where` gets."""
        return Cotangent(self.value, Reach(test, side, self.reach), False, self.zero_is_unused)

    def carrying(self, value: Value) -> Cotangent:
        """`value`, which was computed from this one element by element."""
        if value.ssa is self.value.ssa:
            return self
        return Cotangent(value, self.reach, False, self.zero_is_unused)

    def times_slope(self, value: Value) -> Cotangent:
        """Like `carrying`, for a slope that may be infinite or NaN."""
        return self.carrying(keeping_zeros(self.value, value) if self.zero_is_unused else value)

    def __add__(self, other: Cotangent) -> Cotangent:
        unused = self.zero_is_unused or other.zero_is_unused
        unused = unused and not (self.is_full or other.is_full)
        if self.reach is other.reach:
            both = self.is_cleared and other.is_cleared
            return Cotangent(self.value + other.value, self.reach, both, unused)
        total = self.cleared() + other.cleared()
        return Cotangent(total, _union(self.reach, other.reach), True, unused)
