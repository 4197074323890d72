"""The sequences of calls that have been recorded, as a tree, and where each is cut.

A call that has followed the same calls before is found by one look-up. Only a new one is traced,
and has its stack read to see whether a loop has come round. Each round of a loop is a sequence of
its own, so one program serves any number of rounds.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Hashable
from types import CodeType, FrameType

import castwise.errors
from castwise.api.eager.forecasts import CANNOT_WAIT, Forecast, room_on
from castwise.api.eager.fused import Call, Fused
from castwise.runtime.device import Device

MOST_CALLS = 64
_MOST_NODES = 512
_MOST_ROUTES = 1 << 12
_MOST_VARIANTS = 16
_MOST_PROGRAMS = 8
_FRAMES = 8
_WRAPPERS = tuple(
    os.path.join(os.path.dirname(castwise.errors.__file__), part)
    for part in (f"api{os.sep}", f"array_api{os.sep}", f"runtime{os.sep}", "tracebacks.py")
)
"""Their frames say nothing of where a call is made."""
_RECORDER = os.path.dirname(__file__)


class Route:
    """The calls that lead from the root to here. Without a `call` it is the root, or a dead end."""

    def __init__(self, forecast: Forecast = CANNOT_WAIT) -> None:
        self.forecast, self.holds_for = forecast, forecast.holds_for
        self.call: Call | None = None
        self.previous: Route | None = None
        self.device: Device | None = None
        self.site: Hashable = None
        self.depth = self.nodes = self.bytes = 0
        """How many calls it has, how many ops they trace to, and the bytes of their arguments."""
        self.next: dict[Hashable, list[Route]] = {}
        """By the next call's form, site and operands. Its numbers decide among several."""
        self.programs: dict[tuple[int, ...], Fused] = {}
        """By the results that are wanted."""
        self.variety: dict[Hashable, list[Hashable]] = {}
        """Of a first call: each program that has begun with it, with its calls' sites."""

    def stops(self) -> list[Route]:
        """Each of its calls' routes, from the first."""
        found, route = [], self
        while route.previous is not None:
            found.append(route)
            route = route.previous
        return found[::-1]


def caller_of(frame: FrameType) -> FrameType:
    """The innermost frame, from `frame` on, that is no wrapper of castwise's."""
    while frame.f_code.co_filename.startswith(_WRAPPERS) and frame.f_back is not None:
        frame = frame.f_back
    return frame


class Routes:
    """All the routes. They are forgotten together when there are too many."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.root = Route()
        self._count = 0
        self._borders: set[Hashable] = set()
        """The sites that always begin a sequence. One at which a sequence was full is among them,
        so that a long loop is cut at the same places in every round."""
        self._positions: dict[tuple[int, int], tuple[CodeType, Hashable]] = {}

    def extend(
        self, last: Route, key: Hashable, forecast: Forecast, call: Call, size: int
    ) -> Route:
        """The route after `call`, which takes `size` bytes of new arguments.

        If that call must run at once, or begin a new sequence, the route is a dead end.
        """
        route = Route(forecast)
        if forecast.results:
            route.device, route.site = forecast.results[0].device, self._site()
            route.depth, route.nodes = last.depth + 1, last.nodes + forecast.nodes
            route.bytes = last.bytes + size
            if last.previous is None and size > room_on(route.device):
                route = Route()
            elif last.previous is None or self._may_follow(last, route):
                route.call, route.previous = call, last
        return self._linked(last, key, route)

    def program(self, route: Route, wanted: tuple[int, ...]) -> Fused:
        """For the results with these numbers.

        Branches can combine a few calls in very many ways. Those calls then run one by one.
        """
        assert route.device is not None
        stops = route.stops()
        if len(route.programs) >= _MOST_VARIANTS:
            route.programs.clear()
        calls = [each.call for each in stops if each.call is not None]
        program = route.programs[wanted] = Fused(calls, wanted, route.device)
        variety = stops[0].variety
        variety[program.cache] = [each.site for each in stops]
        if len(variety) > _MOST_PROGRAMS:
            self._borders.update(*variety.values())
            self.root = Route()
        return program

    def dead_end(self, last: Route, key: Hashable) -> Route:
        """For a call that must run at once."""
        return self._linked(last, key, Route())

    def _linked(self, last: Route, key: Hashable, route: Route) -> Route:
        self._count += 1
        if self._count > _MOST_ROUTES:
            self.forget()
        last.next[key] = [route, *last.next.get(key, ())][:_MOST_VARIANTS]
        return route

    def _may_follow(self, last: Route, route: Route) -> bool:
        assert route.device is not None
        if route.device is not last.device or route.site in self._borders:
            return False
        if any(each.site == route.site for each in last.stops()):
            return False
        if (
            route.depth > MOST_CALLS
            or route.nodes > _MOST_NODES
            or route.bytes > room_on(route.device)
        ):
            self._borders.add(route.site)
            return False
        return True

    def _site(self) -> Hashable:
        """The expressions that the nearest frames are evaluating.

        The recorder's own are left out, since a call is recorded again after a cut.
        """
        site, outer, frame = [], 0, sys._getframe()
        while True:
            if not frame.f_code.co_filename.startswith(_RECORDER):
                site.append(self._position(frame))
            outer += not frame.f_code.co_filename.startswith(_WRAPPERS)
            if outer == _FRAMES or frame.f_back is None:
                return tuple(site)
            frame = frame.f_back

    def _position(self, frame: FrameType) -> Hashable:
        """In the source, since the interpreter moves a call's offset when it specialises that."""
        key = id(frame.f_code), frame.f_lasti
        if key not in self._positions:
            columns = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
            self._positions[key] = frame.f_code, (key[0], columns)  # the code keeps its id
        return self._positions[key][1]
