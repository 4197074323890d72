"""Sorting networks on values in registers: fixed comparisons, and no branch.

A record is one integer, or two that compare as the digits of one. Its words may be vectors or whole
tensors, each of whose elements is then sorted apart from the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from castwise.rewriting.builder import Value, fn

Record: TypeAlias = Sequence[Value]


def precedes(left: Record, right: Record) -> Value:
    if len(left) == 1:
        return left[0] < right[0]
    return (left[0] < right[0]) | ((left[0] == right[0]) & (left[1] < right[1]))


def chosen(flag: Value, then: Record, otherwise: Record) -> Record:
    return [fn.where(flag, a, b) for a, b in zip(then, otherwise, strict=True)]


def ordered(left: Record, right: Record) -> tuple[Record, Record]:
    """The smaller and the larger."""
    if len(left) == 1:
        return [fn.minimum(left[0], right[0])], [fn.maximum(left[0], right[0])]
    swaps = precedes(right, left)
    return chosen(swaps, right, left), chosen(swaps, left, right)


def _compared(records: Sequence[Record], pairs: Iterator[tuple[int, int]]) -> list[Record]:
    held = list(records)
    for low, high in pairs:
        held[low], held[high] = ordered(held[low], held[high])
    return held


def _odd_even_merge(left: Sequence[int], right: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Batcher's, for two sorted runs of a power of two places each."""
    if len(left) == 1:
        yield left[0], right[0]
        return
    yield from _odd_even_merge(left[::2], right[::2])
    yield from _odd_even_merge(left[1::2], right[1::2])
    both = [*left, *right]
    yield from zip(both[1:-1:2], both[2::2])


def _merge_sort(places: range) -> Iterator[tuple[int, int]]:
    if half := len(places) // 2:
        yield from _merge_sort(places[:half])
        yield from _merge_sort(places[half:])
        yield from _odd_even_merge(places[:half], places[half:])


def exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Those that sort so many places. Any past the end stand for records larger than all."""
    pairs = _merge_sort(range(1 << (count - 1).bit_length()))
    return (pair for pair in pairs if pair[1] < count)


def in_order(records: Sequence[Record]) -> list[Record]:
    return _compared(records, exchanges(len(records)))


def bitonic_stages(records: Sequence[Record], *, mirrored: bool = False) -> list[Record]:
    """Compares at half their number apart, then at a quarter, and so on.

    That sorts a sequence which rises and falls. If the first stage is `mirrored`, it compares from
    both ends inwards, and two rising halves are merged.
    """
    count = len(records)
    masks = [count >> shift for shift in range(1, count.bit_length())]
    if mirrored:
        masks[0] = count - 1
    return _compared(records, ((k, k ^ m) for m in masks for k in range(count) if k < k ^ m))
