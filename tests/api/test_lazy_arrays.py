"""Operations on `cw.Array` wait and fuse, and nothing else tells that they do."""

import gc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from generated import eager as scripts
from marks import only

import castwise as cw
from castwise.api import array, eager
from castwise.api.array import keys, operators
from castwise.api.eager import batches, forecasts, routes
from castwise.errors import DeviceMemoryError
from castwise.runtime import host_plan
from castwise.runtime.executable import Executable

X = np.arange(48, dtype=np.float32).reshape(6, 8)


def same(array, expected):
    np.testing.assert_array_equal(np.asarray(array), expected, strict=True)


@pytest.fixture
def launches(monkeypatch):
    """Gets an entry for each kernel that is launched."""
    found, enqueue = [], host_plan.enqueue

    def counting(device, steps, slots):
        found.extend(steps)
        return enqueue(device, steps, slots)

    monkeypatch.setattr(host_plan, "enqueue", counting)
    return found


@pytest.fixture
def programs(monkeypatch):
    """Gets an entry for each program that is lowered, or read from the disk."""
    found, stored = [], Executable._stored
    monkeypatch.setattr(Executable, "_stored", lambda *args: found.append(1) or stored(*args))
    return found


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def momentum(x):
    m, weight = x * 0.1, x.copy()
    m *= 0.9
    m += 0.1 * x
    weight -= 1e-3 * m / (np.sqrt(x) + 1e-8)
    return weight


def laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def distances(x):
    return ((x[:, None] - x[None]) ** 2).sum(axis=-1)


def square(x):
    return x * x


@pytest.mark.parametrize(
    "function", [softmax, momentum, laplacian, distances, lambda x: square(x) + square(x + 1)]
)
def test_a_chain_of_operations_is_one_kernel(device, launches, function):
    result = function(cw.asarray(X))
    assert type(result) is cw.Array
    assert (result.shape, result.dtype, result.device) == (function(X).shape, X.dtype, device)
    assert not launches
    np.testing.assert_allclose(np.asarray(result), function(X), rtol=1e-5)
    assert len(launches) == 1


def test_results_that_are_dropped_are_never_computed_and_the_others_only_once(device, launches):
    a = cw.asarray(X)
    shared = a + 1
    doubled, twin, _ = shared * 2, shared * 2, np.sort(a)
    del shared, _
    same(doubled, 2 * X + 2)
    doubled[0] = cw.asarray(X)[0]
    count = len(launches)
    same(twin, 2 * X + 2)
    assert len(launches) == count <= 2


@pytest.mark.parametrize(
    ("operation", "error"),
    [
        (lambda a: a + a[:, :3], ValueError),
        (lambda a: a & a, TypeError),
        (lambda a: a.sum(axis=2), IndexError),
        (lambda a: a.astype(np.uint8) + 300, OverflowError),
        (lambda a: a.astype(np.int32) ** -1, ValueError),
        (lambda a: a.reshape(5, -1), ValueError),
        (lambda a: a[cw.asarray([9])], IndexError),
        (lambda a: a.astype(np.int32).__iadd__(0.5), TypeError),
    ],
)
def test_errors_come_at_once_at_the_users_line(device, operation, error):
    waiting = cw.asarray(X) + 1
    with pytest.raises(error) as caught:
        operation(waiting)
    assert isinstance(caught.value, cw.Error)
    assert {str(entry.path) for entry in caught.traceback} == {__file__}
    same(waiting, X + 1)


def test_an_int_is_checked_each_time_that_its_line_runs(device):
    small = cw.asarray(np.uint8([1, 2]))
    for number in (1, 2, 256, 3):
        try:
            result = small + number
        except OverflowError:
            assert number == 256
        else:
            same(result, np.uint8([1, 2]) + number)


def by_pyopencl(a):
    a.to_pyopencl().set(0 * X)


def by_a_compiled_function(a):
    cw.jit(lambda x: x.__setitem__((0, 1), -1))(a)


def by_another_thread(a):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(a.__setitem__, 0, -1).result()


@pytest.mark.parametrize(
    "write",
    [
        lambda a: a.__setitem__(0, -1),
        lambda a: a[1:].__setitem__(0, -1),
        lambda a: a.__imul__(0),
        by_pyopencl,
        by_a_compiled_function,
        by_another_thread,
    ],
)
def test_a_later_write_alters_no_earlier_result(device, write):
    a, host = cw.asarray(X), X.copy()
    earlier = a + host
    write(a)
    host[:] = 0
    assert not np.array_equal(np.asarray(a), X)
    same(earlier, 2 * X)


def test_an_array_made_from_a_scalar_has_memory_of_its_own(device):
    scalar = cw.asarray(X)[0, 1]
    cw.asarray(scalar)[...] = 5
    assert scalar.item() == 1


def test_each_operation_keeps_its_own_precision(device):
    """Under `jit` the working float would be float32 throughout, and the thirds carried wide."""
    counts, narrow = np.int32([1, 2**24 + 1]), np.float32([1, 1])
    a, b = cw.asarray(counts), cw.asarray(narrow)
    with warnings.catch_warnings(action="ignore", category=cw.PrecisionWarning):
        assert (b + 1).dtype == np.float32 and (a / 3).dtype == np.float64
    thirds = cw.asarray(np.int16([1, 2])) / 3
    same((thirds * a).astype(np.int32), (np.float32([1, 2]) / 3 * np.float32(counts)).astype("i4"))


def test_a_square_has_numpys_bits(device):
    x = np.random.default_rng(0).standard_normal(1000, np.float32)
    a = cw.asarray(x)
    same(a**2, x * x)
    a **= 2
    same(a, x * x)


def test_demotion_warns_at_the_operation(device):
    a = cw.asarray(X.astype(np.float64), device.with_target(double=False))
    with pytest.warns(cw.PrecisionWarning):
        result = np.cbrt(a) * 3
    np.testing.assert_allclose(np.asarray(result), np.cbrt(X) * 3, rtol=1e-6)


def test_a_compiled_function_may_capture_a_waiting_array(device):
    waiting = cw.asarray(X) * 2
    same(cw.jit(lambda x: x + waiting)(X), 3 * X)
    view = (waiting + 1)[::-1]
    same(cw.jit(lambda x: x + view)(X), X + 2 * X[::-1] + 1)
    without_source = eval("lambda x: x + waiting[::-1].T.T + waiting[[0]]", {"waiting": waiting})
    same(cw.jit(without_source)(X), X + 2 * X[::-1] + 2 * X[0])


def short_rounds(x, k):
    return x * 0.5 + k


def moving_parts(x, k):
    return np.where(x > x[k % 6] + x[:, k % 8, None], x - 1, k % 50) + (x[0] * 0) ** (k + 0.25)


@pytest.mark.parametrize("step", [short_rounds, moving_parts])
def test_a_loop_builds_nothing_after_its_first_rounds(device, programs, step):
    def run(x, rounds):
        for k in range(rounds):
            x = step(x, k)
        return np.asarray(x)

    run(cw.asarray(X), 3)
    programs.clear()
    for rounds in (4, 17, 150):
        same(run(cw.asarray(X), rounds), run(X, rounds))
    assert not programs


def test_a_loop_that_begins_on_a_waiting_array_is_cut_at_each_rounds_start(device, programs):
    x = abs(cw.asarray(X) - 7)
    for _ in range(12):
        x = -((x + 3) * 2 - 6) / -2
        assert x._batch.route.depth in (5, 7)
    same(x, abs(X - 7))
    assert len(programs) <= 2


def test_an_assignment_to_a_large_part_builds_nothing_for_a_new_position(device, programs):
    ours, theirs = cw.asarray(np.tile(X, (7, 5))), np.tile(X, (7, 5))
    for k in range(5, 11):
        if k == 6:
            programs.clear()
        for grid in (ours, theirs):
            grid[k:, k:] = k
            grid[: 20 + k : 2, ::-1] = -k
    assert not programs
    same(ours, theirs)


def test_a_view_that_shrinks_in_a_loop_piles_nothing_up(device, programs):
    ours = cw.asarray(np.arange(3000, dtype=np.float32))
    for k in range(1, 1100):
        ours = ours[1:]
        if k == 6:
            programs.clear()
        if k < 12:
            assert (ours * 2)[0].item() == 2 * k
    same(ours, np.arange(1099, 3000, dtype=np.float32))
    assert not programs


def test_operations_that_branches_combine_in_many_ways_stop_building(device, programs, monkeypatch):
    def step(x, k):
        y = x + 1
        y = y * 2 if k & 1 else y
        y = -y if k & 2 else y
        y = y - 3 if k & 4 else y
        return np.asarray(abs(y) if k & 8 else y)

    monkeypatch.setattr(routes, "_MOST_PROGRAMS", 1)
    for done, k in enumerate((0, 15, 15, *range(16))):
        if done == 3:
            programs.clear()
        same(step(cw.asarray(X), k), step(X, k))
    assert not programs


def test_a_view_of_a_view_is_numpys(device):
    def index(rng, shape):
        def part(extent):
            ends = rng.choice([None, -9, -2, -1, 0, 1, 2, 9], 2)
            cut = slice(*ends, rng.choice([None, 2, -1, -2]))
            return int(rng.integers(-extent, extent)) if extent and rng.random() < 0.2 else cut

        parts = [part(extent) if rng.random() < 0.7 else slice(None) for extent in shape]
        parts.insert(rng.integers(len(parts) + 1), rng.choice([None, ...]))
        return tuple(parts)

    rng, whole = np.random.default_rng(0), np.arange(120).reshape(4, 5, 6)
    for _ in range(2000):
        first = index(rng, whole.shape)
        second = index(rng, whole[first].shape)
        if (both := keys.composed(whole.shape, first, second)) is not None:
            np.testing.assert_array_equal(whole[both], whole[first][second], strict=True)


FACTOR = 1


def scaled(values):
    return FACTOR * values


def test_a_callback_runs_at_the_call_and_sees_each_change(device, monkeypatch):
    a, results = cw.asarray(X), []
    for factor in (1, 2, 3):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        results.append(np.piecewise(a, [a > 0], [scaled]))
    for factor, result in zip((1, 2, 3), results):
        same(result, factor * X)


def test_a_round_that_is_too_long_is_cut_at_the_same_places(device, programs, monkeypatch):
    monkeypatch.setattr(routes, "MOST_CALLS", 3)
    x, counts = cw.asarray(X), []
    for _ in range(30):
        x = abs(-(x + 3) * 2) / 2 + 1 - 1 - 2
        counts.append(len(programs))
        assert x._batch.route.depth <= 3
    assert counts[2] == counts[-1]
    same(x, X + 30)


def test_waiting_operations_keep_little_memory_alive(device):
    block = np.ones(1 << 18, np.float32)
    total = cw.asarray(block)
    gc.collect()
    device.pool.reset_peak()
    for _ in range(40):
        total = total + cw.asarray(block)
    same(total, 41 * block)
    assert device.pool.peak_bytes <= 5 * block.nbytes


def test_operands_go_with_the_last_result_that_waits_for_them(device):
    result = cw.asarray(X) + 1
    batch = batches._WAITING[batches.get_ident()]
    assert batch() is result._batch
    del result
    assert batch() is None


def test_operands_that_take_much_of_the_device_are_not_kept(device, launches, monkeypatch):
    monkeypatch.setattr(routes, "room_on", lambda device: 2 * X.nbytes)
    first = cw.asarray(X) - cw.asarray(X)
    assert not launches
    second = first - cw.asarray(X)
    assert len(launches) == 1
    same(second, -X)
    monkeypatch.setattr(forecasts, "room_on", lambda device: X.nbytes)
    assert np.subtract.outer(second, second)._batch is None


def test_operations_that_found_no_memory_can_be_tried_again(device, monkeypatch):
    a = cw.asarray(X)
    result = a * 3

    def exhausted(size):
        raise DeviceMemoryError("no room")

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(device.pool, "buffer", exhausted)
        np.asarray(result)
    same(a + 1, X + 1)
    a[0] = 0
    same(result, 3 * X)


def test_threads_may_use_each_others_waiting_arrays(device):
    total, start = cw.asarray(0 * X), cw.asarray(X) + 1

    def work(_):
        for _ in range(20):
            total.__iadd__(start * 2)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
    same(total, 120 * (X + 1))


def test_a_maker_waits_too_and_a_new_shape_builds_nothing(device, programs):
    for rows in (5, 7, 9):
        programs.clear()
        made = eager.make(cw.Array, np.full, ((rows, 3), 2.5), {"dtype": np.float32}, device)
        same(made * 2, np.full((rows, 3), 5, np.float32))
    assert not programs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", only([0], range(60)))
def test_a_script_gives_the_bits_that_it_would_one_operation_at_a_time(device, monkeypatch, seed):
    lines = scripts.script(seed)
    fused = scripts.outcome(seed, lines)
    for module in (batches, operators, array):
        monkeypatch.setattr(module, "record", lambda *args: None)
    assert fused == scripts.outcome(seed, lines), "\n".join(lines)
