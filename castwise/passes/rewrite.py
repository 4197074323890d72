"""The path by which a user's own pass imports its base classes from `castwise.rewriting`."""

from castwise.rewriting.function_pass import FunctionPass, TargetedPass
from castwise.rewriting.rewriter import Rewriter

__all__ = ["FunctionPass", "Rewriter", "TargetedPass"]
