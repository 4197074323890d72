"""Lists, dicts and objects that an op has copied, although Python would have shared them.

The copy is as good as the original while neither changes. That is checked when the trace ends.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from castwise.errors import Place, TraceError
from castwise.frontend.python import containers


def _content(value: Any) -> list[Any]:
    is_container = type(value) in (list, dict)
    return containers.content(value if is_container else object.__getattribute__(value, "__dict__"))


class Snapshot(NamedTuple):
    value: Any
    content: list[Any]

    @classmethod
    def of(cls, value: Any) -> Snapshot:
        return cls(value, _content(value))


class Frozen:
    def __init__(self) -> None:
        self.entries: list[tuple[Snapshot, Place]] = []
        """Each with the place where it was copied."""

    def add(self, place: Place, *snapshots: Snapshot) -> None:
        self.entries += [(each, place) for each in snapshots]

    def has(self, value: Any) -> bool:
        return any(each.value is value for each, _ in self.entries)

    def check(self) -> None:
        for (value, content), place in self.entries:
            if not containers.same_items(_content(value), content):
                raise TraceError(
                    f"a compiled loop or branch has given this {type(value).__name__} a second "
                    "name, or put it in a list, and it is then changed; make a copy here",
                    place,
                )
