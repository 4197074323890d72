"""What castwise makes of devices that are not at hand, from what they report of themselves."""

import dataclasses
import re
import tomllib
from types import SimpleNamespace

import pytest
from commands import ROOT

from castwise.dialects.target import TARGETS
from castwise.runtime import drivers
from castwise.runtime.binding import cl

FP, KINDS = cl.device_fp_config, cl.device_type
BASIC = FP.ROUND_TO_NEAREST | FP.INF_NAN
IEEE = BASIC | FP.DENORM | FP.FMA
EXACT = IEEE | FP.CORRECTLY_ROUNDED_DIVIDE_SQRT


def reporting(platform, name, group=256, local=32, arguments=1024, **facts):
    usual = {
        "type": KINDS.GPU,
        "vendor_id": 0,
        "extensions": "",
        "single_fp_config": IEEE,
        "half_fp_config": IEEE,
        "host_unified_memory": True,
        "max_work_item_sizes": [group] * 3,
        "native_vector_width_int": 8,
        "native_vector_width_float": 16,
        "global_mem_size": 3 * 2**30,
        "max_compute_units": 0,
    }
    return SimpleNamespace(
        platform=SimpleNamespace(name=platform),
        name=name,
        max_work_group_size=group,
        local_mem_size=local * 1024,
        max_parameter_size=arguments,
        **usual | facts,
    )


GPUS = {
    "nvidia": reporting(
        *("NVIDIA CUDA", "NVIDIA H100", 1024, 48, 32764),
        vendor_id=0x10DE,
        max_compute_units=132,
        extensions="cl_khr_fp64 cl_nv_device_attribute_query",
        compute_capability_major_nv=9,
        compute_capability_minor_nv=0,
        single_fp_config=EXACT,
        host_unified_memory=False,
    ),
    "amd": reporting(
        *("AMD Accelerated Parallel Processing", "gfx1030", 256, 64),
        extensions="cl_khr_fp64 cl_khr_fp16",
        single_fp_config=EXACT,
        max_work_item_sizes=[1024] * 3,
        host_unified_memory=False,
    ),
    "intel-xe": reporting(
        *("Intel(R) OpenCL Graphics", "Intel(R) Iris(R) Xe Graphics", 512, 64, 2048),
        extensions="cl_khr_fp16 cl_intel_subgroups cl_intel_required_subgroup_size",
    ),
    "apple-m": reporting("Apple", "Apple M1", single_fp_config=BASIC | FP.FMA),
    "mali": reporting(
        "ARM Platform", "Mali-G71", 384, extensions="cl_khr_fp16", max_work_item_sizes=[256] * 3
    ),
}
INTEL = reporting(
    *("Intel(R) OpenCL", "Xeon", 8192, 256, 3840),
    type=KINDS.CPU,
    extensions="cl_khr_fp64 cl_khr_fp16",
    single_fp_config=BASIC | FP.DENORM,
    half_fp_config=BASIC,
)
POCL = reporting(
    *("Portable Computing Language", "pthread-Xeon", 4096, 1024),
    type=KINDS.CPU,
    extensions="cl_khr_fp64",
    single_fp_config=EXACT,
)


@pytest.mark.parametrize("name", GPUS)
def test_a_named_target_is_what_such_a_device_gets(name):
    assert dataclasses.replace(drivers.target_of(GPUS[name]), name=name) == TARGETS[name]


def test_the_named_cpu_is_what_both_cpu_drivers_have():
    intel, pocl = (vars(drivers.target_of(each)) for each in (INTEL, POCL))
    common = {field: min(intel[field], pocl[field]) for field in intel}
    assert common | {"name": "cpu"} == vars(TARGETS["cpu"])
    assert set(TARGETS) == {*GPUS, "cpu", "minimal"}


@pytest.mark.parametrize("lacking", [FP.ROUND_TO_NEAREST, FP.INF_NAN, FP.DENORM])
def test_half_is_native_only_if_it_rounds_as_numpy_does(lacking):
    config = IEEE & ~lacking | FP.ROUND_TO_ZERO
    phone = reporting("Phone", "GPU", extensions="cl_khr_fp16", half_fp_config=config)
    assert not drivers.target_of(phone).half


def test_accelerators_and_emulators_rank_last():
    fpga = reporting("Intel(R) FPGA Emulation Platform", "Emulation", type=KINDS.ACCELERATOR)
    software = reporting("OpenCLOn12", "Microsoft Basic Render Driver")
    llvmpipe = reporting("rusticl", "llvmpipe (LLVM 15)", type=KINDS.CPU)
    oclgrind = reporting("Oclgrind", "Oclgrind Simulator", type=KINDS.CPU | KINDS.GPU)
    best_first = [GPUS["nvidia"], GPUS["intel-xe"], INTEL, POCL, llvmpipe, fpga, oclgrind]
    assert sorted(best_first[::-1], key=drivers.rank_of) == best_first
    assert drivers.rank_of(software) == drivers.rank_of(fpga)


@pytest.mark.parametrize(("name", "max_group"), [("mali", 64), ("intel-xe", 64), ("nvidia", 1024)])
def test_a_kernels_own_limit_counts_unless_the_driver_understates_it(name, max_group):
    query = cl.kernel_work_group_info
    answers = {query.WORK_GROUP_SIZE: 64, query.LOCAL_MEM_SIZE: 100}
    kernel = SimpleNamespace(get_work_group_info=lambda asked, device: answers[asked])
    assert drivers.limits_of(kernel, GPUS[name])[:2] == (max_group, 100)


def test_the_advice_installs_what_the_cpu_extra_does(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "another"})
    advice = drivers.installation_advice()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = [each.partition(";")[0] for each in project["optional-dependencies"]["cpu"]]
    command = re.search(r"pip install (.*?) \(", advice)[1]
    assert command.replace('"', "").split() == extra
    assert "conda-forge pyopencl pocl" in advice
    assert f"pip install {command}" in (ROOT / "docs/devices.md").read_text()
