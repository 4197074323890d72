"""Finds the user's code on the call stack."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, TracebackType

import numpy as np

from castwise import errors
from castwise.errors import Place

_PACKAGE = os.path.dirname(errors.__file__)
_MACHINERY = (
    *(os.path.join(_PACKAGE, part, "") for part in ("frontend", "api", "testing")),
    os.path.join(os.path.dirname(np.__file__), ""),
    "<frozen ",
)
_COMPILER = tuple(os.path.join(_PACKAGE, part, "") for part in ("dialects", "passes", "backends"))
_NOT_USERS = _MACHINERY + _COMPILER


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_NOT_USERS)


def user_place(fallback: Place, root: FrameType | None) -> Place:
    """The innermost line of the user's that is running, looking no further out than `root`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not root:
        if is_users(frame):
            return Place(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return fallback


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


def is_written_out(number: object) -> bool:
    """Whether `number` stands in the source of the running code, and so is no computed value."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code: CodeType = frame.f_code
        # By identity: a number that was computed is another object, even when it is equal.
        if any(number is constant for constant in _numbers_in(code.co_consts)):
            return True
        frame = None if is_users(frame) else frame.f_back
    return False
