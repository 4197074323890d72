"""The order in which a product of many arrays takes the fewest multiplications.

Each new shape is traced again, so an order is always that of the sizes at hand.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TypeAlias

Tree: TypeAlias = "int | tuple[Tree, Tree]"
"""The number of an operand, or two products that are multiplied."""
Labels: TypeAlias = frozenset[Hashable]

_SEARCHED = 6
"""Of so many operands every order is tried, which takes 3 ** n steps."""


def operands_of(tree: Tree) -> list[int]:
    return [tree] if isinstance(tree, int) else [k for side in tree for k in operands_of(side)]


def of_chain(extents: Sequence[int]) -> Tree:
    """For matrices of which number k has the shape `extents[k : k + 2]`. Ties go as in NumPy."""
    count = len(extents) - 1
    best: dict[tuple[int, int], tuple[int, Tree]] = {(k, k + 1): (0, k) for k in range(count)}

    def cut(start: int, middle: int, end: int) -> tuple[int, Tree]:
        (before, left), (after, right) = best[start, middle], best[middle, end]
        return before + after + extents[start] * extents[middle] * extents[end], (left, right)

    for length in range(2, count + 1):
        for start, end in zip(range(count), range(length, count + 1)):
            cuts = (cut(start, middle, end) for middle in range(start + 1, end))
            best[start, end] = min(cuts, key=lambda each: each[0])
    return best[0, count][1]


def _halves(group: tuple[Tree, ...]) -> Iterator[tuple[tuple[Tree, ...], tuple[Tree, ...]]]:
    """Each way to part `group` in two. The first is that of a product from left to right."""
    for count in range(1, len(group)):
        for right in itertools.combinations(group[:0:-1], count):
            yield tuple(each for each in group if each not in right), right[::-1]


def of_network(operands: Sequence[Labels], output: Labels, lengths: Mapping[Hashable, int]) -> Tree:
    """For einsum. Of very many operands, the pairs that shrink most go first."""

    def size(labels: Labels) -> int:
        return math.prod(lengths[label] for label in labels)

    @functools.cache
    def kept(group: tuple[Tree, ...]) -> Labels:
        inside = {k for tree in group for k in operands_of(tree)}
        wanted = output.union(*(each for k, each in enumerate(operands) if k not in inside))
        return wanted & frozenset().union(*(operands[k] for k in inside))

    def growth(pair: tuple[Tree, Tree]) -> tuple[bool, int, int]:
        left, right = kept(pair[:1]), kept(pair[1:])
        return (
            left.isdisjoint(right),
            size(kept(pair)) - size(left) - size(right),
            size(left | right),
        )

    @functools.cache
    def best(group: tuple[Tree, ...]) -> tuple[int, Tree]:
        def cut(left: tuple[Tree, ...], right: tuple[Tree, ...]) -> tuple[int, Tree]:
            (before, first), (after, second) = best(left), best(right)
            return before + after + size(kept(left) | kept(right)), (first, second)

        cuts = itertools.starmap(cut, _halves(group))
        return min(cuts, key=lambda each: each[0], default=(0, group[0]))

    pending: list[Tree] = list(range(len(operands)))
    while len(pending) > _SEARCHED:
        pair = min(itertools.combinations(pending, 2), key=growth)
        pending = [pair, *(each for each in pending if each not in pair)]
    return best(tuple(pending))[1]
