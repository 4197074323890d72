"""Views of an array's bytes as another dtype, and writes through them."""

import itertools

import numpy as np
import pytest
from against_numpy import Comparisons
from tracing import digest, run, run_on_device

import castwise as cw

AGREED = """
n.view("u1"), n.view("i2"), n[:, :4].view("u8"), i[:, 1:].view("i4"), z.view("f4"), d.view("u2")
a[:, :4].view("c8"), z.view("u1"), z.T.view("i8"), m[:, :4].view("u4"), a.T[:, :1].view("u1")
a[::2].view("u1"), empty.view("u2"), d[:, :4].view("c16"), a[0, 0].view("i4")
n.view("u1")[1, 3::2] = 7; i[:, :4].view("i2")[::2] += 300; z.view("f4")[:, 1::4] *= 2; n, i, z
bits = n.view("u2"); n += 1; pairs = a[:, 1:].view("c8"); pairs *= 1j; bits, a
i.view(bool)[0, :2] = [True, False]; i, a.view(type=np.ndarray)
"""
REFUSED = """
a.view("f8")
a.T.view("u1")
a[:, ::2].view("u2")
one.view("u1")
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED


DTYPES = ["u1", "i2", "f2", "i4", "f4", "u8", "f8", "c8", "c16"]
PAIRS = list(itertools.permutations(DTYPES, 2))


def assert_bytes_agree(source, target, call):
    def program(x):
        other = x[::2].view(target)
        before = other.copy()
        other[1] = other[0, ::-1]
        return before, other

    # No byte is large enough to make a NaN, whose bits a device need not keep.
    ours = np.random.default_rng(0).integers(16, 112, (3, 32), np.uint8).view(source)
    theirs = ours.copy()
    for got, wanted in zip((*call(program, ours), ours), (*program(theirs), theirs)):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert got.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("pairs", [PAIRS[::7], pytest.param(PAIRS, marks=pytest.mark.long)])
def test_pairs_of_widths(pairs):
    for source, target in pairs:
        assert_bytes_agree(source, target, run)


@pytest.mark.parametrize("pairs", [[("i2", "c8")], pytest.param(PAIRS, marks=pytest.mark.long)])
def test_on_a_device(pairs, device):
    for source, target in pairs:
        if device.target.double or not {source, target} & {"f8", "c16"}:
            assert_bytes_agree(source, target, run_on_device)


def test_other_lengths_share_the_kernels():
    def program(x):
        return x.view(np.uint32) + 1

    assert digest(program, np.ones(40, np.uint8)) == digest(program, np.ones(64, np.uint8))


def test_the_gradient_passes_between_complex_numbers_and_their_parts():
    x = np.float32([1, 2, 3, 4])
    slope = run(lambda x: cw.grad(lambda x: np.sum(x.view(np.complex64).imag ** 2))(x), x)
    assert slope.tolist() == [0, 4, 0, 8]


def test_a_view_as_another_class_is_refused_by_name():
    with pytest.raises(cw.Error, match="type="):
        run(lambda x: x.view(type=np.matrix), np.ones((2, 2)))
