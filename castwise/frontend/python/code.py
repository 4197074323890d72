"""Builds a straight-line Python function, for what must be repeated quickly in every call."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


@functools.lru_cache(maxsize=64)
def _compiled(text: str) -> CodeType:
    constants = compile(text, __file__, "exec").co_consts
    return next(each for each in constants if isinstance(each, CodeType))


class Code:
    """Values are passed by name, so that nothing of the user's is ever part of the text."""

    def __init__(self, parameters: str) -> None:
        self._lines = [f"def function({parameters}):"]
        self._namespace: dict[str, Any] = {"__builtins__": builtins}

    def name(self, value: Any) -> str:
        self._namespace[name := f"c{len(self._namespace)}"] = value
        return name

    def add(self, *lines: str) -> None:
        self._lines += [f" {line}" for line in lines]

    def function(self) -> Callable[..., Any]:
        # A copy, since Python adapts code to the one namespace that it has run in.
        template = _compiled("\n".join(self._lines))
        return FunctionType(template.replace(), self._namespace)
