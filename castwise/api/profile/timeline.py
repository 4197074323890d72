"""Recorded spans in Chrome's trace event format, in which times are microseconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from castwise.runtime.recording import Span

_TRACKS = ("compiling", "call", "transfers", "kernels")


def _event(name: str, track: str, start: float, seconds: float, **details: Any) -> dict[str, Any]:
    times = {"ts": round(start * 1e6, 3), "dur": round(seconds * 1e6, 3)}
    place = {"pid": 1, "tid": _TRACKS.index(track) + 1}
    return {"name": name, "cat": track, "ph": "X", **times, **place, "args": details}


def chrome_trace(
    title: str, compiling: Sequence[Span], call: Sequence[Span], lines: Mapping[str, str]
) -> dict[str, Any]:
    """`call` begins with the span of the whole call. `lines` has those of each kernel.

    The runs between the compilation and this call are left out, so the one follows the other.
    """
    events, now = [], 0.0
    for span in compiling:
        events.append(_event(str(span.what), "compiling", now, span.seconds))
        now += span.seconds
    whole, *parts = call
    events.append(_event(str(whole.what), "call", now, whole.seconds))
    for what, start, seconds, nbytes, _ in parts:
        began = now + max(0.0, start - whole.start)
        if isinstance(what, str):
            events.append(_event(what, "transfers", began, seconds, bytes=nbytes))
        else:
            details = {"strategy": what.strategy, "lines": lines[what.kernel]}
            events.append(_event(what.kernel, "kernels", began, seconds, **details))
    names = [("process_name", 0, title), *(("thread_name", *t) for t in enumerate(_TRACKS, 1))]
    events += [
        {"name": kind, "ph": "M", "pid": 1, "tid": track, "args": {"name": name}}
        for kind, track, name in names
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}
