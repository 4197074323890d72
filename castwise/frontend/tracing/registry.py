"""Which NumPy functions can be traced, and by what."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}


def implements(*functions: Any) -> Callable[[F], F]:
    """Registers the traced form of NumPy functions. It gets the arguments as the user gave them.

    A ufunc with core dimensions is registered as itself: `np.matmul`. A ufunc's method is
    registered unbound, `np.ufunc.reduce`, and gets the ufunc first and one `out`, not a tuple.
    """

    def register(implementation: F) -> F:
        for function in functions:
            assert function not in IMPLEMENTATIONS, f"{function} is implemented twice"
            IMPLEMENTATIONS[function] = implementation
        return implementation

    return register
