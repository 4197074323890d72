"""Leaves a call on constants to NumPy, so that its result is a constant, of a fixed shape."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from castwise.frontend.python import trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import dispatch
from castwise.frontend.tracing.library import Library

F = TypeVar("F", bound=Callable[..., Any])


def are_constants(*values: Any) -> bool:
    return all(leaf.known for leaf in trees.flatten(values)[0] if is_stand_in(leaf))


def implementer(library: Library) -> Callable[[Any], Callable[[F], F]]:
    """Like `library.implements`, for the calls in which some operand is data."""

    def implements(function: Any) -> Callable[[F], F]:
        def enter(traced: F) -> F:
            @library.implements(function)
            @functools.wraps(traced)
            def call(*args: Any, **kwargs: Any) -> Any:
                if are_constants(args, kwargs):
                    return dispatch.unsupported(f"np.{function.__name__}", function, args, kwargs)
                return traced(*args, **kwargs)

            return traced

        return enter

    return implements
