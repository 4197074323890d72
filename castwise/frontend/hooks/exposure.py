"""Lets code that is not followed see the trace's writes, and finds what that code writes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from castwise.frontend.python import classes, containers
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import ENTRY, MEMBER, MISSING, Access, Reached
from castwise.frontend.tracing.tracer import Tracer


def _put(access: Access, owner: Any, key: Any, value: Any) -> None:
    if value is not MISSING:
        access.set(owner, key, value)
    elif access.get(owner, key, MISSING) is not MISSING:
        access.delete(owner, key)


def _is_ahead(value: Any) -> bool:
    """Whether it stands for an array that has not yet got what was written into it."""
    return issubclass(type(value), Tracer) and value.cell.first_write is not None


def _places(outside: Outside, objects: Iterable[Any]) -> dict[tuple[Reached, Any], Access]:
    places = {(v.owner, v.key): v.access for v in outside.variables.values()}
    for found in (outside.reached[id(each)] for each in objects):
        places |= {(found, member): MEMBER for member in classes.slots_of(type(found.real))}
        if type(found.real).__dictoffset__:
            own = outside.attributes_of(found)
            places |= {(own, name): ENTRY for name in own.real}
    return {place: access for place, access in places.items() if place[0].shadow is None}


@contextlib.contextmanager
def exposed(outside: Outside, objects: list[Any]) -> Iterator[None]:
    """Makes the writes real for a while. `objects` are the outside instances that are passed."""
    for found in outside.changed_containers():
        outside.opened(found.given)
    before, shown = {}, {}
    for place, access in _places(outside, objects).items():
        before[place] = shown[place] = access, access.get(place[0].real, place[1], MISSING)
        if variable := outside.variables.get(place):
            value = (
                outside.opened(variable.value)
                if variable.written
                else outside.current(variable.value)
            )
            if variable.written or _is_ahead(value):
                shown[place] = access, value
                _put(access, place[0].real, place[1], value)
    opened = [each for each in dict.fromkeys(outside.reached.values()) if each.shadow is not None]
    contents = [containers.content(each.real) for each in opened]
    for found in opened:
        if found.changed or any(map(_is_ahead, found.before)):
            containers.fill(found.real, *containers.content(found.shadow))
    filled = [containers.content(each.real) for each in opened]
    trace = outside.trace
    follower = trace.paused_follower = trace.follower
    trace.follower = None
    try:
        yield
    finally:
        trace.follower, trace.paused_follower = follower, None
        for found, old, seen in zip(opened, contents, filled):
            if not containers.same_items(now := containers.content(found.real), seen):
                containers.fill(found.shadow, *now)
            if not containers.same_items(now, old):
                containers.fill(found.real, *old)
        for (owner, key), access in (
            _places(outside, objects) | {p: a for p, (a, _) in before.items()}
        ).items():
            now = access.get(owner.real, key, MISSING)
            old, seen = (each.get((owner, key), (access, MISSING))[1] for each in (before, shown))
            if now is not seen:
                outside.write(access, owner, key, getattr(key, "__name__", key), now)
            if now is not old:
                _put(access, owner.real, key, old)
