"""Times every candidate of every launch, whatever its order: the data that calibrates the model."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from castwise.dialects import function
from castwise.passes import pipeline
from castwise.passes.schedule.strategy import Candidate
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.tuning.scratch import Scratch
from castwise.runtime.tuning.subjects import BEFORE_SCHEDULE, Subject, subjects_of
from castwise.runtime.tuning.trials import Trial, failures, trials_of

_ROUNDS = 4
_HOPELESS = 4
"""A candidate that is this many times slower than another is timed only once more."""


class Timing(NamedTuple):
    candidate: Candidate
    seconds: float
    """For all of its launches, as the host sees it. So it is never below what enqueuing takes."""


def survey(
    module: ModuleOp,
    device: Device,
    wanted: Callable[[Sequence[Candidate]], Sequence[Candidate]] = list,
    quiet: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> Iterator[tuple[Subject, list[Timing]]]:
    """Each launch, with its candidates that can run, in the model's order. It uses up `module`.

    `module` is as `f.lower(...).module("array")` gives it. `wanted` picks among the candidates.
    Timing, but not building, happens in the context `quiet()`.
    """
    device.try_out()
    pipeline.run(module, (each() for each in BEFORE_SCHEDULE))
    for subject in subjects_of(function.first_function(module)):
        candidates = wanted(subject.candidates)
        if subject.sizes is None or not candidates:
            yield subject, []
            continue
        trials = trials_of(device, subject, candidates, Counters())
        with quiet():
            timed = _timed(device, subject, trials)
        yield subject, [Timing(trial.candidate, trial.seconds) for trial in timed]


def _timed(device: Device, subject: Subject, trials: list[Trial]) -> list[Trial]:
    scratch = Scratch(device, subject)
    for trial in trials:
        with contextlib.suppress(*failures()):
            trial.warm_up(scratch)
            trial.time(scratch)
    trials = [trial for trial in trials if trial.times]
    for number in range(_ROUNDS):
        for trial in trials:
            if not number or trial.seconds < _HOPELESS * min(each.seconds for each in trials):
                trial.time(scratch)
    return trials
