"""Evaluates the IR with NumPy. Slow and plain: the oracle for the passes."""

from castwise.backends.reference.evaluate import evaluate

__all__ = ["evaluate"]
