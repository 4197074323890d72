"""Runs a scenario with `jit` and without, and compares all that it observes."""

import numpy as np
import tracing
from generated.stateful import described

import castwise as cw


def three():
    return np.arange(1, 4, dtype=np.float32)


def evaluated(function):
    """In place of `cw.jit`, where one call is enough: it needs no device, and builds nothing."""
    return lambda *args: tracing.run(function, *args)


def assert_like_python(scenario, jit=cw.jit):
    """`scenario(jit)` returns what a user would look at."""
    assert described(scenario(jit), None) == described(scenario(lambda f: f), None)
