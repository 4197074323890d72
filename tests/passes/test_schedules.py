"""Every schedule that is listed for a map or a reduction computes what NumPy does."""

import numpy as np
import pytest
from loop_nests import NESTS, centre, data, two_passes
from marks import only
from schedules import as_a_gpu, check_schedules, listed

import castwise as cw
from castwise.dialects import text
from castwise.ir.schedules import Schedule, parse_schedule


def centred_in_place(x):
    x -= x.max(axis=1, keepdims=True)
    return x.sum(axis=1)


def shrinking(x):
    total = np.zeros(len(x), x.dtype)
    for k in range(x.shape[1] - 40):
        if k % 300 == 0:
            total += centre(x[:, k:]).sum(axis=1)
    return total


def windows(x, w):
    return (np.lib.stride_tricks.sliding_window_view(x, len(w)) * w).sum(axis=1)


def one(*shape, dtype=np.float32):
    return lambda: (data(*shape, dtype=dtype),)


PROGRAMS = {
    **NESTS,
    "middle": (lambda x: (x.sum(axis=1), x.argmax(axis=1)), one(9, 131, 36)),
    "middle_odd": (lambda x: x - x.max(axis=1, keepdims=True), one(45, 67, 23, dtype=np.int16)),
    "several_axes": (lambda x: x.sum(axis=(0, 2, 3)), one(70, 5, 7, 20)),
    "ragged": (lambda x: (x[1:, 1:].sum(), x[1:, 1:].max()), one(70, 1100)),
    "groups": (lambda x: centre(x.reshape(-1, 32)), one(2**11 * 33, dtype=np.float16)),
    "in_place": (centred_in_place, one(20, 90, 20)),
    "two_passes_odd": (two_passes, lambda: (data(301, 131), data(131))),
    "windows": (windows, lambda: (data(5003), data(21))),
    "shrinking": (shrinking, one(40, 1000)),
}
KNOBS = {"held", "unroll", "waves", "spread", "by_row", "rolled"}


def large(name):
    function, make = PROGRAMS[name]
    return function, *make()


@pytest.mark.long
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_schedule_of_the_device(name, device):
    check_schedules(*large(name), device=device)


@pytest.mark.long
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_schedule_of_a_gpu(name, device):
    check_schedules(*large(name), **as_a_gpu(device))


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    "name",
    only(["middle", "ragged"], ["middle", "ragged", "middle_odd", "several_axes", "in_place"]),
)
def test_one_schedule_of_each_form(name, device):
    seen = set()

    def is_new(schedule):
        form = schedule.strategy, schedule["team"] > 1, *(bool(schedule[k]) for k in sorted(KNOBS))
        return form not in seen and not seen.add(form)

    check_schedules(*large(name), device=device, wanted=is_new)


def test_the_programs_reach_every_knob():
    names = "middle", "ragged", "groups", "forces"
    found = [s for name in names for each in listed(*large(name), target="nvidia") for s in each]
    assert {knob for schedule in found for knob, _ in schedule.knobs} >= KNOBS


@pytest.mark.parametrize("target", ["minimal", "apple-m", "mali"])
def test_no_schedule_exceeds_the_targets_group(target):
    lowered = cw.jit(centre).lower(data(9), target=target)
    for name in ("middle_odd", "several_axes", "whole_centre"):
        for each in listed(*large(name), target=target):
            assert max(schedule["group"] for schedule in each) <= lowered.target.max_group


def test_the_join_of_rows_of_a_fixed_length_is_not_split_again_and_again(device):
    def long_rows(x):
        return np.sin(x[:, None] * np.arange(2**24, dtype=np.float32)).max(axis=1)

    def short_rows(x):
        return x.reshape(-1, 6144).sum(axis=1)

    assert len(cw.jit(long_rows).lower(data(50), target="nvidia").kernels) == 2
    x, lone = data(23 * 6144), device.with_target(cpu=False, vector_bytes=16, max_group=1)
    assert len(cw.jit(short_rows).lower(x, target="minimal").kernels) <= 3
    np.testing.assert_array_equal(cw.jit(short_rows, device=lone)(x), short_rows(x))


def test_the_applied_schedule_stands_in_the_ir_and_can_be_read_back():
    function, x = large("middle")
    (chosen, *_), *_ = listed(function, x, target="nvidia")
    ir = cw.jit(function).lower(x, target="nvidia").ir("kernel")
    assert f"schedule {chosen}" in ir and f"schedule {chosen}" in text.render(text.parse(ir))
    assert parse_schedule(str(chosen)) == chosen


def test_a_request_may_leave_knobs_open_and_ask_for_0():
    schedule = Schedule.of("rows", team=8, waves=2)
    assert schedule.meets(parse_schedule("rows")) and schedule.meets(parse_schedule("rows(team=8)"))
    assert not schedule.meets(parse_schedule("rows(waves = 0)"))
    assert not schedule.meets(parse_schedule("columns(team = 8)"))
