"""Stencil loops that take several steps a launch give NumPy's bits, and others stay as they are."""

import os
import signal
import threading

import numpy as np
import pytest
from generated.stencils import stencil_loop
from marks import only
from schedules import check_schedules, fused, listed

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import kernel
from castwise.passes.map_loops import stencils
from castwise.rewriting.stencils.flow import Flow
from castwise.rewriting.stencils.tiles import tilings

f32 = np.float32


def grid(*shape, dtype=f32):
    return np.random.default_rng(sum(shape)).random(shape).astype(dtype)


@pytest.fixture
def at_any_size(monkeypatch):
    """Whatever can be tiled is, so that a grid may be as small as a test likes."""

    def fits(loop, stencil, target, sizes):
        return bool(tilings(Flow(stencil), target, sizes))

    monkeypatch.setattr(stencils, "could_pay", lambda *_: True)
    monkeypatch.setattr(stencils, "pays", fits)


@pytest.fixture(params=["groups", "threads"])
def either(request, device):
    if request.param == "threads":
        return device.with_target(cpu=True)
    if device.target.name == "intel-cpu":
        pytest.skip("Intel's runtime is not given kernels for a GPU")
    return device.with_target(cpu=False, vector_bytes=16, max_group=256)


def is_tiled(schedule):
    return schedule.strategy == "time_tiles"


def first_tiled(count):
    taken = []
    return lambda each: is_tiled(each) and len(taken) < count and not taken.append(each)


def stencils_in(function, *arguments, target="nvidia"):
    """Each as its `Flow`, once their evaluation has given NumPy's result."""
    lowered = cw.jit(function).lower(*arguments, target=target)
    module = fused(lowered)
    if found := [Flow(op) for op in module.walk() if isinstance(op, kernel.StencilOp)]:
        results = lowered.nest(evaluate(module, lowered.arguments))
        np.testing.assert_equal(results, function(*arguments))
    return found


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def around(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


def heat(u, steps):
    for _ in range(steps):
        u = u + 0.1 * laplacian(u)
    return u


def swapped(u, steps):
    u, new = u.copy(), u * 2
    for _ in range(steps):
        new[1:-1, 1:-1] = around(u) * 0.25
        u, new = new, u
    return u, new


def insulated(u, steps):
    for _ in range(steps):
        u = around(np.pad(u, 1, "edge")) * 0.25
    return u


def ghost_cells(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[0], u[-1] = u[-2], u[1]
        u[:, 0], u[:, -1] = u[:, 1], u[:, -2]
        u[1:-1, 1:-1] = around(u) * 0.25
    return u


def wave(u, steps):
    old, speed, time = u, u * 0.2, u[0, 0]
    for _ in range(steps):
        u, old, time = 2 * u - old + speed * laplacian(u) + time, u, time * 0.5
    return u, time


def yee(e, steps):
    e, hx, hy, pulse = e.copy(), e[:, 1:] * 0.5, e[1:] * 0.25, e[0] * 3
    for t in range(steps):
        hx -= 0.5 * (e[:, 1:] - e[:, :-1])
        hy += 0.5 * (e[1:] - e[:-1])
        e[1:-1, 1:-1] += 0.5 * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])
        e[len(e) // 2, 20] += pulse[t]
    return e, hx, hy


def life(u, steps):
    board = u > 0.6
    for _ in range(steps):
        cells = board.astype(np.uint8)
        count = sum(np.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
        board = (count == 3) | (board & (count == 4))
    return board


def forced(u, steps):
    force = u * np.arange(steps, dtype=f32)[:, None, None]
    for t in range(steps):
        u = u + 0.1 * laplacian(u) + force[t]
    return u


KINDS = [heat, swapped, insulated, ghost_cells, wave, yee, life, forced]


@pytest.mark.parametrize("function", KINDS)
def test_each_kind_is_a_stencil(function):
    (flow,) = stencils_in(function, grid(60, 70), 11)
    assert max(map(max, flow.step_reach)) <= (3 if function is ghost_cells else 1)


def test_rolls_leave_no_test():
    (flow,) = stencils_in(heat, grid(60, 70), 11)
    assert not any(isinstance(op, kernel.TestOp) for op in flow.ops)


def reads_one_point(u):
    return laplacian(u) * 0.1 + u[30, 30]


def normalises(u):
    return laplacian(u) / np.abs(u).max()


def transposes(u):
    return laplacian(u).T * 0.1


def mirrors(u):
    return laplacian(u)[::-1] * 0.1


def rolls_far(u):
    return np.roll(u, 25, 0) * 0.5 + u


def copies_a_far_row(u):
    u = laplacian(u) * 0.1
    u[0] = u[30]
    return u


@pytest.mark.parametrize(
    "step", [reads_one_point, normalises, transposes, mirrors, rolls_far, copies_a_far_row]
)
def test_a_step_that_reads_far_away_is_none(step):
    def loop(u):
        for _ in range(11):
            u = step(u)
        return u

    assert not stencils_in(loop, grid(60, 60))


def test_a_loop_whose_index_runs_out_is_none():
    assert not stencils_in(yee, grid(60, 70), 71)


@pytest.mark.parametrize("function", only([], KINDS))
def test_the_cheapest_tiles_give_numpys_bits(function, either, at_any_size):
    check_schedules(function, grid(70, 76), 19, device=either, wanted=first_tiled(1))


@pytest.mark.parametrize("function", only([heat], KINDS))
@pytest.mark.parametrize(("rows", "columns"), only([(41, 44)], [(41, 44), (40, 75)]))
def test_every_group_and_block(function, rows, columns, at_any_size):
    def wanted(schedule):
        return is_tiled(schedule) and schedule["steps"] == 3

    assert check_schedules(function, grid(rows, columns), 10, target="nvidia", wanted=wanted)[1:]


@pytest.mark.long
def test_every_schedule(either, at_any_size):
    check_schedules(swapped, grid(70, 76), 37, device=either, wanted=is_tiled)


@pytest.mark.oclgrind
def test_one_build_serves_any_count_and_a_grid_smaller_than_the_halo(either, at_any_size):
    compiled, u = cw.jit(heat, device=either), grid(3, 5)
    for steps in (19, 0, 1, 16):
        np.testing.assert_array_equal(compiled(u, steps), heat(u, steps))
    assert "time_tiles" in compiled.lower(u, 19).ir("kernel")


@pytest.mark.parametrize("first", only([0], range(0, 150, 5)))
def test_random_loops_keep_their_meaning(first, at_any_size):
    found = 0
    for seed in range(first, first + 5):
        function, source, arguments = stencil_loop(seed, 500)
        print(source)
        found += len(stencils_in(function, *arguments))
    assert found


@pytest.mark.oclgrind
@pytest.mark.parametrize("seed", only([], range(24)))
def test_random_loops_on_tiles(seed, either, at_any_size):
    function, source, arguments = stencil_loop(seed, 500, either.target.double)
    print(source)
    np.testing.assert_equal(cw.jit(function, device=either)(*arguments), function(*arguments))


@pytest.mark.parametrize(
    ("target", "side", "tiled"),
    [("nvidia", 32, False), ("nvidia", 256, True), ("cpu", 256, False), ("cpu", 2048, True)],
)
def test_only_what_gains_is_tiled(target, side, tiled):
    schedules = listed(heat, np.empty((side, side), f32), 200, target=target)
    assert any(is_tiled(each[0]) and each[0]["steps"] > 3 for each in schedules) == tiled


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_a_thread_does_not_tile_rows_shorter_than_a_vector(columns):
    def diffuse(u, steps):
        for _ in range(steps):
            u = u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) - 2 * u)
        return u

    schedules = listed(diffuse, np.empty((2**21, columns), f32), 200, target="cpu")
    assert not any(is_tiled(each[0]) for each in schedules)


def test_explain_says_so():
    report = str(cw.explain(heat, grid(256, 256), 200, target="nvidia"))
    assert "a stencil: heat_k1 takes" in report and "on overlapping tiles" in report


def test_ctrl_c_ends_it(device):
    compiled, u = cw.jit(heat, device=device), grid(400, 400)
    np.testing.assert_array_equal(compiled(u, 20), heat(u, 20))
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            compiled(u, 2**29)
    finally:
        signal.signal(signal.SIGINT, before)
