"""Arrays that a loop's steps only pass round, as in `a, b = b, a`.

The number of steps says which one each variable has in the end, so none needs a cell of its own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from castwise.frontend.flow.trials import cell_of
from castwise.frontend.tracing.tracer import Tracer


def sources_of(
    initial: Sequence[Any], given: Sequence[Any], final: Sequence[Any]
) -> dict[int, int]:
    """For each such leaf, the leaf whose array it gets in a step.

    The three are the leaves before the loop, at the start of a step, and at its end.
    """
    positions = {id(value): k for k, value in enumerate(given) if cell_of(value)}
    sources = {k: positions[id(part)] for k, part in enumerate(final) if id(part) in positions}
    arrays = [initial[k] for k in sources]
    if set(sources) != set(sources.values()) or not all(map(_is_alone, arrays)):
        return {}
    return sources if len({each.cell for each in arrays}) == len(arrays) else {}


def _is_alone(array: Any) -> bool:
    whole = type(array) is Tracer and array.cell.is_whole and not array.path
    return whole and not any(cell.region.open for cell in array.cell.kin)


def origin(sources: Mapping[int, int], leaf: int, steps: int) -> int:
    """The leaf whose first array `leaf` has after so many steps."""
    cycle = [leaf]
    while sources[cycle[-1]] != leaf:
        cycle.append(sources[cycle[-1]])
    return cycle[steps % len(cycle)]
