"""`castwise devices --check`."""

import numpy as np
import pytest
from commands import command

import castwise as cw
from castwise.runtime import kernel_cache
from castwise.tools import check
from castwise.tools.check import conformance, programs, speed


@pytest.mark.long
def test_the_device_passes(device):
    status, out, err = command("castwise", "devices", "--check")
    assert (status, err) == (0, ""), out
    assert ", 0 failed" in out and "GFLOP/s" in out


def test_failures_are_reported_and_do_not_stop_the_rest(device, monkeypatch):
    def unbuildable(x):
        return x * 12345

    def wrong(x):
        return x + len(str(x))  # the text of a stand-in is not that of the array

    def program(function, needs=""):
        arguments = (np.zeros(4, np.float32),)
        return programs.Program(function.__name__, function, lambda: arguments, 0, needs, {})

    join = kernel_cache.join_sources
    monkeypatch.setattr(
        kernel_cache,
        "join_sources",
        lambda sources: join(sources).replace("void unbuildable", "spoilt unbuildable"),
    )
    chosen = [*map(program, (unbuildable, wrong)), program(np.sin, "max_iterations"), program(abs)]
    monkeypatch.setattr(conformance, "PROGRAMS", chosen)
    monkeypatch.setattr(conformance, "_OF_THE_RUNTIME", {})
    monkeypatch.setattr(check, "SPEEDS", {"copy": speed._copy})
    status, out, _ = command("castwise", "devices", "--check", "--device", device.platform)
    report = " ".join(out.split())
    assert status == 1 and ", 2 failed" in report
    assert "unbuildable FAILED the driver of" in report and "refused the kernel" in report
    assert "wrong FAILED result 0 is wrong in 4 of 4 elements" in report
    assert "abs passed" in report and "GB/s" in report
    assert ("sin skipped" in report) == (not device.target.max_iterations)
    for fact in (cw.__version__, np.__version__, device.name, "local memory", "extensions"):
        assert " ".join(fact.split()) in report


def test_without_a_device_it_still_gives_the_versions():
    status, out, err = command("castwise", "devices", "--check", "--device", "abacus")
    assert status == 1 and cw.__version__ in out and "error" in err


@pytest.mark.parametrize(
    ("found", "tolerance"),
    [
        ([-0.0, 1], 0),
        ([np.nan, 1], 0),
        ([np.nan, 1], 0.1),
        ([0, 1.2], 0.1),
        ([0.0], 0),
        ([0, 1], 0),
    ],
)
def test_the_comparison_lets_no_fault_pass(found, tolerance):
    with pytest.raises(cw.Error, match="result 0 is"):
        conformance.compare(np.array(found), np.array([0.0, 1.0]), tolerance)
