import pickle
import subprocess
import sys

import numpy as np
import pytest
from commands import environment

import castwise as cw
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


def test_a_device_that_fails_its_trial_is_not_trusted(device, monkeypatch):
    monkeypatch.setattr("castwise.runtime.device._TRIAL", "not OpenCL C")
    verdict = selection._opened.__wrapped__(device.queue.device)
    assert "does not work" in verdict and "refused the kernel" in verdict
    monkeypatch.setattr(selection, "_listed", lambda: [device.queue.device])
    monkeypatch.setattr(selection, "_opened", lambda handle: verdict)
    assert cw.devices() == []
    with pytest.raises(DeviceError, match=r"no OpenCL device works; .* does not work"):
        selection._named.__wrapped__("")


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
    assert device.target.half == ("cl_khr_fp16" in extensions)
    assert device.target.vector_bytes == (64 if device.target.cpu else 16)
    assert device.target.local_bytes == device.queue.device.local_mem_size
    other = device.with_target(double=False)
    assert not other.target.double and other.queue is device.queue
