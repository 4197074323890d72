"""Kernels that the device cannot run as they were first scheduled."""

import gc

import numpy as np
import pytest
from marks import only

import castwise as cw
from castwise.errors import DeviceError
from castwise.passes import pipeline
from castwise.runtime import drivers
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device

X = (np.arange(3 * 1024) % 97).astype(np.float32).reshape(3, 1024)


def row_sums(x):
    return x.sum(axis=1)


@pytest.fixture
def gpu(device, tmp_path, monkeypatch):
    """Gives the device as a new process would see it, scheduled as a GPU without shuffles."""
    monkeypatch.setenv("CASTWISE_CACHE_DIR", str(tmp_path))

    def opened():
        gc.collect()
        fresh = select_device(cl.CommandQueue(device.context, device.queue.device))
        max_group = min(device.target.max_group, 256)
        return fresh.with_target(cpu=False, ptx=False, vector_bytes=16, max_group=max_group)

    return opened


@pytest.fixture
def launched(monkeypatch):
    """The kernel and the group of each launch."""
    seen, enqueue = [], cl.enqueue_nd_range_kernel

    def recording(queue, kernel, items, group):
        seen.append((kernel, group[0]))
        return enqueue(queue, kernel, items, group)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", recording)
    return seen


def report(monkeypatch, **changes):
    real = drivers.limits_of
    monkeypatch.setattr(drivers, "limits_of", lambda *args: real(*args)._replace(**changes))


def test_a_kernel_is_lowered_again_for_its_own_limit_and_only_once(gpu, launched, monkeypatch):
    report(monkeypatch, max_group=24)
    first = cw.jit(row_sums, device=gpu())
    assert first.lower(X).kernels[0].group > 24
    np.testing.assert_array_equal(first(X), row_sums(X))
    assert max(group for _, group in launched) == 16 and first.cache_info().builds == 1

    monkeypatch.setattr(pipeline, "lower", None)
    second = cw.jit(row_sums, device=gpu())
    np.testing.assert_array_equal(second(X), row_sums(X))
    assert max(group for _, group in launched) == 16 and second.cache_info().builds == 0


def test_groups_shrink_until_the_local_memory_suffices(gpu, launched, monkeypatch):
    device = gpu()

    def most_used():
        launched.clear()
        np.testing.assert_array_equal(cw.jit(row_sums, device=device)(X), row_sums(X))
        return max(drivers.limits_of(k, device.queue.device).local_needed for k, _ in launched)

    if not (unlimited := most_used()):
        pytest.skip("this driver does not report a kernel's local memory")
    report(monkeypatch, local_available=unlimited - 1)
    assert most_used() < unlimited


@pytest.mark.parametrize("level", only(["ocl"], ["kernel", "ocl"]))
@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"max_group": 16}, r"needs groups of \d+ work-items, .* at most 16"),
        ({"local_needed": 40960, "local_available": 32768}, "40.0 KiB of local memory.* 32.0 KiB"),
    ],
)
def test_scheduled_ir_is_refused_with_the_cause(gpu, monkeypatch, level, limits, cause):
    device = gpu()
    compiled = cw.compile(cw.jit(row_sums, device=device).lower(X).ir(level), device=device)
    report(monkeypatch, **limits)
    with pytest.raises(DeviceError, match=f"{cause}. This IR is already scheduled") as caught:
        compiled(X)
    assert not isinstance(caught.value, MemoryError)


def test_a_kernel_that_no_group_suits_is_refused(device, monkeypatch):
    report(monkeypatch, local_needed=2048, local_available=1024)
    single = device.with_target(max_group=1)
    with pytest.raises(DeviceError, match=r"2\.0 KiB of local memory, but .* has 1\.0 KiB$"):
        cw.jit(row_sums, device=single)(X)
