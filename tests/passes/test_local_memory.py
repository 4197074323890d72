"""No kernel declares more local memory than its target has, however many values it joins."""

from dataclasses import replace

import numpy as np
import pytest
from loop_nests import data
from marks import only

import castwise as cw
from castwise.dialects import function, ocl, text
from castwise.dialects.target import TARGETS
from castwise.passes import pipeline
from castwise.passes.lower_to_opencl import LowerToOpencl


def declared_bytes(module):
    """The most that a kernel declares, with the gaps that alignment leaves."""
    kernels = (op for op in module.ops if isinstance(op, ocl.KernelOp))
    arrays = ([op for op in each.walk() if isinstance(op, ocl.LocalOp)] for each in kernels)
    return max(
        sum(-(-op.count.data * op.type.dtype.itemsize // 64) * 64 for op in each) for each in arrays
    )


def seventeen_sums(x):
    return [(x * k).sum() for k in range(1, 18)]


def every_kind_of_state(x):
    """Bools, narrow and wide numbers, and states of several values, in dependent combines."""
    top = x.max(axis=-1, keepdims=True)
    wide, narrow = (x - top).astype(np.int64), x.astype(np.int8)
    first = [wide.argmin(-1), (x > 40).any(-1), narrow.min(-1), narrow.astype(np.int16).max(-1)]
    second = [(wide * k).sum(-1) for k in (2**33, 3, 5)]
    return *first, *second, np.abs(wide - second[1][..., None]).argmax(-1)


def lowered_for(target, fn, *arguments, to="ocl"):
    module = cw.jit(fn).lower(*arguments, target="minimal").module("array")
    function.set_target(function.first_function(module), target)
    pipeline.lower(module, to)
    return module


@pytest.mark.parametrize(
    ("name", "budget"), only([("apple-m", 32768)], [("nvidia", 256), ("apple-m", 32768)])
)
@pytest.mark.parametrize(
    ("fn", "shape"), [(seventeen_sums, (2**16,)), (every_kind_of_state, (4, 16000))]
)
def test_no_kernel_exceeds_the_budget(fn, shape, name, budget):
    target = replace(TARGETS[name], max_group=1024, local_bytes=budget)
    assert 0 < declared_bytes(lowered_for(target, fn, np.empty(shape, "f4"))) <= budget


def test_combines_that_fit_need_no_barrier_between_them():
    def twice(x):
        return (x - x.max(axis=1, keepdims=True)).sum(axis=1)

    module = lowered_for(TARGETS["nvidia"], twice, np.empty((99, 4096), "f4"))
    names = [op.name for op in module.walk()]
    assert names.count("ocl.barrier") == names.count("ocl.local") == 2


def test_a_group_that_was_scheduled_for_more_memory_is_refused():
    module = lowered_for(TARGETS["amd"], np.argmax, np.empty(5000, "f4"), to="kernel")
    function.set_target(function.first_function(module), replace(TARGETS["amd"], local_bytes=512))
    with pytest.raises(
        cw.Error, match=r"needs \d+ bytes of local memory, but the target amd has 512"
    ):
        LowerToOpencl().apply(text.context(), module)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("fn", "shape", "budget"),
    [
        pytest.param(seventeen_sums, (3000,), 2048, marks=pytest.mark.long),
        pytest.param(every_kind_of_state, (3, 700), 1024, marks=pytest.mark.long),
        (every_kind_of_state, (2500,), 128),
    ],
)
def test_joining_in_rounds_gives_numpys_values(device, fn, shape, budget):
    small = device.with_target(cpu=False, vector_bytes=16, ptx=False, local_bytes=budget)
    x = data(*shape, dtype=np.int32) % 50
    compiled = cw.jit(fn, device=small, promotion="numpy")
    assert 0 < declared_bytes(compiled.lower(x).module("ocl")) <= budget
    for found, wanted in zip(compiled(x), fn(x), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_shuffles_take_turns_in_local_memory_too(device):
    if not device.target.ptx and "cl_intel_subgroups" not in device.queue.device.extensions:
        pytest.skip("this driver has no shuffles")
    shuffles = {} if device.target.ptx else {"subgroup": 16}
    small = device.with_target(cpu=False, vector_bytes=16, local_bytes=1024, **shuffles)

    def sums(x):
        return [(x * k).sum() for k in range(1, 37)]

    x = np.float32(data(3000, dtype=np.int32) % 50)  # whole numbers, whose sums are exact
    compiled = cw.jit(sums, device=small)
    module = compiled.lower(x).module("ocl")
    assert any(isinstance(op, ocl.ExchangeOp) for op in module.walk())
    assert sum(isinstance(op, ocl.LocalOp) for op in module.walk()) == 1
    np.testing.assert_array_equal(compiled(x), sums(x))
