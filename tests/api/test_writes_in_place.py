"""A write to a small part of a large array costs what it touches, and only its target sees it."""

import numpy as np
import pytest

import castwise as cw

SHAPE = (24, 32, 40)
X = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)


def edges(p):
    p[5, 5, 5] += 1
    p[0] = p[1]
    p[3:9, 1:-1:2, -1] = p[0, 0, 3]
    return p[0, 5, 5]


def peak_of(device, action):
    device.pool.reset_peak()
    action()
    return device.pool.peak_bytes


def test_a_compiled_function_patches_a_device_array(device):
    compiled, expected, p = cw.jit(edges, device=device), X.copy(), cw.asarray(X, device)
    before, row = p.copy(), p[5]
    assert float(compiled(p)) == edges(expected)
    assert peak_of(device, lambda: compiled(p)) < X.nbytes / 8
    edges(expected)
    np.testing.assert_array_equal(p, expected)
    np.testing.assert_array_equal(row, expected[5])
    np.testing.assert_array_equal(before, X)


@pytest.mark.parametrize("view", [np.s_[:], pytest.param(np.s_[::-1, 1:], marks=pytest.mark.long)])
@pytest.mark.parametrize("make", [np.array, pytest.param(cw.asarray, marks=pytest.mark.long)])
def test_a_compiled_function_patches_a_view(make, view):
    expected, p = X.copy(), make(X)
    assert float(cw.jit(edges)(p[view])) == edges(expected[view])
    np.testing.assert_array_equal(p, expected)


def test_a_call_that_raises_patches_nothing(device):
    def marked(p, k):
        p[0, 0, 0] = -1
        return p[1, 1][k]

    p = cw.asarray(X, device)
    with pytest.raises(IndexError):
        cw.jit(marked)(p, np.array([99]))
    np.testing.assert_array_equal(p, X)


def test_the_lowered_function_still_gives_the_whole_array():
    (_, written) = cw.jit(edges).lower(X.copy(), target="cpu").manifest.results
    assert written.writes == 0
    assert len(written.shape) == 3


@pytest.mark.parametrize("key", [np.s_[-1], np.s_[::5, ::7, 3::9]])
def test_an_assignment_copies_only_its_part(key, device):
    expected, p = X.copy(), cw.asarray(X, device)

    def add():
        p[key] += 1

    assert peak_of(device, add) < X.nbytes / 4
    expected[key] += 1
    np.testing.assert_array_equal(p, expected)


def test_a_captured_array_and_a_saved_input_keep_their_meaning(device):
    p = cw.asarray(X, device)
    corner = cw.jit(lambda: float(p[0, 0, 0]))
    _, pull_back = cw.vjp(lambda x: x[0, 0, 0] ** 2, p)
    assert corner() == 0
    p[0, 0, 0] = 3
    assert corner() == 3
    assert not np.asarray(pull_back(np.float32(1))[0]).any()


@pytest.mark.parametrize("make", [np.array, pytest.param(cw.asarray, marks=pytest.mark.long)])
def test_a_patch_can_start_where_the_data_says(make):
    def clear(p, scores):
        p[2, np.argmax(scores), 1:] = 0

    expected, p, scores = X.copy(), make(X), np.float32([1, 5, 2])
    cw.jit(clear)(p, scores)
    clear(expected, scores)
    np.testing.assert_array_equal(p, expected)


def border(p):
    for j in range(1, p.shape[1]):
        if p[-3, j] % 3:
            p[-1, j] = p[-2, j] + p[-1, j - 1] % 5
    return p[-1, 7]


def test_a_loop_copies_only_the_window_that_it_touches(device):
    expected = np.arange(2**18, dtype=np.float32).reshape(512, 512)
    compiled, p = cw.jit(border, device=device), cw.asarray(expected, device)
    assert float(compiled(p)) == border(expected)
    assert peak_of(device, lambda: compiled(p)) < expected.nbytes / 8
    border(expected)
    np.testing.assert_array_equal(p, expected)
