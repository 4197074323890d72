"""Slows Python's garbage collector while many objects are made that are no garbage."""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_PER_COLLECTION = 20_000


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """At Python's usual rate, it takes a third of a long lowering, and much of the first import."""
    young, *older = gc.get_threshold()
    if not 0 < young < _OBJECTS_PER_COLLECTION:  # another thread, or the user, has seen to it
        yield
        return
    gc.set_threshold(_OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
