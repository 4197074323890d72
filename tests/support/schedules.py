"""Runs a program under each of the schedules that its launches can have."""

import numpy as np

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.dialects.function import first_function
from castwise.passes import pipeline
from castwise.passes.schedule import ApplySchedule
from castwise.passes.schedule.applying import candidates_of, unscheduled


def as_a_gpu(device):
    """Intel's runtime miscompiles some kernels with barriers, so the evaluator stands in for it."""
    if device.target.name == "intel-cpu":
        return {"target": "nvidia"}
    return {
        "device": device.with_target(cpu=False, vector_bytes=16) if device.target.cpu else device
    }


def fused(lowered):
    """The module as `schedule` finds it."""
    module = lowered.module("array")
    pipeline.run(module, (p() for p in pipeline.PASSES[: pipeline.PASSES.index(ApplySchedule)]))
    return module


def listed(function, *arguments, target):
    """For each launch, its schedules with the chosen one first."""
    module = fused(cw.jit(function).lower(*arguments, target=target))
    return [[c.schedule for c in each] for each in candidates_of(first_function(module)).values()]


def each_schedule(function, *arguments, device=None, target=None, wanted=lambda schedule: True):
    """Yields each `wanted` schedule with its results: on `device`, or evaluated for `target`.

    It checks that candidates of one order give the same bits.
    """
    lowered = cw.jit(function, device=device).lower(*arguments, target=target)
    module, bits = fused(lowered), {}
    for number, candidates in enumerate(candidates_of(first_function(module)).values()):
        for schedule, _, order in (each for each in candidates if wanted(each.schedule)):
            pinned = module.clone()
            unscheduled(first_function(pinned))[number].set(schedule=schedule)
            given = [x.copy("K") if isinstance(x, np.ndarray) else x for x in lowered.arguments]
            pipeline.lower(pinned, "kernel")
            if device is None:
                results = evaluate(pinned, given)
            else:
                results = cw.compile(text.render(pinned), device=device)(*given)
                results = results if isinstance(results, tuple) else [results]
            found = [np.asarray(result).tobytes() for result in results]
            first, known = bits.setdefault((number, order), (schedule, found))
            assert found == known, f"{schedule} and {first} have one order, but other bits"
            yield schedule, lowered.nest(results)


def check_schedules(function, *arguments, same=np.testing.assert_array_equal, **where):
    """Compares each schedule's results with NumPy's, by `same`. Gives the schedules."""
    expected, tried = function(*(np.copy(x, "K") if np.ndim(x) else x for x in arguments)), []
    for schedule, results in each_schedule(function, *arguments, **where):
        pairs = [each if isinstance(each, tuple) else (each,) for each in (results, expected)]
        try:
            for result, wanted in zip(*pairs, strict=True):
                same(result, wanted)
        except AssertionError as error:
            error.add_note(f"under {schedule}")
            raise
        tried.append(schedule)
    assert tried, "no schedule was wanted"
    return tried
