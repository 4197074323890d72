"""What a strategy is: it lists the schedules that are legal for a nest, and applies one of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from castwise.ir.schedules import Schedule
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.nest import Nest


class Candidate(NamedTuple):
    schedule: Schedule
    works: Sequence[Work]
    """One for each launch that it makes."""
    order: Hashable = ()
    """Candidates with equal orders give the same bits. `()` is for a point run as it is written."""


class Strategy(NamedTuple):
    candidates: Callable[[Nest], Iterable[Candidate]]
    """None, for a nest that it does not suit."""
    apply: Callable[[Nest, Schedule], None]
    """Rewrites the nest's function. A launch that it leaves without a group is scheduled next."""
