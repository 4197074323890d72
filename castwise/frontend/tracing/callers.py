"""Notes which of NumPy's and SciPy's functions made the ops of a trace, so that errors can say."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from castwise.errors import Place
from castwise.frontend.tracing import context
from castwise.ir.op import Op

Callers: TypeAlias = dict[tuple[Place, type[Op] | None], set[str]]
"""For a line of the user's and a class of op, the functions on that line that made such an op."""


class _Noting(threading.local):
    callers: Callers | None = None
    within: Place | None = None
    """The line whose call is being traced. What that function calls in turn is not noted."""


_NOTING = _Noting()


@contextlib.contextmanager
def noting_callers() -> Iterator[Callers]:
    """Of the traces that this thread makes meanwhile."""
    outer, _NOTING.callers = _NOTING.callers, {}
    try:
        yield _NOTING.callers
    finally:
        _NOTING.callers = outer


def call(
    name: str, target: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    callers, outer, trace = _NOTING.callers, _NOTING.within, context.THREAD.trace
    if callers is None or trace is None or (place := trace.here()) == outer:
        return target(*arguments, **options)
    first, _NOTING.within = len(trace.graph.nodes), place
    try:
        return target(*arguments, **options)
    finally:
        _NOTING.within = outer
        for node in trace.graph.nodes[first:]:
            if node.place == place:
                callers.setdefault((place, node.op), set()).add(name)
