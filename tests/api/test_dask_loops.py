"""Assignments, pads, loops and branches keep the chunks of Dask arrays."""

import dask.array as da
import numpy as np
import pytest
from dask_blocks import by_blocks, evaluated_blocks, random_chunks
from generated.sliced_grids import stencil_program
from marks import only

import castwise as cw

RANDOM = np.random.default_rng(0)
GRID = RANDOM.normal(size=(90, 60)).astype(np.float32)
CHUNKS = ((30, 7, 28, 25), (20, 21, 19))


def heat(u, steps=40):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def borders(u):
    u = u.copy()
    u[1:-1] += u[2:] - u[:-2]
    u[0], u[-1], u[:, 0] = u[-2], 0, u[:, 1]
    u[80:3:-7, 1::2] = u[:11, ::2]
    return u


def ghost_cells(u):
    u = u.copy()
    for t in range(30):
        u[0], u[-1], u[:, 0], u[:, -1] = u[-2], u[1], 0, np.sin(t)
        u[1:-1, 1:] = 0.5 * (u[2:, 1:] + u[:-2, :-1])
    return u


def periodic(u):
    for _ in range(30):
        padded = np.pad(u, 1, "reflect")
        u = 0.3 * (np.roll(u, -2, 0) + np.roll(u, 1, 1) + padded[2:, :-2])
    return u


def red_black(u):
    u = u.copy()
    for _ in range(20):
        u[1:-1:2] = 0.5 * (u[:-2:2] + u[2::2])
        u[2:-1:2] = 0.5 * (u[1:-2:2] + u[3::2])
    return u


def staggered(e):
    e, h, probe = e.copy(), np.zeros((89, 60), np.float32), np.zeros(25, np.float32)
    for t in range(25):
        h += 0.5 * np.diff(e, axis=0)
        e[1:-1] += 0.5 * np.diff(h, axis=0)
        e[44, 30] += np.sin(0.3 * t)
        probe[t] = e[47, 30]
    return e, h, probe


def clocked(u):
    u, time = u.copy(), 0.0
    while time < 1:
        u[1:] += 0.1 * (u[:-1] - u[1:]) * np.cos(time)
        time += 0.07
    return u


def normalised(u):
    for t in range(12):
        u = u + np.roll(u, 1, 0) / (t + 1)
        u = u / abs(u).max()
    return u


def nested(u):
    for _ in range(9):
        u = heat(u, 20) * 0.9
    return u


def recurrence(x):
    y = np.zeros_like(x)
    for i in range(len(x) - 2, -1, -1):
        y[i] = 0.9 * y[i + 1] + x[i]
    return y


def swapping(x):
    a, b = x.copy(), -x
    for i in range(20):
        a[i] = 1
        a, b = b, a
    return a


def branching(u):
    return np.roll(u, 1, 0) * 2 if u.mean() > -1 else u


def huge_counter(u):
    power = 1
    for _ in range(50):
        power *= 3
        u = u + power % 7
    return u


PROGRAMS = [heat, borders, ghost_cells, periodic, red_black, staggered, clocked, normalised]
PROGRAMS += [nested, recurrence, swapping, branching, huge_counter]


@pytest.mark.parametrize("program", only(set(PROGRAMS) - {nested, huge_counter}, PROGRAMS))
def test_the_chunks_stay_and_no_task_holds_an_axis(program):
    with evaluated_blocks() as runs:
        first, *_ = by_blocks(program, [GRID], [CHUNKS])
    assert first.chunks == CHUNKS
    grids = [shape for _, shapes in runs for shape in shapes if len(shape) == 2]
    assert max(rows for rows, _ in grids) < 80 and max(columns for _, columns in grids) < 60
    assert len({ir for ir, _ in runs}) <= 12


@pytest.mark.parametrize("seed", only(range(8), range(300)))
def test_generated_stencils_on_random_chunks(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    shape = tuple(rng.integers(5, (200, 70, 24)[rank - 1], rank).tolist())
    program, source = stencil_program(rng, shape)
    grids = [rng.integers(-99, 99, shape, np.int32) for _ in range(3)]
    chunks = [tuple(random_chunks(rng, n, (7, 4, 3)[rank - 1]) for n in shape) for _ in grids]
    print(source, chunks)
    with evaluated_blocks():
        by_blocks(program, [*grids, int(rng.integers(12))], [*chunks, None])


def test_a_long_loop_has_one_program_and_takes_many_steps_a_task(device):
    u = da.from_array(np.tile(GRID, (3, 4)), 90)
    lazy = cw.jit(heat, device=device)(u, 300)
    programs = [task.func for task in lazy.dask.values() if hasattr(getattr(task, "func", 0), "ir")]
    assert len(set(programs)) == 1 and len(programs) <= u.npartitions * 300 // 7
    np.testing.assert_array_equal(lazy.compute(), heat(u.compute(), 300), strict=True)


@pytest.mark.parametrize("program", only([ghost_cells], PROGRAMS))
def test_on_the_device(program, device):
    by_blocks(program, [GRID], [CHUNKS], device=device)


def test_a_block_needs_only_the_blocks_that_its_steps_reach():
    def poisoned(block, block_id):
        assert block_id[0] < 3
        return block

    u = da.from_array(GRID, (10, -1)).map_blocks(poisoned, meta=GRID[:0])
    with evaluated_blocks():
        found = cw.jit(heat)(u, 4).blocks[0].compute()
    np.testing.assert_array_equal(found, heat(GRID, 4)[:10])


def test_chunks_of_one_element():
    with evaluated_blocks():
        (lazy,) = by_blocks(lambda u: heat(u, 9), [GRID[:12, :5]], [(1, 2)])
    assert lazy.numblocks == (12, 3)


def test_a_loop_that_each_row_steers_runs_on_its_own_block():
    def collatz(starts):
        steps = np.zeros(len(starts), np.int32)
        for i in range(len(starts)):
            n = starts[i]
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps[i] += 1
        return steps

    def only_the_last(block, block_id):
        assert block_id == (2,)
        return block

    starts = np.arange(1, 25, dtype=np.int32)
    with evaluated_blocks():
        (lazy,) = by_blocks(collatz, [starts], [8])
        last = cw.jit(collatz)(da.from_array(starts, 8).map_blocks(only_the_last, meta=starts[:0]))
        assert last.blocks[2].compute().tolist() == collatz(starts[16:]).tolist()
    assert lazy.chunks == ((8, 8, 8),)


def test_the_gradient_of_a_time_loop():
    def loss(u):
        return (heat(u, 10) * GRID).sum()

    with evaluated_blocks():
        lazy = cw.grad(loss)(da.from_array(GRID, CHUNKS))
        along = (lazy.compute() * GRID[::-1]).sum()
    assert lazy.chunks == CHUNKS
    np.testing.assert_allclose(along, loss(GRID[::-1]), rtol=1e-4)  # the loss is linear


def energy(u, steps):
    u, record = u.copy(), np.zeros(steps)
    for t in range(steps):
        u[1:-1] += 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1])
        record[t] = np.sum(u * u)
    return u, record


def with_a_clock(u, steps):
    time = 0.0
    for _ in range(steps):
        time += 0.1
        u = (u + time) / u.max()
    return u


def with_a_running_record(u, steps):
    weights = np.ones(steps + 1)
    for t in range(steps):
        weights[t + 1] = 0.9 * weights[t]
        u = u * weights[t + 1] / u.max()
    return u, weights


def with_a_heated_end(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[:5] += 1 / u.sum()
    return u


def traced_step_by_step(u, steps):
    for rate in [0.5] * steps:
        u = u * rate + 1
        yield u.sum()


def with_totals_in_a_list(u, steps):
    return sum(traced_step_by_step(u, steps))


UNROLLED = [energy, with_a_clock, with_a_running_record, with_a_heated_end, with_totals_in_a_list]


@pytest.mark.parametrize("program", only([energy, with_a_clock], UNROLLED))
def test_the_programs_of_an_unrolled_loop_do_not_grow_with_its_steps(program):
    def work(steps):
        with evaluated_blocks() as runs:
            by_blocks(lambda u: program(u, steps), [np.linspace(1, 2, 40)], [20])
        return sum(ir.count("\n") for ir, _ in runs)

    assert work(20) < 2.3 * work(10)


def one_step(e, h):
    e, h = e.copy(), h.copy()
    h[:-1] += 0.5 * (e[2:] - e[1:-1])
    e[1:-1] += 0.5 * (h[1:] - h[:-1])
    return e, h


def in_rounds(e, h):
    e, h = e.copy(), h.copy()
    for _ in range(20):
        h += 0.5 * (e[1:] - e[:-1])
        e[1:-1] += 0.5 * (h[1:] - h[:-1])
    return e, h


def unrolled(e, h):
    for _ in range(12):
        h = h + (e[1:] - e[:-1]) / abs(e).max()
        e = e + np.pad(h, ((1, 0), (0, 0)))
    return e, h


def in_a_branch(e, h):
    return one_step(e, h) if e.max() > 0 else (e, h)


def shifted(e, h):
    e, h = e.copy(), h.copy()
    for _ in range(20):
        h[1:] = 0.5 * np.roll(h, 1, 0)[:-1] - 0.4 * e[:-2]
        e[:-2] = 0.5 * h[1:]
    return e, h


FIELDS = [one_step, in_rounds, in_a_branch, unrolled, shifted]


@pytest.mark.parametrize("program", only(FIELDS[:3], FIELDS))
@pytest.mark.parametrize(("first", "second"), only([(30, 30)], [(30, 30), (30, 13), (17, 40)]))
def test_each_field_keeps_its_own_chunks(program, first, second):
    fields, chunks = [GRID[:61, :20], GRID[30:, :20]], [(first, 10), (second, 7)]
    with evaluated_blocks():
        lazy = by_blocks(program, fields, chunks)
    assert [x.chunks for x in lazy] == [da.from_array(*x).chunks for x in zip(fields, chunks)]


def test_a_slice_of_a_longer_field_does_not_move_the_chunks():
    e, h = da.ones(301, chunks=100), da.ones(300, chunks=100)
    assert cw.jit(lambda e, h: h + np.diff(e))(e, h).chunks == h.chunks
