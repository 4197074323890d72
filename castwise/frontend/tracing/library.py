"""A table from a library's functions, such as NumPy's, to the code that traces them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Library(dict[Any, Callable[..., Any]]):
    """Each module of implementations fills its own. A trace is handed the union of them all."""

    def __init__(self, *parts: Library) -> None:
        for part in parts:
            for function, implementation in part.items():
                self.implements(function)(implementation)

    def implements(self, *functions: Any) -> Callable[[F], F]:
        """Enters the traced form of `functions`. It gets the arguments as the user gave them.

        `np.ufunc` stands for every elementwise ufunc, and gets the ufunc first. A ufunc with core
        dimensions is entered as itself: `np.matmul`. A ufunc's method is entered unbound,
        `np.ufunc.reduce`, and gets the ufunc first and one `out`, not a tuple. So is an array's
        method that has no function of its name: `np.ndarray.__getitem__`.
        """

        def enter(implementation: F) -> F:
            for function in functions:
                assert function not in self, f"{function} is implemented twice"
                self[function] = implementation
            return implementation

        return enter
