"""`tune=True`: asks for the schedules that turn out fastest on a device, and remembers them.

It chooses only among candidates that give the very bits of the cost model's choice.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from castwise.dialects import function, text
from castwise.ir.sizes import Sizes
from castwise.passes import pipeline
from castwise.passes.schedule.leanings import price
from castwise.passes.schedule.strategy import Candidate
from castwise.rewriting import analysis
from castwise.runtime import cache
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.tuning.contest import Contest
from castwise.runtime.tuning.subjects import BEFORE_SCHEDULE, FROM_SCHEDULE, Subject, subjects_of
from castwise.runtime.tuning.trials import failures

_MOST_CANDIDATES = 24
_MOST_DEARER = 10
"""The model may be wrong, but a candidate that it prices this much higher could run for minutes."""
_LAUNCH_SECONDS, _PROGRAM_SECONDS = 15.0, 120.0
_SIZE_RATIO = 8
"""A winner serves the calls whose work lies between the same two powers of this."""
_REMEMBERED = 4096

_turn = threading.RLock()
"""Two threads that timed at once would spoil each other's times."""
_winners: dict[str, str] = {}
"""As on disk, for where that cannot be written."""


def lower(module: ModuleOp, device: Device, counters: Counters, to: str = "ocl") -> None:
    """Like `pipeline.lower`, but it tunes the function for `device` if its options say so."""
    func = function.first_function(module)
    if to not in ("kernel", "ocl") or not function.options_of(func).tune:
        return pipeline.lower(module, to)
    pipeline.run(module, (each() for each in BEFORE_SCHEDULE))
    if function.level_of(func) == "kernel":
        _tune(func, device, counters)
    last = FROM_SCHEDULE.index(pipeline.STAGES[to][-1])
    return pipeline.run(module, (each() for each in FROM_SCHEDULE[: last + 1]))


def _tune(func: FuncOp, device: Device, counters: Counters) -> None:
    subjects = subjects_of(func)
    sizes = function.sizes_of(func)
    rivals = [_rivals(subject, sizes) for subject in subjects]
    keys = [_key(device, *each, sizes) for each in zip(subjects, rivals)]
    function.set_sizes(func, sizes)
    with _turn:
        known = {key: _recall(key) for key in keys}
        due = {key: each for key, each in zip(keys, zip(subjects, rivals)) if known[key] is None}
        if due:
            known |= _hold_contests(func.sym_name.data, due, device, counters)
    for key, subject, candidates in zip(keys, subjects, rivals):
        for candidate in candidates[1:]:
            if str(candidate.schedule) == known[key]:
                subject.launch.set(schedule=candidate.schedule)


def _rivals(subject: Subject, sizes: Sizes) -> Sequence[Candidate]:
    """The model's choice, and the most promising of those that may take its place."""
    target, choice = function.target_of(subject.func), subject.candidates[:1]
    peers = [each for each in subject.candidates if each.order == choice[0].order]
    if not peers[1:] or subject.sizes is None or not analysis.is_large(subject.launch, sizes):
        return choice
    dearest = _MOST_DEARER * price(choice[0], target)
    peers = [each for each in peers if price(each, target) <= dearest]
    # The strategies take turns: on a strange device, the model may be wrong about a whole one.
    turns: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    return sorted(peers, key=lambda each: next(turns[each.schedule.strategy]))[:_MOST_CANDIDATES]


def _key(device: Device, subject: Subject, rivals: Sequence[Candidate], sizes: Sizes) -> str:
    """Without lines or exact sizes, so that a winner outlasts an edit elsewhere in the program."""
    work = analysis.work(subject.launch)
    magnitude = sizes.magnitude(work, 1, 2**48, _SIZE_RATIO) if rivals[1:] else 0
    code = subject.alone.clone()
    function.set_sizes(function.first_function(code), Sizes({}))
    schedules = [str(each.schedule) for each in rivals]
    parts = device.kernel_cache.driver, text.render(code), schedules, magnitude
    return f"{cache.digest(cache.COMPILER, *parts)}.schedule"


def _recall(key: str) -> str | None:
    if key not in _winners and (stored := cache.read(key)) is not None:
        return stored.decode(errors="replace")
    return _winners.get(key)


def _remember(key: str, schedule: str) -> None:
    if len(_winners) >= _REMEMBERED:
        del _winners[next(iter(_winners))]
    _winners[key] = schedule
    cache.write(key, schedule.encode())


@functools.cache
def _bar_class() -> Any:
    from tqdm import tqdm  # only tuning pays for the import

    # tqdm's own lock would fix multiprocessing's start method, and its monitor is a thread.
    own: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    own.set_lock(threading.RLock())
    return own


def _hold_contests(
    name: str,
    due: dict[str, tuple[Subject, Sequence[Candidate]]],
    device: Device,
    counters: Counters,
) -> dict[str, str]:
    """Each winner is stored as soon as it is known, so a Ctrl-C loses only one launch's work."""

    def weight(key: str) -> float:
        return sum(price(each, device.target) for each in due[key][1][:1])

    device.confirm()
    total, winners = sum(len(rivals) for _, rivals in due.values()), {}
    contested = sum(len(rivals) > 1 for _, rivals in due.values())
    share = min(_LAUNCH_SECONDS, _PROGRAM_SECONDS / max(contested, 1))
    deadline = time.perf_counter() + _PROGRAM_SECONDS
    with _bar_class()(
        None, f"tuning {name}", total, unit="schedule", disable=not sys.stderr
    ) as bar:
        for key in sorted(due, key=weight, reverse=True):
            subject, rivals = due[key]
            end, best = bar.n + len(rivals), rivals[:1]
            with contextlib.suppress(*failures()):  # most likely for want of memory
                if rivals[1:] and time.perf_counter() < deadline:
                    best = [Contest(device, subject, counters, share).winner(rivals, bar.update)]
                winners[key] = "".join(str(each.schedule) for each in best)
                _remember(key, winners[key])
            bar.update(end - bar.n)
    if contested:
        device.pool.free()
    return winners
