"""Repeated calls on small NumPy arrays, which a CPU device makes on memory that it keeps."""

import collections
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import castwise as cw
from castwise.backends.opencl.manifest import PortEntry
from castwise.backends.storage import convert_scalar
from castwise.ir import dtypes
from castwise.runtime import waiting
from castwise.runtime.binding import cl
from castwise.runtime.host_values import scalar_encoder
from castwise.runtime.stage import BLOCK_BYTES

Pair = collections.namedtuple("Pair", "low high")
WEIGHTS = np.arange(12, dtype=np.float32)


@cw.jit
def axpy(a, x, y):
    return a * x + y


def values(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).integers(-9, 9, shape).astype(dtype)


def check_repeatedly(function, make):
    """The results are compared last, so that a later call would have spoilt an earlier one's."""
    compiled = cw.jit(function)
    found = [compiled(*make(seed)) for seed in range(5)]
    for seed, result in enumerate(found):
        np.testing.assert_equal(result, function(*make(seed)))
    return found


def test_later_calls_hand_the_driver_no_new_memory(device, monkeypatch):
    if not (device.in_place and device.target.cpu):
        pytest.skip("this device has memory of its own")
    x = values(0, BLOCK_BYTES // 4)
    axpy(1.0, x, x), axpy(1.0, x, x)
    monkeypatch.setattr(cl, "SVM", None)
    monkeypatch.setattr(cl, "Buffer", None)
    result = axpy(2.0, x, x + 1)
    np.testing.assert_array_equal(result, 3 * x + 1)
    assert result.flags.owndata and result.flags.writeable


LAYOUTS = {
    "strided": lambda x: x[::2, ::-1],
    "transposed": lambda x: x.reshape(2, 3, 12).transpose(2, 0, 1),
    "repeated": lambda x: np.broadcast_to(x[0], (5, 12)),
    "swapped": lambda x: x.astype(">f4"),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1),
    "empty": lambda x: x[:0],
    "no axes": lambda x: x[0, 0, ...],
    "bfloat16": lambda x: x.astype(ml_dtypes.bfloat16),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(device, layout):
    check_repeatedly(lambda x: x + x, lambda seed: [LAYOUTS[layout](values(seed, 6, 12))])


def test_several_kernels_results_and_a_captured_array(device):
    def function(x, scale):
        centred = x * WEIGHTS - x.sum(axis=0) + x.max(axis=1, keepdims=True) * scale
        ends = Pair(centred.min(), centred.max())
        return {"ends": ends, "rest": [centred, (scale, None)], 3: collections.OrderedDict(a=-x)}

    found = check_repeatedly(function, lambda seed: (values(seed, 40, 12), seed))[-1]
    assert [type(each) for each in found.values()] == [Pair, list, collections.OrderedDict]
    assert type(found["ends"].low) is np.float32 and type(found["rest"][1]) is tuple


def test_a_loop(device):
    def halved(x):
        while x.max() > 1:
            x = x / 2
        return x

    check_repeatedly(halved, lambda seed: [values(seed, 50)])


def test_a_failed_check_spoils_no_later_call(device):
    take, x = cw.jit(lambda x, i: x[i]), values(0, 20)
    for last in (3, 4, 5, 20, 6):
        if last < 20:
            np.testing.assert_array_equal(take(x, np.array([1, last])), x[[1, last]])
        else:
            with pytest.raises(IndexError):
                take(x, np.array([1, last]))


def test_one_kernel_serves_other_sizes_and_device_arrays_in_between(device):
    for step in range(12):
        x = values(step, 100 + step % 2)
        given = cw.asarray(x) if step % 3 == 2 else x
        np.testing.assert_array_equal(np.asarray(axpy(2.0, given, given)), 3 * x)


def test_threads_keep_their_own_values(device):
    def work(seed):
        x = values(seed, 100)
        return all(np.array_equal(axpy(float(k), x, x), (k + 1) * x) for k in range(100))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(4)))


def test_a_call_inside_another_as_from_a_signal_handler(device):
    own = device.with_target()
    compiled, x, y, pending = axpy.with_options(device=own), values(0, 99), values(1, 99), []

    def wait(event):
        while pending:
            pending.pop()()
        device.wait(event)

    own.wait = wait
    compiled(2.0, x, x), compiled(2.0, x, x)
    pending.append(lambda: np.testing.assert_array_equal(compiled(3.0, y, y), 4 * y))
    np.testing.assert_array_equal(compiled(2.0, x, x), 3 * x)
    assert not pending or not (device.in_place and device.target.cpu)


def test_memory_does_not_grow_with_the_number_of_shapes(device):
    x = values(0, 20_100)
    for _ in range(3):
        axpy(2.0, x, x)
    tracemalloc.start()
    for count in range(20_001, 20_016):
        for _ in range(3):
            axpy(2.0, x[:count], x[:count])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 15 * x.nbytes


NUMBERS = [0, -1, 127, 128, 2**24 + 1, 2**53 + 2**29 + 1, 2**63, True, -0.0, 0.1, 1e300, np.nan]


@pytest.mark.parametrize("name", dtypes.NAMES)
def test_the_quick_form_of_a_number_is_the_general_one(name):
    dtype = dtypes.named(name)
    encode = scalar_encoder(PortEntry("a", 0, name, [], 0, 0, True, [], "", None, ""))
    for number in (*NUMBERS, dtype.type(3), np.float64(2.5)):
        try:
            expected = convert_scalar(number, dtype).tobytes()
        except cw.Error as error:
            with pytest.raises(type(error)):
                encode(number)
        else:
            assert encode(number) == expected


def test_polling_stops_while_it_is_in_vain_and_then_resumes(monkeypatch):
    clock, polls = iter(range(10**6)), []
    monkeypatch.setattr(waiting, "time", SimpleNamespace(perf_counter=lambda: next(clock) * 1e-3))
    poller = waiting.Poller(SimpleNamespace(flush=lambda: None))

    def polled(status, waits):
        polls.clear()
        event = SimpleNamespace(get_info=lambda _: polls.append(1) or status, wait=lambda: None)
        for _ in range(waits):
            poller.wait(event)
        return len(polls)

    assert 1 <= polled(cl.command_execution_status.RUNNING, 1000) <= 3
    polled(cl.command_execution_status.COMPLETE, 1000)
    assert polled(cl.command_execution_status.COMPLETE, 1000) == 1000
