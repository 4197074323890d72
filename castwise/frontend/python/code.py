"""Builds a straight-line Python function, for what must be repeated quickly in every call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Code:
    """Values are passed by name, so that nothing of the user's is ever part of the text."""

    def __init__(self, parameters: str) -> None:
        self._lines = [f"def function({parameters}):"]
        self._namespace: dict[str, Any] = {}

    def name(self, value: Any) -> str:
        self._namespace[name := f"c{len(self._namespace)}"] = value
        return name

    def add(self, *lines: str) -> None:
        self._lines += [f" {line}" for line in lines]

    def function(self) -> Callable[..., Any]:
        exec(compile("\n".join(self._lines), __file__, "exec"), self._namespace)
        made: Callable[..., Any] = self._namespace.pop("function")
        return made
