"""Compares a function of a generator with NumPy: its results, and the state that it leaves."""

import copy

import numpy as np
import tracing

from castwise.frontend.python import trees

FIXED_POINT = 2.0**-57
"""Without double, a ziggurat's draw is computed in steps of this size."""


def seeded(seed=0, *, spare=False):
    """With `spare`, half of a word is left over."""
    rng = np.random.default_rng(seed)
    if spare:
        rng.integers(9)
    return rng


def assert_same(actual, expected, rtol=0.0):
    (got, nesting), (wanted, wanted_nesting) = trees.flatten(actual), trees.flatten(expected)
    assert nesting == wanted_nesting
    for ours, theirs in zip(got, wanted):
        assert type(ours) is type(theirs)
        if np.asarray(theirs).dtype.kind == "f" and rtol:
            np.testing.assert_allclose(ours, theirs, rtol, FIXED_POINT, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_draws_like_numpy(fn, *args, rng=None, call=None, rtol=0.0, **options):
    """`fn` takes the generator first. Without `call`, the reference evaluator runs it."""
    rng = rng or seeded()
    (own, *ours), (plain, *theirs) = (copy.deepcopy((rng, *args)) for _ in range(2))
    if call is None:
        options = {"promotion": "numpy", **options}
        assert not tracing.traced(fn, own, *ours, **options).program.volatile
        actual = tracing.run(fn, own, *ours, **options)
    else:
        actual = call(own, *ours)
    assert_same((actual, ours), (fn(plain, *theirs), theirs), rtol)
    np.testing.assert_equal(state_of(own), state_of(plain))


def state_of(rng):
    legacy = isinstance(rng, np.random.RandomState)
    return rng.get_state(legacy=False) if legacy else rng.bit_generator.state
