"""Two searches in a graph: all that some nodes reach, and the lightest cut, as a maximum flow."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

Node = TypeVar("Node", bound=Hashable)
_Capacities: TypeAlias = dict[Hashable, dict[Hashable, float]]


def closure(roots: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """`roots`, and all that can be reached from them."""
    pending = list(dict.fromkeys(roots))
    found = set(pending)
    while pending:
        new = [node for node in dict.fromkeys(following(pending.pop())) if node not in found]
        found.update(new)
        pending += new
    return found


def lightest_cut(
    edges: Mapping[Node, Sequence[Node]],
    starts: Iterable[Node],
    ends: Iterable[Node],
    weight: Callable[[Node], int],
) -> set[Node]:
    """Every path from `starts` to `ends` has one of these nodes. Of equal cuts it is the first."""
    left: _Capacities = collections.defaultdict(dict)
    left["start"] = {(node, "in"): math.inf for node in starts}
    for node, following in edges.items():
        left[node, "in"][node, "out"] = weight(node)
        left[node, "out"] = {(each, "in"): math.inf for each in following}
    for node in ends:
        left[node, "out"]["end"] = math.inf
    while "end" in (reached := _search(left)):
        path: list[Hashable] = ["end"]
        while path[-1] != "start":
            path.append(reached[path[-1]])
        flow = min(left[a][b] for b, a in itertools.pairwise(path))
        for b, a in itertools.pairwise(path):
            left[a][b] -= flow
            left[b][a] = left[b].get(a, 0) + flow
    return {node for node in edges if (node, "in") in reached and (node, "out") not in reached}


def _search(left: _Capacities) -> dict[Hashable, Hashable]:
    """Breadth first: each place that more flow can reach, with the place before it."""
    reached: dict[Hashable, Hashable] = {"start": "start"}
    queue = collections.deque(reached)
    while queue and "end" not in reached:
        here = queue.popleft()
        for there, capacity in left[here].items():
            if capacity and there not in reached:
                reached[there] = here
                queue.append(there)
    return reached
