"""Transforms where they meet saved passes, code without source, writes, and odd shapes."""

import numpy as np
import pytest
from tracing import run, without_source
from transformed import assert_batches, assert_trees_close, on_reference

import castwise as cw
from castwise.errors import TraceError

X = np.float32([0.5, 1, 2])


def test_a_pullback_is_mapped_with_the_values_that_its_pass_read(device):
    x, state = X.copy(), {"scale": np.float32([1, 2, 3])}
    _, pull = cw.vjp(cw.jit(lambda x: np.sin(x) * state["scale"], device=device), x)
    x[:], state["scale"][:] = 0, 0
    wanted = np.diag(np.cos(X) * np.float32([1, 2, 3]))
    assert_trees_close(run(cw.vmap(pull), np.eye(3)), (wanted,), 1e-6)
    assert_trees_close(cw.jit(pull, device=device)(np.ones(3, np.float32)), (wanted.sum(0),), 1e-6)
    with pytest.raises(ValueError, match="cotangent has the shape"):
        run(pull, np.ones(4))


def test_a_pullback_through_loops_is_differentiated_again(device):
    def fn(x, k):
        while x.sum() < 50:
            x = x * 2 if x[k] > 0 else x + 1
        return x

    _, pull = cw.vjp(cw.jit(fn, device=device), X, np.int32(1))
    assert run(cw.grad(lambda v: pull(v)[0].sum()), X).tolist() == [16, 16, 16]


@without_source
def _nested(w, xs):
    def loss(w):
        return cw.vmap(lambda x: x @ w)(xs).sum()

    return cw.grad(loss)(w), cw.jacobian(loss)(w), cw.jvp(loss, (w,), (w,))[1]


def test_transforms_within_a_function_without_source():
    found = run(_nested, np.ones(2), np.ones((3, 2)))
    assert_trees_close(found, (np.full(2, 3.0), np.full(2, 3.0), 6.0))


@pytest.mark.parametrize(
    "body", ["log.append(1)", "rng.normal()", "np.random.rand()", "total.__iadd__(1)"]
)
def test_effects_under_vmap_are_refused_without_source(body):
    names = {"cw": cw, "np": np, "log": [], "rng": np.random.default_rng(0), "total": np.zeros(1)}
    fn = eval(f"lambda xs: cw.vmap(lambda x: ({body}, x)[1])(xs)", names)
    with pytest.raises(TraceError, match=r"under cw\.vmap"):
        run(fn, X)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_stop_gradient_copies(dtype):
    def change(x):
        x = x.copy()
        old = cw.stop_gradient({"x": x})
        x *= 2
        return np.sum(x - old["x"])

    x = np.array([1, 2], dtype)
    assert change(x) == run(change, x) == 3


@cw.custom_vjp
def _same(x):
    return x


_same.defvjp(lambda x: (x, None), lambda _, g: (g,))


def test_a_custom_vjp_gives_new_arrays():
    def fn(x):
        x = x.copy()
        y = _same(x)
        y *= 2
        return np.sum(x * y)

    x = np.array([1.0, 2])
    assert fn(x) == run(fn, x) == run(cw.value_and_grad(fn), x)[0] == 10


def test_a_custom_vjp_cannot_write_to_its_argument_in_a_derivative():
    doubled = cw.custom_vjp(lambda x: np.multiply(x, 2, out=x))
    doubled.defvjp(lambda x: (doubled(x), None), lambda _, g: (2 * g,))
    with pytest.raises(TraceError, match="write to its argument"):
        run(cw.grad(lambda x: np.sum(doubled(x) * x)), X)


def test_an_empty_batch_has_no_item_that_could_fail():
    def prefix_sum(x, count):
        total = 0
        for k in range(count):
            total = total + x[k]
        return total

    assert run(cw.vmap(np.linalg.inv), np.zeros((0, 3, 3))).shape == (0, 3, 3)
    assert run(cw.vmap(lambda k: 1 // int(k)), np.zeros(0, int)).shape == (0,)
    assert run(cw.vmap(prefix_sum), np.ones((0, 4)), np.zeros(0, int)).dtype == np.float64


SIGNAL, IMAGE, STARTS = np.arange(20.0), np.arange(99.0).reshape(9, 11), np.array([1, 2, 4])
WINDOWS = {
    "slice": lambda k: SIGNAL[k : k + 3],
    "centred": lambda k: SIGNAL[k - 1 : 2 + k] * 2,
    "blocks": lambda k: SIGNAL[4 * k : (k + 1) * 4 : 2],
    "arange": lambda k: SIGNAL[np.arange(k, k + 3)],
    "crop": lambda k: IMAGE[k : k + 2, 2 * k : 2 * k + 3],
    "cut_short_alike": lambda k: SIGNAL[k // 9 + 18 : k // 9 + 21],
    "mask": lambda k: SIGNAL[k == SIGNAL % 5],
}


@pytest.mark.parametrize("name", WINDOWS)
def test_shapes_from_data_are_stacked_if_they_agree(name):
    assert_batches(WINDOWS[name], [STARTS])


def test_windows_have_gradients_and_must_agree():
    def total(signal, starts, width):
        return cw.vmap(lambda k: signal[k : k + width])(starts).sum()

    slope = on_reference(cw.grad(total), SIGNAL[:8], STARTS, 3)
    assert slope.tolist() == [0, 1, 2, 2, 2, 1, 1, 0]
    with pytest.raises(ValueError, match="must have the same shape"):
        on_reference(total, SIGNAL[:6], STARTS, 3)


def test_an_infinite_slope_stays_in_its_own_row_of_a_jacobian():
    x = np.array([0.0, 1, 4])
    with np.errstate(divide="ignore", invalid="ignore"):
        square, wide = (run(cw.jacobian(lambda x, n=n: np.sqrt(x)[:n]), x) for n in (3, 2))
    assert wide.tolist() == square[:2].tolist() == [[np.inf, 0, 0], [0, 0.5, 0]]
