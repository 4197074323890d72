"""Calls as they really come: from threads, interrupted, after a fork, and short of memory."""

import os
import resource
import signal
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import castwise as cw
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device


@cw.jit
def axpy(a, x, y):
    return a * x + y


def ramp(count):
    return (np.arange(count) % 1000).astype(np.float32)


@pytest.fixture
def own(device):
    """The same device, with a queue and a pool that no other test touches."""
    return select_device(cl.CommandQueue(device.context, device.queue.device))


def test_eight_threads_call_one_function(device):
    def work(seed):
        for step in range(25):
            x, scale = ramp(100 + 7 * ((seed + step) % 5)), float(seed + step)
            given = cw.asarray(x) if step % 2 else x
            np.testing.assert_array_equal(np.asarray(axpy(scale, given, x)), scale * x + x)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_use_after_fork_is_an_error(device):
    x = ramp(100)
    resident = cw.asarray(x)
    axpy(2.0, x, x)
    uses = (
        lambda: axpy(2.0, x, x),
        lambda: axpy(2.0, ramp(3), 1.0),
        lambda: np.asarray(resident),
        lambda: cw.asarray(x),
        resident.block_until_ready,
        cw.devices,
    )
    if (child := os.fork()) == 0:
        refused = 0
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            for use in uses:
                try:
                    use()
                except cw.Error as error:
                    refused += "after fork" in str(error) and "spawn" in str(error)
        finally:
            os._exit(refused)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == len(uses)
    np.testing.assert_array_equal(axpy(2.0, x, x), 3 * x)


def test_ctrl_c_leaves_it_usable(device):
    inputs = [ramp(100), cw.asarray(ramp(107)), ramp(300_000)]
    for x in inputs:
        axpy(2.0, x, x)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for attempt in range(60):
            x = inputs[attempt % 3]
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 1e-4 * (1 + attempt / 7))
                for _ in range(10**6):
                    axpy(2.0, x, x)
            np.testing.assert_array_equal(np.asarray(axpy(3.0, x, x)), 4 * np.asarray(x))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.oclgrind
def test_overlapping_unaligned_and_read_only_arguments(device):
    x = ramp(132)
    x.flags.writeable = False
    for a, b in ((x, x), (x[:-1], x[1:]), (x[1:], x[:-1]), (x[::-1], x.astype(">f4"))):
        np.testing.assert_array_equal(axpy(2.0, a, b), 2 * a + b)
    odd = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    np.testing.assert_array_equal(axpy(2.0, odd, odd), 3 * x)


def test_a_gpu_schedule_gets_aligned_memory(device):
    lanes = device.with_target(cpu=False, vector_bytes=16)
    x = ramp(4097)[1:]
    np.testing.assert_array_equal(cw.jit(lambda x: x + 1, device=lanes)(x), x + 1)


def test_scalar_code_does_not_crash_intels_vectorizer(device):
    def padded(x):
        return np.pad(x[0], 1, "mean")

    x = np.arange(20, dtype=np.int32).reshape(4, 5)
    fp64 = "auto" if device.target.double else "demote"
    np.testing.assert_array_equal(cw.jit(padded, promotion="numpy", fp64=fp64)(x), padded(x))


def test_results_in_pooled_memory_stay_apart(device):
    x = ramp(300_000)
    kept = [axpy(float(k), x, x)[5:] for k in range(4)]
    address = axpy(9.0, x, x).ctypes.data
    assert axpy(9.0, x, x).ctypes.data == address
    for k, result in enumerate(kept):
        np.testing.assert_array_equal(result, (k + 1) * x[5:])
        assert result.flags.writeable


def test_large_copies_go_through_pinned_chunks(own):
    own.transfers.staged, own.in_place = True, False
    x = np.arange(3_500_001, dtype=np.int32)
    np.testing.assert_array_equal(cw.jit(lambda x: -x, device=own)(x), -x)
    assert not own.transfers._pinned.empty()


def test_identical_source_is_built_once(device):
    def make():
        return cw.jit(lambda x: x * 1234.5 - 5432.25)

    first, second = make(), make()
    for count in (5000, 5016):
        first(ramp(count))
        second(ramp(count))
    assert (first.cache_info().builds, second.cache_info().builds) == (1, 0)


def test_out_of_memory_frees_the_pool_and_then_says_what_was_needed(own):
    own.pool.capacity = own.pool.largest = 10 << 20
    x = np.zeros(1 << 20, np.float32)
    cycle = [cw.asarray(x, own), cw.asarray(x, own)]
    cycle.append(cycle)
    del cycle
    held = [cw.asarray(x, own), cw.asarray(x, own)]
    with pytest.raises(MemoryError, match=r"4\.0 MiB more was needed.* 10\.0 MiB") as caught:
        axpy(2.0, *held)
    assert isinstance(caught.value, cw.Error)
    del caught, held[1]
    assert axpy(2.0, held[0], held[0]).shape == x.shape
    with pytest.raises(cw.Error, match=r"16\.0 MiB is needed, but the largest buffer"):
        cw.asarray(np.zeros(1 << 22, np.float32), own)


@pytest.mark.parametrize("failures", [1, 2])
def test_a_launch_that_runs_out_of_memory_is_tried_again(device, monkeypatch, failures):
    enqueue, left = cl.enqueue_nd_range_kernel, [failures]

    def failing(*arguments):
        if left[0]:
            left[0] -= 1
            code = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
            raise cl.MemoryError(cl._cl._ErrorRecord(routine="launch", code=code, msg=""))
        return enqueue(*arguments)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", failing)
    x = ramp(100)
    if failures == 1:
        np.testing.assert_array_equal(axpy(2.0, x, x), 3 * x)
    else:
        with pytest.raises(cw.Error, match=r"out of memory: 1\.2 KiB more was needed"):
            axpy(2.0, x, x)


def test_a_launch_that_lacks_resources_is_not_called_out_of_memory(device, monkeypatch):
    def failing(*arguments):
        code, routine = cl.status_code.OUT_OF_RESOURCES, "clEnqueueNDRangeKernel"
        raise cl.RuntimeError(cl._cl._ErrorRecord(routine=routine, code=code, msg=""))

    x = ramp(100)
    axpy(2.0, x, x)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", failing)
    with pytest.raises(
        cw.Error, match=r"groups of up to \d+ work-items, .* local memory"
    ) as caught:
        axpy(2.0, x, x)
    assert not isinstance(caught.value, MemoryError) and "out of memory" not in str(caught.value)


def test_work_starts_though_nobody_waits(own, monkeypatch):
    x, events, enqueue = cw.asarray(ramp(100), own), [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *args: events.append(enqueue(*args)))
    axpy(2.0, x, x)
    deadline = time.monotonic() + 60  # only so that a failure ends
    while events[-1].command_execution_status != cl.command_execution_status.COMPLETE:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_memory_is_flat_over_many_calls(own):
    x = cw.asarray(ramp(100), own)
    axpy(2.0, x, x)
    own.pool.reset_peak()
    # Rusticl and Oclgrind take half a millisecond a launch.
    calls = 100_000 if own.target.cpu or own.kind != "CPU" else 2_000
    for _ in range(calls):
        axpy(2.0, x, x)
    tracemalloc.start()
    for _ in range(1000):
        axpy(2.0, x, x)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 20_000 and own.pool.peak_bytes < 1000 and own.pool.idle_bytes < 1000


def test_memory_is_flat_over_many_shapes(own):
    own.pool._idle_floor = 1 << 20
    negate, x = cw.jit(lambda x: -x, device=own), ramp(200_000)
    for step in range(1000):
        part = x[: 70_000 + 128 * step]
        negate(cw.asarray(part, own) if step % 2 else part)
    assert own.pool.idle_bytes < 16 << 20
    own.pool.free()
    assert own.pool.idle_bytes == 0


def test_the_pool_keeps_what_a_call_needs_in_any_of_its_phases(own):
    pool = own.pool
    pool._idle_floor = 1 << 10
    pool.buffer(1 << 20), pool.buffer(1 << 12)
    held = pool.idle_bytes
    pool.buffer(100)
    assert pool.idle_bytes >= held
    for _ in range(1000):
        pool.buffer(100)
    assert pool.idle_bytes < 1 << 12


def test_a_cpu_reads_an_unaligned_array_without_copying_it(device):
    if not (device.in_place and device.target.cpu):
        pytest.skip("this device has memory of its own")
    x = np.ones(2**24 + 1, np.float32)[1:]
    x.flags.writeable = False
    total = cw.jit(np.sum, device=device)
    assert total(x) == x.size
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    total(x)
    # A copy would touch 16,384 fresh pages, or 32 huge ones.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 32
