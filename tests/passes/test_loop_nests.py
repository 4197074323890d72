"""`fuse`, `schedule`, `vectorize` and `lower-to-opencl` keep each program's meaning."""

from itertools import repeat

import numpy as np
import pytest
from loop_nests import NESTS, assert_same
from marks import only

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.dialects.verify import verify
from castwise.passes import pipeline
from castwise.passes.schedule import cpu

SLOW_FOR_A_CPU = (
    "transpose",
    "row_by_row",
    "forces",
    "sum",
    "repeat",
    "sum_weighted",
    "product",
    "assign",
)
SLOW_FOR_A_GPU = ("sum_two_axes", "assign", "stencil", "sum_offset", "held_rows", "nearest")
PAIRS = [(name, target) for name in NESTS for target in ("nvidia", "cpu")]
SLOW = {*zip(SLOW_FOR_A_CPU, repeat("cpu")), *zip(SLOW_FOR_A_GPU, repeat("nvidia"))}
QUICK = {(name, ("nvidia", "cpu")[k % 2]) for k, name in enumerate(NESTS)} - SLOW
QUICK |= {(name, "nvidia") for name in SLOW_FOR_A_CPU} - SLOW
QUICK |= {(name, "cpu") for name in SLOW_FOR_A_GPU} - SLOW
"""Each program for one target."""


@pytest.mark.parametrize(("name", "target"), only(QUICK, PAIRS))
def test_each_pass_keeps_the_values(name, target, monkeypatch):
    monkeypatch.setattr(cpu, "_TILES", [64])  # the evaluator is slow in loops, but not across tiles
    function, make = NESTS[name]
    arguments = make()
    lowered = cw.jit(function).lower(*arguments, target=target)
    module = lowered.module("array")
    checked = ("fuse", "schedule") if arguments[0].size < 2000 else ()
    for each in pipeline.PASSES:
        each().apply(text.context(), module)
        if each.name in (*checked, "vectorize"):
            verify(module)
            results = evaluate(module, lowered.arguments)
            assert_same(lowered.nest(results), function(*arguments))
    verify(module)


def together(names):
    """One function, and so one driver build, for several programs."""
    return lambda *groups: [NESTS[name][0](*group) for name, group in zip(names, groups)]


def check_on(device, names):
    groups = [NESTS[name][1]() for name in names]
    for name, group, results in zip(names, groups, cw.jit(together(names), device=device)(*groups)):
        try:
            assert_same(results, NESTS[name][0](*group))
        except AssertionError as error:
            error.add_note(f"in {name}")
            raise


@pytest.mark.parametrize("part", only([0, 2], range(4)))
def test_on_the_device(device, part):
    check_on(device, list(NESTS)[part::4])


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    "names",
    [
        ("bias_odd", "channels", "offset", "strided", "gather"),
        ("held_odd_rows", "held_small", "sum_small", "columns"),
        ("assign", "transpose", "scan"),
    ],
)
def test_gpu_schedules_on_any_device(device, names):
    check_on(device.with_target(cpu=False, vector_bytes=16, ptx=False, max_group=64), names)


def test_rows_are_joined_in_sub_groups(device):
    if "cl_intel_subgroups" not in device.queue.device.extensions:
        pytest.skip("only Intel's drivers have these sub-groups")
    intel = device.with_target(cpu=False, vector_bytes=16, subgroup=16)
    assert "sub_group_shuffle" in cw.jit(np.sum, device=intel).lower(np.ones(99, "f4")).source
    check_on(intel, ("held_odd_rows", "held_short_rows", "sum"))


def test_long_sums_are_as_accurate_as_pairwise_ones(device):
    x = np.full((2**20 + 3, 4), 0.1, np.float32)
    sums = cw.jit(
        lambda x: (x.sum(), x.sum(axis=0), x.reshape(-1, 2**20 + 3).sum(axis=1)), device=device
    )
    for total in sums(x):
        exact = float(x[0, 0]) * x.size / total.size
        np.testing.assert_allclose(total, exact, rtol=8 * 2.0**-24)
