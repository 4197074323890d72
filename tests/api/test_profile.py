"""`cw.profile`. Counts and bytes are exact; of times, only how they add up is tested."""

import json
import random

import numpy as np
import pytest

import castwise as cw
from castwise.runtime.binding import cl

pytestmark = pytest.mark.usefixtures("device")
X = np.linspace(0, 1, 2**16, dtype=np.float32)


def gelu(x, gain=1.0):
    y = np.tanh(x)
    return y * gain


def line_of(function, offset):
    return function.__code__.co_firstlineno + offset


@pytest.fixture(scope="module")
def found(device):
    return cw.profile(gelu, X, gain=2.0)


def test_a_kernel_has_its_time_bytes_and_lines(found):
    (kernel,) = found.kernels
    assert (kernel.launches, kernel.bytes_read, kernel.bytes_written) == (1, X.nbytes, X.nbytes)
    assert 0 < kernel.seconds == found.kernel_seconds <= found.seconds
    assert kernel.bandwidth_share == pytest.approx(2 * X.nbytes / kernel.seconds / found.bandwidth)
    assert [place.line for place in kernel.places] == [line_of(gelu, 1), line_of(gelu, 2)]


def test_lines_share_out_their_kernels(found):
    assert [line.source for line in found.lines] == ["y = np.tanh(x)", "return y * gain"]
    assert sum(line.seconds for line in found.lines) == pytest.approx(found.kernel_seconds)
    assert sum(line.bytes for line in found.lines) == pytest.approx(2 * X.nbytes, abs=2)


def test_compiling_is_apart(found):
    assert list(found.compiling) == ["tracing", "lowering", "building"]
    assert all(seconds > 0 for seconds in found.compiling.values())
    for part in ("gelu_k0", f"test_profile.py:{line_of(gelu, 1)}", "GB/s", "transfers", "lowering"):
        assert part in str(found) and part in found._repr_html_()


def test_the_chrome_trace(found, tmp_path):
    found.write_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = {event["name"]: event for event in events if event["ph"] == "X"}
    call, kernel = spans["gelu"], spans["gelu_k0"]
    assert kernel["dur"] == pytest.approx(found.kernel_seconds * 1e6, abs=0.01)
    assert spans["tracing"]["ts"] < spans["lowering"]["ts"] < call["ts"] <= kernel["ts"]


def test_transfers_are_apart(device):
    copying = device.with_target()
    copying.in_place = False
    found = cw.profile(gelu, X, device=copying)
    assert [(each.direction, each.count, each.bytes) for each in found.transfers] == [
        ("to the device", 1, X.nbytes),
        ("to the host", 1, X.nbytes),
    ]
    assert 0 < found.transfer_seconds + found.kernel_seconds <= found.seconds
    assert "to the host" in str(found)
    assert not cw.profile(gelu, cw.asarray(X)).transfers


def test_the_users_text_stays_text():
    def tagged(x):
        return np.tanh(x) * 1.0  # <script>&

    tagged.__name__ = "<b>\x1b"
    found = cw.profile(tagged, X)
    assert "<script>" not in found._repr_html_() and "<b>" not in found._repr_html_()
    assert "&lt;script&gt;&amp;" in found._repr_html_() and "\x1b" not in str(found)


def test_launches_are_counted_through_a_host_loop():
    def shrink(x):
        while x.max() > 0.01:
            x = x * 0.5
        return x

    large = np.ones(2**20, np.float32)
    found = cw.profile(shrink, large)
    line = line_of(shrink, 2)
    (step,) = [each for each in found.kernels if line in [place.line for place in each.places]]
    assert step.launches == 7
    assert 7 * large.nbytes <= step.bytes_written < 7.1 * large.nbytes
    launched = [e for e in found.chrome_trace()["traceEvents"] if e.get("cat") == "kernels"]
    assert len(launched) == sum(each.launches for each in found.kernels)


@pytest.mark.long
def test_bytes_follow_sizes_that_change_from_step_to_step():
    def eliminate(a):
        for k in range(len(a) - 1):
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]

    a = np.eye(1200, dtype=np.float32)
    update = max(cw.profile(eliminate, a).kernels, key=lambda kernel: kernel.bytes)
    exact = 4 * sum(k * k for k in range(len(a)))
    assert update.launches == len(a) - 1 and 0.95 * exact < update.bytes_written < 1.5 * exact


def test_arguments_state_and_generators_stay_as_they_are():
    class Model:
        def __init__(self):
            self.u, self.steps, self.log = cw.asarray(X), 0, []
            self.generator = np.random.default_rng(1)

        @cw.jit
        def step(self, x):
            x += self.generator.random()
            self.u += x
            self.steps += 1
            self.log.append(self.steps)

    model, x = Model(), X.copy()
    assert cw.profile(model.step, x).kernels
    assert np.array_equal(x, X) and np.array_equal(np.asarray(model.u), X)
    assert (model.steps, model.log) == (0, [])
    assert model.generator.random() == np.random.default_rng(1).random()
    assert Model.step.cache_info() == (0, 0)


def test_what_is_not_followed_is_pointed_out_and_numpys_draws_are_undone():
    generator = np.random.default_rng(1)

    def jittered(x):
        return gelu(x, random.random() + generator.random())

    assert "every call is traced" in str(cw.profile(jittered, X))
    assert generator.random() == np.random.default_rng(1).random()


def test_derivatives_and_ir_are_profiled_even_with_jit_disabled():
    compiled = cw.compile(cw.jit(lambda x: np.tanh(x)).lower(X).ir("array"))
    with cw.disable_jit():
        for function in (cw.grad(lambda x: np.tanh(x).sum()), compiled):
            (kernel,) = cw.profile(function, X).kernels
            assert kernel.bytes == 2 * X.nbytes


def test_a_queue_of_the_users_is_left_as_it_is(device):
    queue = cl.CommandQueue(device.context)
    x = cw.asarray(X, queue)
    assert cw.profile(gelu, x).kernel_seconds > 0
    assert not queue.properties and x.device.recorder is None


@pytest.mark.long
def test_a_call_that_is_streamed(device, monkeypatch):
    monkeypatch.setattr(device.pool, "largest", X.nbytes // 2)
    (kernel,) = cw.profile(gelu, X).kernels
    assert kernel.launches > 1 and kernel.bytes == 2 * X.nbytes


def test_a_function_without_kernels():
    found = cw.profile(lambda n: n + 1, 2)
    assert not found.kernels and "0 launches" in str(found)


def test_errors():
    with pytest.raises(TypeError, match="takes a function"):
        cw.profile(X)
    with pytest.raises(TypeError, match="outside the compiled function"):
        cw.jit(lambda x: cw.profile(gelu, x))(X)
    with pytest.raises(IndexError):
        cw.profile(lambda x, at: x[at], X[:4], np.array([0, 9]))
