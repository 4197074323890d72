"""Finds the fastest of a launch's candidates in a bounded time, and believes only a clear lead."""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Callable, Sequence

from castwise.passes.schedule.strategy import Candidate
from castwise.runtime import drivers
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.tuning.scratch import Scratch
from castwise.runtime.tuning.subjects import Subject
from castwise.runtime.tuning.trials import Trial, failures, trials_of

_BUILT_TOGETHER = 6
_SLOW = 1.5
"""A candidate that is this many times slower than the best so far is not timed again."""
_COMPILING_SECONDS = 2.0
"""What a driver may add to a kernel's first run."""
_HEATS, _FINALISTS, _FEWEST_FINALS, _MOST_FINALS = 3, 3, 3, 9
_CLEAR_LEAD = 0.95


class Contest:
    """Among `candidates`, of which the first is the cost model's choice, and holds the title."""

    def __init__(
        self, device: Device, subject: Subject, counters: Counters, seconds: float
    ) -> None:
        self._device, self._subject, self._counters = device, subject, counters
        self._deadline = time.perf_counter() + seconds
        self._scratch = Scratch(device, subject)

    def _has_time(self) -> bool:
        return time.perf_counter() < self._deadline

    def winner(self, candidates: Sequence[Candidate], advance: Callable[[], object]) -> Candidate:
        """`advance` is called for each candidate that has been timed."""
        timed: list[Trial] = []
        for start in range(0, len(candidates), _BUILT_TOGETHER):
            some = candidates[start : start + _BUILT_TOGETHER]
            for trial in trials_of(self._device, self._subject, some, self._counters):
                if timed[1:] and not self._has_time():
                    break
                if not timed or self._rounds_alike(timed[0], trial):
                    with contextlib.suppress(*failures()):
                        self._heat(trial, min((each.seconds for each in timed), default=None))
                        timed.append(trial)
                advance()
            # A choice that cannot run has the program lowered again, perhaps in another order.
            # Replacing it would prevent that, and so change bits.
            if not timed or timed[0].candidate is not candidates[0]:
                return candidates[0]
            if not self._has_time():
                break
        return self._final(*timed).candidate

    def _rounds_alike(self, holder: Trial, trial: Trial) -> bool:
        """Whether each element gets the same `exp`, say. Other data could show what this hides."""
        if drivers.driver_of(self._device.queue.device) not in drivers.ROUNDS_BY_WIDTH:
            return True
        forms = holder.approximations | trial.approximations
        return len(forms) == len({name for name, _ in forms})

    def _heat(self, trial: Trial, best: float | None) -> None:
        first = trial.warm_up(self._scratch)
        if best is not None and first > _SLOW * best + _COMPILING_SECONDS:
            trial.times.append(first)
            return
        for number in range(_HEATS):
            trial.time(self._scratch)
            # The first batch is a single run, which says little of a short kernel.
            if number and ((best and trial.seconds > _SLOW * best) or not self._has_time()):
                return

    def _final(self, holder: Trial, *others: Trial) -> Trial:
        """They take turns, so that whatever else the machine is doing slows them all alike."""
        ahead = (trial for trial in others if trial.seconds < holder.seconds)
        finalists = sorted(ahead, key=lambda trial: trial.seconds)[:_FINALISTS]
        if not finalists:
            return holder
        ratios: dict[Trial, list[float]] = {trial: [] for trial in finalists}
        for number in range(_MOST_FINALS):
            if number >= _FEWEST_FINALS and not self._has_time():
                break
            usual = holder.time(self._scratch)
            for trial in finalists:
                ratios[trial].append(trial.time(self._scratch) / max(usual, 1e-9))
        lead = {
            trial: max(statistics.median(ratios[trial]), trial.seconds / max(holder.seconds, 1e-9))
            for trial in finalists
        }
        clear = sorted((t for t in finalists if lead[t] < _CLEAR_LEAD), key=lead.__getitem__)
        expected = holder.checksum(self._scratch) if clear else None
        return next((each for each in clear if each.checksum(self._scratch) == expected), holder)
