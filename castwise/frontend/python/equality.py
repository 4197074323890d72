"""Whether a number that a trace has assumed is still the same."""

from typing import Any


def same_value(left: Any, right: Any) -> bool:
    """Equality for which NaN is NaN, and 0.0 is neither -0.0 nor 0."""
    if type(left) is not type(right):
        return False
    return bool(left == right) if isinstance(left, int) else repr(left) == repr(right)
