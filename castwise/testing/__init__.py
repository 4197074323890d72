"""Compares results with a bound derived from the program, in place of a fixed tolerance."""

from castwise.testing.bounds import assert_close, error_bound

__all__ = ["assert_close", "error_bound"]
