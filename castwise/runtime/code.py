"""Builds a Python function, for what must be repeated quickly in every call."""

from __future__ import annotations

import builtins
import contextlib
import functools
from collections.abc import Callable, Iterator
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
        self._indent = " "

    def name(self, value: Any) -> str:
        self._namespace[name := f"c{len(self._namespace)}"] = value
        return name

    def add(self, *lines: str) -> None:
        self._lines += [self._indent + line for line in lines]

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        """What is added meanwhile is the body of `head`, such as `while True`."""
        self.add(f"{head}:")
        outer, length = self._indent, len(self._lines)
        self._indent += " "
        yield
        if len(self._lines) == length:
            self.add("pass")
        self._indent = outer

    def function(self) -> Callable[..., Any]:
        # A copy, since Python adapts code to the one namespace that it has run in.
        template = _compiled("\n".join(self._lines))
        return FunctionType(template.replace(), self._namespace)
