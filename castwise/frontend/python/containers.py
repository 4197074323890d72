"""One way to read and to refill each of Python's mutable containers."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from castwise.frontend.python.classes import CONTAINERS, is_tuple


def content(container: Any) -> list[Any]:
    """The items. Of a dict, its keys and then its values."""
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def settings(container: Any) -> tuple[Any, ...]:
    """The arguments from which its type makes an empty one like it."""
    if type(container) is collections.defaultdict:
        return (container.default_factory,)
    return ((), container.maxlen) if type(container) is collections.deque else ()


def same_items(left: Sequence[Any], right: Sequence[Any]) -> bool:
    return len(left) == len(right) and all(map(operator.is_, left, right))


def fill(container: Any, *items: Any) -> None:
    """The inverse of `content`."""
    if isinstance(container, list):
        container[:] = items
    elif isinstance(container, dict):
        keys, values = items[: len(items) // 2], items[len(items) // 2 :]
        if list(container) != list(keys[: len(container)]):  # else other threads miss no key
            container.clear()
        for key, value in zip(keys, values):
            container[key] = value
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)


def make_tuple(kind: Any, *items: Any) -> Any:
    return items if kind is tuple else kind._make(items)


def within(values: Iterable[Any]) -> Iterator[Any]:
    """`values`, and all that their containers hold, to any depth."""
    pending, seen = list(values), set()
    while pending:
        yield (value := pending.pop())
        if (type(value) in CONTAINERS or is_tuple(type(value))) and id(value) not in seen:
            seen.add(id(value))
            pending += content(value)
