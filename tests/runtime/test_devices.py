import functools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from commands import environment

import castwise as cw
from castwise.backends.opencl.splitting import KernelSource
from castwise.errors import DeviceError
from castwise.runtime import drivers, selection
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_devices_are_best_first_and_listed_once():
    found = cw.devices()
    ranks = [drivers.rank_of(each.queue.device) for each in found]
    assert found and ranks == sorted(ranks)
    assert len({each.queue.device for each in found}) == len(found)


def test_a_device_is_picked_by_part_of_either_name_in_any_case(device, monkeypatch):
    assert select_device(device.platform[1:].upper()) is device
    assert select_device(device.name.lower()) is device
    assert select_device(device) is device
    assert select_device(device.queue) is device
    for each in cw.devices():
        monkeypatch.setenv("CASTWISE_DEVICE", each.platform)
        assert select_device().platform == each.platform


def test_an_unknown_device_is_refused_with_the_choices(device):
    with pytest.raises(cw.Error, match="no working device matches 'abacus'") as caught:
        cw.asarray([1.0], device="abacus")
    assert device.name in str(caught.value)
    with pytest.raises(ValueError, match="not int"):
        select_device(0)


def test_a_pickled_device_is_its_name(device):
    assert select_device(pickle.loads(pickle.dumps(device))) is device


def test_with_no_driver_the_error_says_what_to_install(tmp_path):
    code = """
import castwise as cw
print(cw.devices())
try:
    cw.asarray([1.0])
except cw.Error as error:
    print(error)
"""
    nothing = str(tmp_path / "nothing")
    out = python(code, OCL_ICD_VENDORS=nothing, OCL_ICD_FILENAMES=nothing, LD_PRELOAD="")
    assert out.startswith("[]\nno OpenCL device works.") and " install " in out and "pocl" in out


@pytest.fixture
def only_device(device, monkeypatch, tmp_path):
    """As in a new process with an empty cache, on a machine that has this one device."""
    monkeypatch.setenv("CASTWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(selection, "_listed", lambda: [device.queue.device])
    for name in ("_untried", "_opened", "_named", "_named_to_build"):
        monkeypatch.setattr(selection, name, functools.cache(getattr(selection, name).__wrapped__))


@pytest.mark.usefixtures("only_device")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("not OpenCL C", "refused the kernel"),
        ("__kernel void trial(__global float *x) { x[0] = 5.0f; }", "wrong answer"),
    ],
)
def test_a_device_that_fails_its_trial_is_not_trusted(monkeypatch, text, cause):
    monkeypatch.setattr("castwise.runtime.device._TRIAL", KernelSource("trial", text))
    for use in (cw.jit(lambda x: x + 1), cw.jit(lambda x: x + 1), cw.asarray):
        with pytest.raises(DeviceError, match=f"no OpenCL device works; .* not work .*{cause}"):
            use(np.ones(4, np.float32))
    assert cw.devices() == []


@pytest.mark.usefixtures("only_device")
def test_the_only_devices_trial_shares_the_first_build(device, tmp_path):
    function = cw.jit(lambda x: x + 1)
    assert function(np.ones(4, np.float32)).tolist() == [2] * 4
    assert len(list(tmp_path.glob("kernels/*.binary"))) == function.cache_info().builds == 1
    (opened,) = cw.devices()
    assert opened is not device and opened.in_place == device.in_place


def test_compiling_alone_loads_no_driver():
    code = """
import sys, numpy as np, castwise as cw
assert "__kernel" in cw.jit(lambda x: x + 1).lower(np.ones(4, "f"), target="amd").source
print("pyopencl" in sys.modules)
"""
    assert python(code) == "False\n"


def test_a_users_own_queue(device):
    queue = cl.CommandQueue(context := cl.Context([device.queue.device]))
    x = cw.asarray(np.arange(5, dtype=np.int32), device=queue)
    assert x.device.queue is queue and x.device.context == context
    assert cw.jit(lambda x: x * 2, device=queue)(x).tolist() == [0, 2, 4, 6, 8]
    with pytest.raises(cw.Error, match=r"move it with cw\.asarray"):
        cw.jit(lambda x: x * 2, device=device)(x)
    assert cw.asarray(x, device=device).device is device


def test_the_target_describes_the_device(device):
    extensions = device.queue.device.extensions
    assert device.target.double == ("cl_khr_fp64" in extensions)
    assert device.target.half <= ("cl_khr_fp16" in extensions)
    assert device.target.vector_bytes == (64 if device.target.cpu else 16)
    counted = 2 if device.target.name == "llvmpipe" else 1  # it counts each local array twice
    assert counted * device.target.local_bytes == device.queue.device.local_mem_size
    other = device.with_target(double=False)
    assert not other.target.double and other.queue is device.queue
