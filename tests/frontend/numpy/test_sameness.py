"""The masks on the two sides of an assignment are known as one, however each is written."""

import numpy as np
import pytest
from tracing import assert_like_numpy, compacts

import castwise as cw

D = np.float32([0.5, 1.5, 2.5, 3.5, -1, np.nan])


def assignment(left, right):
    def program(d, box):
        d[left(d, box)] = d[right(d, box)] - box

    return program


SAME = {
    "mirrored": (lambda d, box: d > box, lambda d, box: np.less(box, d)),
    "arrays": (lambda d, box: d >= d[::-1], lambda d, box: d[::-1] <= d),
    "commuted": (lambda d, box: (d > 0) & (2 * d < box), lambda d, box: (d * 2 < box) & (d > 0)),
    "logical": (
        lambda d, box: ~(d > 1) | (d > 3),
        lambda d, box: np.logical_or(d > 3, np.logical_not(d > 1)),
    ),
}
OTHER = {
    "reversed": (lambda d, box: d > box, lambda d, box: np.greater(box, d)),
    "strict": (lambda d, box: d > box, lambda d, box: d >= box),
    "difference": (lambda d, box: d - box > 0, lambda d, box: box - d > 0),
    "negated": (lambda d, box: ~(d > box), lambda d, box: d <= box),
    "within": (lambda d, box: d > box, lambda d, box: (d > box) & (d < 3)),
    "number": (lambda d, box: d > box / 2, lambda d, box: d > box / 4),
}


@pytest.mark.parametrize("name", SAME)
def test_two_spellings_of_one_mask(name):
    assert_like_numpy(assignment(*SAME[name]), D, 2.0)
    assert not compacts(assignment(*SAME[name]), D, 2.0)


@pytest.mark.parametrize("name", OTHER)
def test_two_masks_that_may_differ_are_compacted(name):
    assert compacts(assignment(*OTHER[name]), D, 2.0)


def test_a_threshold_that_the_host_computes_on_each_side(device):
    def wrap(d, box):
        d[d > box / 2] = d[d > box / 2] - box
        d[d < -box / 2] = box + d[-box / 2 > d]

    compiled = cw.jit(wrap)
    for box in (1.5, 6.0):
        found, expected = D.copy(), D.copy()
        compiled(found, box)
        wrap(expected, box)
        np.testing.assert_array_equal(found, expected)
    assert compiled.cache_info().traces == 1
