"""Manifests and drivers' binaries on disk. Whatever goes wrong here only costs a compilation."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs

from castwise.errors import ArgumentError
from castwise.version import __version__

_DEFAULT_MEGABYTES = 256
_MAX_FILES = 4096
_WRITES_BETWEEN_TRIMS = 32
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_writes = itertools.count()


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii((__version__, *parts)).encode()).hexdigest()[:32]


def _fingerprint() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    with contextlib.suppress(OSError):
        return digest([(stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, files)])
    return os.urandom(16).hex()


COMPILER = _fingerprint()
"""Changes with any edit to castwise. Taken at import, so that it describes the code that runs."""


def _capacity() -> float:
    setting = os.environ.get("CASTWISE_CACHE_MB") or _DEFAULT_MEGABYTES
    try:
        return float(setting) * 2**20
    except ValueError:
        raise ArgumentError(f"CASTWISE_CACHE_MB must be a number, not {setting!r}") from None


def folder() -> Path | None:
    """The cache's folder, unless caching is off or someone else could write there."""
    if not _capacity() > 0:
        return None
    root = os.environ.get("CASTWISE_CACHE_DIR") or platformdirs.user_cache_dir("castwise")
    path = Path(root, "kernels")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.mkdir(0o700, exist_ok=True)
        stat = path.stat()
    except OSError:
        return None
    foreign = os.name == "posix" and (stat.st_uid != os.getuid() or stat.st_mode & 0o022)
    return None if foreign else path


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def read(name: str) -> bytes | None:
    if (path := folder()) is None:
        return None
    try:
        content = (path / name).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path / name)  # trimming goes by the time of last use
    payload = content[_CHECKSUM_BYTES:]
    return payload if content[:_CHECKSUM_BYTES] == _checksum(name, payload) else None


def read_all(prefix: str) -> Iterator[bytes]:
    """The intact entries whose names start with `prefix`."""
    try:
        names = os.listdir(path) if (path := folder()) else []
    except OSError:
        return
    yield from filter(None, (read(name) for name in names if name.startswith(prefix)))


def write(name: str, payload: bytes) -> None:
    write_all({name: payload})


def write_all(entries: Mapping[str, bytes]) -> None:
    if (path := folder()) is None:
        return
    due = False
    for name, payload in entries.items():
        with contextlib.suppress(OSError):
            handle, temporary = tempfile.mkstemp(dir=path, prefix=".")
            try:
                with open(handle, "wb") as file:
                    file.write(_checksum(name, payload) + payload)
                os.replace(temporary, path / name)  # a reader sees all of one writer's entry
            finally:
                Path(temporary).unlink(missing_ok=True)
        large = len(payload) * _WRITES_BETWEEN_TRIMS > _capacity() / 16
        due |= next(_writes) % _WRITES_BETWEEN_TRIMS == 0 or large
    if due:
        _trim(path)


def _trim(path: Path) -> None:
    entries = []
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(path)):
            with contextlib.suppress(OSError):  # another process may be trimming too
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    room = _capacity()
    for count, (_, size, file) in enumerate(sorted(entries, reverse=True)):
        room -= size
        if room < 0 or count >= _MAX_FILES:
            with contextlib.suppress(OSError):
                os.unlink(file)
