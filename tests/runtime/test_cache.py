import errno
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import castwise as cw
from castwise.passes import pipeline
from castwise.runtime import cache
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device

X = np.arange(40, dtype=np.int32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CASTWISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


@pytest.fixture
def builds(device, folder):
    """Calls a function as a new process would, and counts the driver's builds."""

    def call(target=None, **options):
        gc.collect()
        fresh = select_device(cl.CommandQueue(device.context, device.queue.device))
        function = cw.jit(lambda x: x * 3 + 77, device=fresh.with_target(**target or {}), **options)
        np.testing.assert_array_equal(function(X), X * 3 + 77)
        return function.cache_info().builds

    return call


def test_a_second_process_neither_lowers_nor_builds_nor_unpickles(builds, folder, monkeypatch):
    assert builds() == 1
    for owner, name in ((pipeline, "lower"), (pickle, "loads"), (pickle, "load")):
        monkeypatch.setattr(owner, name, None)
    assert builds() == 0
    assert all(path.stat().st_mode & 0o077 == 0 for path in (folder, *folder.iterdir()))


def test_entries_are_keyed_by_compiler_target_and_options(builds, folder, monkeypatch):
    def manifests():
        return len([path for path in folder.iterdir() if not path.suffix])

    builds()
    builds(target={"max_argument_bytes": 512})
    builds(promotion="numpy")
    assert manifests() == 3
    monkeypatch.setattr(cache, "COMPILER", "edited")
    assert builds() == 0 and manifests() == 4
    monkeypatch.setattr(cache, "__version__", "99")
    assert builds() == 1 and manifests() == 5


def test_truncated_entries_are_rebuilt(builds, folder):
    builds()
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert [builds(), builds()] == [1, 0]


def test_a_binary_that_the_driver_refuses_is_rebuilt(builds, folder):
    builds()
    for path in folder.glob("*.binary"):
        table = cache.read(path.name).partition(b"\n")[0]
        cache.write(path.name, table + b"\n")
    assert builds() == 1


def test_an_unusable_folder_only_costs_time(builds, folder):
    folder.parent.write_text("a file is in the way")
    assert builds() == 1


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("step", ["tempfile.mkstemp", "os.replace"])
def test_a_full_or_read_only_disk_leaves_nothing_behind(folder, monkeypatch, code, step):
    def fail(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(step, fail)
    cache.write("entry", b"content")
    assert cache.read("entry") is None and not list(folder.iterdir())


def test_a_folder_that_others_can_write_is_not_used(folder):
    cache.write("entry", b"content")
    assert cache.read("entry") == b"content"
    folder.chmod(0o777)
    assert cache.read("entry") is None


def test_concurrent_writers_never_mix(folder):
    contents = [bytes([k]) * (20_000 + k) for k in range(4)]

    def work(content):
        for _ in range(30):
            cache.write("entry", content)
            assert cache.read("entry") in contents

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, contents))


def test_the_cache_is_bounded_and_keeps_what_is_used(folder, monkeypatch):
    monkeypatch.setenv("CASTWISE_CACHE_MB", "1")
    for number in range(30):
        cache.write(f"entry{number}", bytes(100_000))
        os.utime(folder / f"entry{number}", (number, number))
        assert cache.read("entry0")
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 2**20
    assert cache.read("entry29") and not cache.read("entry1")
    monkeypatch.setenv("CASTWISE_CACHE_MB", "0")
    assert cache.read("entry29") is None
