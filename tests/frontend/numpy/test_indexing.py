import itertools

import numpy as np
import pytest
from numpy import s_
from tracing import assert_like_numpy, run

import castwise as cw

CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
BOUNDS = [None, -9, -4, -1, 0, 1, 3, 4, 9]


@pytest.mark.parametrize("size", [0, 1, 2, 4])
@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_every_slice_is_numpys(size, step):
    keys = [slice(start, stop, step) for start, stop in itertools.product(BOUNDS, BOUNDS)]
    assert_like_numpy(lambda x: [x[key] for key in keys], np.arange(size))


KEYS = [
    s_[1],
    s_[-1, 2],
    s_[1, 2, 3],
    s_[1, 2, 3, ...],
    s_[..., 1],
    s_[None, :, None, 1],
    s_[::-1, ..., None, 1::2],
    s_[()],
    s_[np.int8(1), np.array(2)],
    s_[[2, 0]],
    s_[:, [1, -1], [0, 3]],
    s_[[0, 1], :, [0, 3]],
    s_[1, :, [0, 3]],
    s_[:, 1, [0, 3]],
    s_[:, [0, 1], None, [0, 3]],
    s_[[]],
    s_[np.array([True, False, True])],
    s_[:, CUBE[0] % 3 == 0],
    s_[[True, False, True], [1, 2]],
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_reading_and_writing_with_a_key(key):
    def fn(x):
        before = x[key].copy()
        x[key] = -1
        x[key] += before * 2
        return before, x[key]

    assert_like_numpy(fn, CUBE)


@pytest.mark.parametrize(
    "key", [3, -4, s_[0, 0, 0, 0], s_[..., ...], 1.5, "a", np.ones(2), np.ones(2, bool)], ids=str
)
def test_a_bad_key_is_an_index_error(key):
    with pytest.raises(IndexError) as caught:
        run(lambda x: x[key], CUBE)
    assert isinstance(caught.value, cw.Error)


def test_iteration_and_unpacking():
    def fn(x):
        a, b, c = x
        return a + b * c, [row[0] for row in reversed(x)], sum(x), len(x), x.size, x.nbytes

    assert_like_numpy(fn, CUBE)


def test_a_traced_integer_is_an_index():
    assert_like_numpy(lambda x, i: (x[i], x[:, i, 1:], x[i[None]]), CUBE, np.array(-2))
