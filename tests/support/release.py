"""Where the tests find what version 0.1 showed and wrote, and what its saved programs must give."""

import copy
import importlib.util
import sys

import numpy as np
from commands import ROOT

SAVED = ROOT / "tests/released/v0_1"

# The pickles name this module, so it must be importable under the name that it had then.
_spec = importlib.util.spec_from_file_location("saved_functions", SAVED / "saved_functions.py")
user = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(user)


def every(pattern):
    """The names of the saved files that match."""
    names = sorted(path.name for path in SAVED.glob(pattern))
    assert names, pattern
    return names


def function_of(name):
    """The Python function that the file `name` was made from."""
    return getattr(user, name.partition(".")[0])


def assert_computes(program, function):
    """`program` gives the results of `function`, and leaves in its arguments what that does."""
    ours, numpys = (copy.deepcopy(user.ARGUMENTS[function]) for _ in range(2))
    results, expected = program(*ours), function(*numpys)
    if function is user.rows:  # the only one that rounds
        np.testing.assert_array_max_ulp(results, expected, maxulp=1)
    else:
        np.testing.assert_equal(results, expected)
    np.testing.assert_equal(ours, numpys)
