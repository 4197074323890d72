"""The benchmark's whole programs, at their tiny size, give NumPy's results and writes."""

import numpy as np
import pytest
from marks import only
from tracing import run

import castwise as cw
from castwise.tools.bench.programs import PROGRAMS, SETS, TINY
from castwise.tools.bench.programs.program import mismatch, outcome

SHARING = ("rod", "eliminate", "invert_triangle", "smooth_in_order", "segment_norms")
"""On a GPU, their work-items share data within one kernel."""
ONE_OF_EACH_FIELD = ("pivoted_lu", "jacobi_swapped", "viterbi", "dilate", "plucked_string")
OTHERS = [name for name in SETS["wider"] if name not in ONE_OF_EACH_FIELD]
SLOW = ("triple_product", "heat_by_elements", "convolve_by_elements")


def assert_matches_numpy(name, call, bits=64):
    program = PROGRAMS[name]
    ours, theirs = program.arguments(TINY), program.arguments(TINY)
    expected = outcome(program.function(*theirs), theirs)
    assert mismatch(outcome(call(program.function, *ours), ours), expected, bits) == ""


def assert_runs_on(device, name):
    """Pairs of float32 have enough digits for the check's float64 tolerance."""
    options = {"device": device, "fp64": "auto" if device.target.double else "emulate"}
    assert_matches_numpy(name, lambda function, *given: cw.jit(function, **options)(*given))


def as_a_gpu(device):
    return device.with_target(cpu=False, vector_bytes=16, ptx=False, max_group=64)


@pytest.mark.parametrize("name", only([*SETS["core"], *ONE_OF_EACH_FIELD[:2], "deposit"], PROGRAMS))
def test_on_the_device(name, device):
    assert_runs_on(device, name)


@pytest.mark.oclgrind
@pytest.mark.parametrize("name", only(SHARING, PROGRAMS))
def test_with_a_gpus_schedules(name, device):
    assert_runs_on(as_a_gpu(device), name)


@pytest.mark.parametrize("name", only([name for name in OTHERS[::2] if name not in SLOW], OTHERS))
def test_in_the_reference_evaluator(name):
    assert_matches_numpy(name, run)


def test_a_new_count_of_steps_builds_nothing(device):
    rod = PROGRAMS["rod"].function
    compiled = cw.jit(rod, device=device)
    compiled(np.ones(23, np.float32), 100)
    built = compiled.cache_info().builds
    for steps in (0, 1, 37, 1000):
        ours = np.linspace(0, 1, 23, dtype=np.float32) ** 2
        rod(theirs := ours.copy(), steps)
        compiled(ours, steps)
        np.testing.assert_array_equal(ours, theirs)
    assert compiled.cache_info().builds == built


def test_the_gradient_of_misfit_matches_finite_differences(device):
    misfit = PROGRAMS["misfit"].function
    k, *others = PROGRAMS["misfit"].arguments(TINY)
    fp64 = "auto" if device.target.double else "emulate"
    found = cw.jit(cw.grad(misfit), device=device, fp64=fp64)(k, *others)
    steps = 1e-6 * np.eye(len(k))
    differences = [(misfit(k + h, *others) - misfit(k - h, *others)) / 2e-6 for h in steps]
    np.testing.assert_allclose(found, differences, rtol=1e-6)
