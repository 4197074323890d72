"""Tells the user's frames from castwise's, and leaves only the user's in an error's traceback."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, TracebackType
from typing import ParamSpec, TypeVar

from castwise.errors import Error, Place

P = ParamSpec("P")
R = TypeVar("R")

_OWN = os.path.join(os.path.dirname(__file__), "")
_WORKLOADS = os.path.join(_OWN, "tools", "")
_COMPILER = tuple(os.path.join(_OWN, *part.split("/")) for part in ("passes/", "backends/opencl/"))
"""These run none of the user's code, so whatever they raise on purpose is an `Error`."""
_AGENTS = tuple(
    os.path.join(_OWN, "frontend", *part.split("/"))
    for part in ("hooks/", "python/", "state/", "tracing/tape.py", "trace.py")
)
"""These do Python's own operations for the user's code, whose errors are so the user's."""
_STANDARD = os.path.join(sysconfig.get_path("stdlib"), "")
_INSTALLED = ("site-packages", "dist-packages")
LIBRARIES = frozenset(
    """numpy scipy ml_dtypes xdsl pyopencl pandas xarray dask distributed matplotlib torch jax
    _pytest pytest hypothesis IPython numba cupy sympy mpmath h5py PIL tqdm rich""".split()  # noqa: SIM905
)
"""Other installed packages count as the user's: the compiled function may well be in one."""

_HINT = "CASTWISE_TRACEBACK=1 shows the frames in which this was raised."
_FAULT = "This is a fault in castwise, so its frames are shown. Please report it."


@functools.lru_cache(maxsize=4096)
def is_users_file(file: str) -> bool:
    if file.startswith(_OWN):
        return file.startswith(_WORKLOADS)
    parts = file.split(os.sep)
    if parts[0] in LIBRARIES and file.endswith((".pyx", ".pxd", ".pxi")):  # Cython keeps no folder
        return False
    for folder, package in zip(parts, parts[1:]):  # noqa: RUF007
        if folder in _INSTALLED:
            return package not in LIBRARIES
    return not file.startswith((_STANDARD, "<frozen "))


def keeps_tracebacks() -> bool:
    return os.environ.get("CASTWISE_TRACEBACK", "") not in ("", "0")


def entry(function: Callable[P, R]) -> Callable[P, R]:
    """Marks a function that users call: its errors leave through `hide`."""

    @functools.wraps(function)
    def entered(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            hide(error)
            raise

    return entered


def hide(error: BaseException) -> None:
    """Takes castwise's frames out of `error` and its causes, and adds the line that is to blame.

    Follow it with a bare `raise`, which does not put the running frame back. Such a `try` costs
    nothing until it catches, where `entry` costs a call.
    """
    if keeps_tracebacks():
        return
    if _is_fault(error):
        _note(error, _FAULT)
        return
    if _may_be_fault(error):
        _note(error, _HINT)
    chain = list(_chain(error, set()))
    for each in chain:
        _strip(each)
    for each in reversed(chain):
        # An error that only castwise has seen, and has handled, is no concern of the user's.
        if (handled := each.__context__) is not None and handled.__traceback__ is None:
            BaseException.__setattr__(each, "__context__", handled.__context__)
    if isinstance(error, Error) and error.place:
        blame(error, error.place)


def blame(error: BaseException, place: Place) -> None:
    """Ends the traceback at a line that is not running, as for an error that a kernel found."""
    entries = _entries(error)
    seen = {(each.tb_frame.f_code.co_filename, each.tb_lineno) for each in entries}
    running: FrameType | None = sys._getframe()
    while running is not None:
        seen.add((running.f_code.co_filename, running.f_lineno))
        running = running.f_back
    if place[:2] not in seen and linecache.getline(place.file, place.line):
        frame = _frame_at(place)
        _link(error, [*entries, TracebackType(None, frame, frame.f_lasti, place.line)])


def _entries(error: BaseException) -> list[TracebackType]:
    """From the outermost frame inwards."""
    entries, each = [], error.__traceback__
    while each is not None:
        entries.append(each)
        each = each.tb_next
    return entries


def _link(error: BaseException, entries: list[TracebackType]) -> None:
    inner = None
    for each in reversed(entries):
        inner = TracebackType(inner, each.tb_frame, each.tb_lasti, each.tb_lineno)
    BaseException.with_traceback(error, inner)  # the user's class may forbid assignments


def _is_own(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file.startswith("<"):  # generated, as the `__init__` of a dataclass is
        return str(frame.f_globals.get("__name__")).startswith(("castwise.", "xdsl."))
    return file.startswith(_OWN) and not is_users_file(file)


def _is_users(frame: FrameType) -> bool:
    return is_users_file(frame.f_code.co_filename) and not _is_own(frame)


def _is_fault(error: BaseException) -> bool:
    """The tracer raises Python's and NumPy's errors on the user's behalf. The compiler does not."""
    frames = [each.tb_frame for each in _entries(error)]
    if isinstance(error, Error | Warning | MemoryError) or not frames:
        return False
    if isinstance(error, AssertionError) and _is_own(frames[-1]):
        return True
    return any(frame.f_code.co_filename.startswith(_COMPILER) for frame in frames)


def _may_be_fault(error: BaseException) -> bool:
    frames = (each.tb_frame for each in reversed(_entries(error)))
    last = next((frame for frame in frames if _is_own(frame) or _is_users(frame)), None)
    if isinstance(error, Error | Warning) or last is None:
        return False
    return _is_own(last) and not last.f_code.co_filename.startswith(_AGENTS)


def _note(error: BaseException, text: str) -> None:
    notes = vars(error).setdefault("__notes__", [])
    if text not in notes:
        notes.append(text)


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """It and all the errors that are printed with it."""
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for each in (error.__cause__, error.__context__, *members):
            yield from _chain(each, seen)


def _strip(error: BaseException) -> None:
    """From castwise's first frame on, the libraries' frames go too: it is castwise that called."""
    entries = _entries(error)
    first = next((k for k, each in enumerate(entries) if _is_own(each.tb_frame)), len(entries))
    _link(error, entries[:first] + [each for each in entries[first:] if _is_users(each.tb_frame)])


def _frame_at(place: Place) -> FrameType:
    """That of a generator which stands on the line, with no columns to underline."""
    tree = ast.parse("lambda: (yield)", mode="eval")
    for node in ast.walk(tree):
        vars(node).update(
            lineno=place.line, end_lineno=place.line, col_offset=-1, end_col_offset=-1
        )
    code = eval(compile(tree, place.file, "eval")).__code__
    name = _function_at("".join(linecache.getlines(place.file)), place.line)
    generator = FunctionType(code.replace(co_name=name, co_qualname=name), {})()
    next(generator)
    frame: FrameType = generator.gi_frame
    return frame


@functools.lru_cache(maxsize=32)
def _function_at(source: str, line: int) -> str:
    """The name of the innermost function that the line belongs to."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # it may be a file of IR
        return "<compiled>"
    name = "<module>"
    for node in nodes:  # outer ones come first
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            if start <= line <= (node.end_lineno or start):
                name = getattr(node, "name", "<lambda>")
    return name
