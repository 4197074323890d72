"""A launch is lowered once. What is remembered of it never differs from lowering it afresh."""

import itertools

import numpy as np
import pytest
from loop_nests import NESTS
from marks import alternating, only

import castwise as cw
from castwise.backends.opencl import print_source
from castwise.dialects.function import first_function, sizes_of
from castwise.passes import pipeline
from castwise.passes.schedule import ApplySchedule
from castwise.rewriting import outlining

LINES = ["a = a * 3 + 1", "b = (b * b).sum(axis=0)"]
ARGUMENTS = np.ones(70_000, np.float32), np.ones((300, 256), np.float32)


@pytest.fixture
def forget(monkeypatch):
    def call():
        monkeypatch.setattr(outlining, "_MEMORY", outlining._Memory())

    call()
    return call


@pytest.fixture
def scheduled(monkeypatch, forget):
    seen, run_alone = [], ApplySchedule.run_alone

    def recording(self, func):
        seen.append(func)
        run_alone(self, func)

    monkeypatch.setattr(ApplySchedule, "run_alone", recording)
    return seen


def source(lines, arguments=ARGUMENTS, target="nvidia", **options):
    body = "".join(f"    {line}\n" for line in [*lines, "return a, b"])
    exec(compile(f"def step(a, b):\n{body}", "step.py", "exec"), scope := {})
    return cw.jit(scope["step"], **options).lower(*arguments, target=target).source


def test_only_the_changed_launch_is_lowered_again(scheduled):
    source(LINES)
    assert len(scheduled) == 2
    source(["", "# moved down", "a = a * a", LINES[1]])
    assert len(scheduled) == 3


@pytest.mark.parametrize(
    "other",
    [
        {"lines": ["", "", *LINES]},
        {"lines": ["; ".join(LINES)]},
        {"lines": ["a = a * 3", "a = a + 1", LINES[1]]},
        {"lines": ["a = a * 3 + 2", LINES[1]]},
        {"lines": LINES, "target": "cpu"},
        {"lines": LINES, "fast_math": True},
        {"lines": LINES, "arguments": (ARGUMENTS[0], np.ones((3000, 255), np.float32))},
    ],
    ids=["moved", "joined", "split", "constant", "target", "option", "size"],
)
def test_what_was_lowered_before_changes_nothing(other, forget):
    fresh = source(**other)
    forget()
    assert source(LINES) != fresh == source(**other)


def test_the_memory_is_bounded(scheduled, monkeypatch):
    monkeypatch.setattr(outlining, "_REMEMBERED_OPS", 0)
    assert source(LINES) == source(LINES)
    assert len(scheduled) == 4


@pytest.mark.parametrize(
    ("name", "target"),
    alternating(["gather", "sum", "scan"], ["nvidia", "cpu"])
    + only([], [*itertools.product(["held_odd_rows", "assign"], ["nvidia", "cpu"])]),
)
def test_one_visit_gives_what_the_passes_give_one_by_one(name, target):
    function, make = NESTS[name]
    lowered = cw.jit(function).lower(*make(), target=target)
    together, apart = lowered.module("array"), lowered.module("array")
    pipeline.lower(together)
    for each in pipeline.PASSES:
        pipeline.run(apart, [each()])
    assert print_source(together) == print_source(apart)
    ours, theirs = (sizes_of(first_function(module)) for module in (together, apart))
    assert set(ours.assumed) == set(theirs.assumed)
