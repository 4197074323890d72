"""Each kernel is built once, whichever function, line or process it comes from."""

import gc
import threading

import numpy as np
import pytest

import castwise as cw
from castwise.backends.opencl.splitting import KernelSource
from castwise.errors import DeviceError
from castwise.runtime import kernel_cache
from castwise.runtime.binding import cl
from castwise.runtime.counters import Counters
from castwise.runtime.kernel_cache import KernelCache
from castwise.runtime.selection import select_device

ARGUMENTS = [np.arange(size, dtype=np.int32) for size in (40, 50, 60, 70)]
LINES = ["a = a * 3 + 1", "b = b * b - 2", "c = c ^ 77"]


@pytest.fixture
def built(monkeypatch):
    """For each of the driver's builds, its thread and the names of its kernels."""
    seen, build = [], KernelCache._build

    def recording(self, sources, options):
        names = [source.name for source in sources.values()]
        if names != ["trial"]:
            seen.append((threading.get_ident(), names))
        return build(self, sources, options)

    monkeypatch.setattr(KernelCache, "_build", recording)
    return seen


@pytest.fixture
def run(device, built, tmp_path, monkeypatch):
    """Runs some lines as a new process would, and gives the number of kernels in each build."""
    monkeypatch.setenv("CASTWISE_CACHE_DIR", str(tmp_path))

    def call(lines, name="step", threads=1, results="a, b, c", **options):
        gc.collect()
        built.clear()
        fresh = select_device(cl.CommandQueue(device.context, device.queue.device))
        fresh.kernel_cache.threads = threads
        body = "".join(f"    {line}\n" for line in [*lines, f"return {results}"])
        exec(compile(f"def {name}(a, b, c, d):\n{body}", f"{name}.py", "exec"), scope := {})
        function = cw.jit(scope[name], device=fresh, **options)
        for found, expected in zip(function(*ARGUMENTS), scope[name](*ARGUMENTS), strict=True):
            np.testing.assert_array_equal(found, expected)
        assert function.cache_info().builds == bool(built)
        return sorted(len(names) for _, names in built)

    return call


def test_a_changed_line_rebuilds_only_its_kernel(run):
    assert run(LINES) == [3]
    assert run([LINES[0], "b = b * b + b", LINES[2]]) == [1]
    assert run(["d = d // 7", *LINES], results="d, a, b, c") == [1]
    assert run(["", "# moved down", *LINES], name="renamed") == []
    assert run(LINES, fast_math=True) == [3]


def test_a_kernel_whose_batch_is_gone_is_built_again(run, tmp_path):
    run(LINES)
    for path in tmp_path.glob("kernels/*.binary"):
        path.unlink()
    assert [run(LINES), run(LINES)] == [[3], []]


def test_only_long_source_is_built_side_by_side(run, built, monkeypatch):
    assert run(LINES, threads=2) == [3]
    monkeypatch.setattr(kernel_cache, "_BATCH_CHARACTERS", 100)
    others = [f"{line} + 5" for line in LINES]
    assert run(others, threads=2) == [1, 2]
    assert len({thread for thread, _ in built}) == 2
    assert run(others, threads=2) == []


def test_a_refusal_on_another_thread_reaches_the_caller(device, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_BATCH_CHARACTERS", 1)
    kernels = KernelCache(device.queue)
    kernels.threads = 2
    good = KernelSource("good", "__kernel void good(__global int *x) { x[0] = 1234567; }")
    with pytest.raises(DeviceError, match="refused the kernel"):
        kernels.get([good, KernelSource("bad", "not OpenCL C")], "", Counters())


def test_a_build_prints_nothing(device, capfd):
    """Compilers warn of the comparison, and on some processors of the wide vectors."""
    options = cw.jit(np.exp).lower(np.ones(4, np.float32)).manifest.build_options
    text = f"""__kernel void warned(__global float16 *x, uint n) {{
        n == {np.random.default_rng().integers(2**31)};  // no driver's own cache has this
        x[0] = exp(x[n]);
    }}"""
    device.kernel_cache.get([KernelSource("warned", text)], options, counters := Counters())
    assert counters.builds == 1 and capfd.readouterr() == ("", "")
