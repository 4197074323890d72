"""The drivers of a branch and of a loop on plain values. `python/control.py` shows their use."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

_END: Any = object()


class Consumer(NamedTuple):
    """What a comprehension calls: for each of its loops, and with each of its elements."""

    each: Callable[[Any, Callable[[Any], Any]], None]
    take: Callable[[Any], None]


class _Direct:
    rebinds = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


class Decided(_Direct):
    def __init__(self, first: bool) -> None:
        self.first, self.second = first, not first


DECIDED = Decided(False), Decided(True)


class PlainLoop(_Direct):
    def __init__(self, *items: Iterable[Any]) -> None:
        """A `while` has no items."""
        self._items = iter(*items) if items else None
        self._item: Any = None

    def take(self) -> Any:
        return self._item

    def next(self, go: bool) -> bool:
        if go and self._items is not None:
            self._item = next(self._items, _END)
        return go and self._item is not _END
