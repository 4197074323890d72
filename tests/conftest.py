import gc
import os
import re
import tempfile

import pytest
from run_lines import MlirFile
from verifying import remember_passed_forms

_ABSENT = re.compile("missing|not installed|not found|could not import", re.IGNORECASE)
_OCLGRIND_REPORT = re.compile(r"^\tKernel: |^OCLGRIND FATAL", re.MULTILINE)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked `long`")


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory(prefix="castwise-cache-", ignore_cleanup_errors=True)
    config.add_cleanup(cache.cleanup)
    os.environ["CASTWISE_CACHE_DIR"] = cache.name
    os.environ.setdefault("CASTWISE_VERIFY", "1")  # the IR is verified after each pass of `jit`
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    remember_passed_forms(patch)


def pytest_collect_file(parent, file_path):
    if file_path.suffix == ".mlir" and "filecheck" in file_path.parts:
        return MlirFile.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)  # before `-m` looks at the marks
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "device" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.device)
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_collection_finish():
    # The modules and the tests live to the end, and each full collection would walk them again.
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    # Oclgrind only prints what it finds, and lets the program go on.
    if report.when == "call" and report.passed and _OCLGRIND_REPORT.search(report.capstderr):
        report.outcome, report.longrepr = "failed", "Oclgrind reported an error; see stderr"
    # CI installs every driver and tool, so there a skip for want of one is a failure.
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if _ABSENT.search(reason):
            report.outcome, report.longrepr = "failed", f"must not be skipped in CI: {reason}"
    return report


@pytest.fixture(scope="session")
def device():
    """The default device, or the one that CASTWISE_DEVICE names."""
    from castwise.runtime.selection import select_device

    return select_device(None)


@pytest.fixture
def native_half(device):
    """The device, computing in half. Intel's runtime can, though it does not promise subnormals."""
    if not (device.target.half or device.target.name == "intel-cpu"):
        pytest.skip("the device has no float16 arithmetic")
    return device.with_target(half=True)
