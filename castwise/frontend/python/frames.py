"""Finds the user's code on the call stack."""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Hashable, Iterator
from types import CodeType, FrameType, ModuleType, TracebackType

from castwise.errors import Place
from castwise.tracebacks import LIBRARIES
from castwise.tracebacks import is_users_file as is_users_file


def is_users(frame: FrameType) -> bool:
    return is_users_file(frame.f_code.co_filename)


def asked_by_user(frame: FrameType | None) -> bool:
    """Whether `frame` is the user's, or is Python's own machinery for types, working for them."""
    while frame is not None and frame.f_globals.get("__name__") in ("abc", "functools"):
        frame = frame.f_back
    return frame is not None and is_users(frame)


def is_library(thing: type | ModuleType) -> bool:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if file is None:
        return str(name).partition(".")[0] in LIBRARIES | sys.stdlib_module_names
    return not is_users_file(file)


def user_place(fallback: Place, root: FrameType | None) -> Place:
    """The innermost line of the user's that is running, looking no further out than `root`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not root:
        if is_users(frame):
            return Place(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return fallback


def user_site() -> Hashable:
    """The instruction of the user's that is running. A loop comes to the same one again."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame):
        frame = frame.f_back
    return frame and (id(frame.f_code), frame.f_lasti)


def blamed_place(traceback: TracebackType | None) -> Place | None:
    """The innermost line of the user's that an exception passed through."""
    place = None
    while traceback is not None:
        if is_users(traceback.tb_frame):
            place = Place(traceback.tb_frame.f_code.co_filename, traceback.tb_lineno)
        traceback = traceback.tb_next
    return place


def _numbers_in(constants: tuple[object, ...]) -> Iterator[object]:
    for constant in constants:
        if isinstance(constant, tuple):
            yield from _numbers_in(constant)
        elif isinstance(constant, slice):
            yield from (constant.start, constant.stop)
        elif isinstance(constant, int | float | complex):
            yield constant


@functools.lru_cache(maxsize=1024)
def _small_ints(code: CodeType) -> frozenset[int]:
    """From Python 3.14 on, these stand in the instructions and not among the constants."""
    steps = dis.get_instructions(code) if "LOAD_SMALL_INT" in dis.opmap else ()
    return frozenset(step.argval for step in steps if step.opname == "LOAD_SMALL_INT")


def is_written_out(number: object) -> bool:
    """Whether `number` stands in the source of the running code, and so is no computed value."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code: CodeType = frame.f_code
        # By identity: a number that was computed is another object, even when it is equal.
        if any(number is constant for constant in _numbers_in(code.co_consts)):
            return True
        if type(number) is int and number in _small_ints(code):
            return True
        frame = None if is_users(frame) else frame.f_back
    return False
