"""A function of the user's, as it is handed to library code that will call it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any

from castwise.errors import TraceError
from castwise.frontend.python import trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import context
from castwise.frontend.tracing.context import Trace


def plain_if_known(value: Any) -> Any:
    return value.forced() if is_stand_in(value) and value.known else value


class Callback:
    """`concrete` is for a library that cannot take stand-ins."""

    def __init__(self, function: Callable[..., Any], *, concrete: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self._concrete = function, concrete
        self._made_in = weakref.ref(context.current())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = context.THREAD.trace
        if trace is None or trace.follower is None:
            if made_in := self._made_in():
                self._run_unseen(made_in, in_its_thread=trace is made_in)
            return self.function(*args, **kwargs)
        result = trace.follower.value(trace.follower.callee(self.function)(*args, **kwargs))
        return trees.map_leaves(plain_if_known, result) if self._concrete else result

    def _run_unseen(self, trace: Trace, *, in_its_thread: bool) -> None:
        trace.volatile = True
        if not in_its_thread and trace.root is not None and trace.has_pending_writes():
            raise TraceError(
                "a library calls this function where it would not see the state that was "
                "changed, as in another thread; change the state after that call"
            )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)
