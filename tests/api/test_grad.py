"""`cw.grad`, `cw.value_and_grad` and `cw.vjp`."""

import pickle

import numpy as np
import pytest
from against_numpy import function_of, lines
from finite_differences import numeric_gradient
from tracing import run, traced

import castwise as cw

X = np.random.default_rng(0).uniform(0.2, 1.5, (3, 4))
X32 = X.astype(np.float32)
DONE = X > 1


def masked_loss(gain, done):
    return np.sum(gain * (1 - done))


def cubes(x):
    return np.sum(x**3)


THROUGH_NUMPY = """
x.mean(0) * x.var(1)[:, None] + x.std(ddof=1) + np.nanvar(x) + np.average(x, 1, x[0])[0]
np.linalg.norm(x, axis=1) * np.linalg.norm(x[0], 3) + np.ptp(x) + x.prod(1) + x.cumprod(1)[:, -2]
np.cov(x) + np.corrcoef(x) + np.einsum("ij,kj,k->ik", x, x, x[:, 0]) + np.trace(x @ x.T)
np.pad(x, 2, "reflect")[1:, ::2] ** 2
np.concatenate([np.roll(x, 1), np.tile(x[0], (2, 1)), np.triu(x)]) * np.stack(x, -1)[:, 0]
windows(x, (2, 2)).max((2, 3)) * np.gradient(x)[1][:2, :3] + np.convolve(x[0], x[1, :2])[:3]
x[[0, 0, 2], [1, 1, 3]] * x[np.arange(3), [3, 0, 0]] + np.take(x, [5, 5, -1])
y = x * 2; y[1:, ::2] += x[:-1, 1::2] ** 2; y[y > 2.5] = 1; y[[0, 2], 1] = x[0, :2]; y
np.sinc(x - x[0, 0]) + np.clip(x, 0.5, 1) + np.interp(x, [0, 1, 2], x[:, 0]) + np.nan_to_num(x)
abs(np.exp(x * 1j + x[0])) + np.angle(x + 1j) + np.var(x * (1 + 2j))
"""


@pytest.mark.parametrize("source", lines(THROUGH_NUMPY))
def test_numpy_functions_match_finite_differences(source):
    function, _ = function_of(source, {"x": X})

    def loss(x):
        return np.sum(np.sin(function(x)))

    expected = numeric_gradient(loss, [X], 0)
    np.testing.assert_allclose(run(cw.grad(loss), X), expected, rtol=1e-6, atol=1e-7, strict=True)


@pytest.mark.long
@pytest.mark.parametrize("source", lines(THROUGH_NUMPY))
def test_the_device_computes_the_same_gradients(source, device):
    function, _ = function_of(source, {"x": X})
    gradient = cw.grad(lambda x: np.sum(np.sin(function(x))))
    cw.testing.assert_close(gradient(X32), gradient, X32)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_a_gradient_has_its_arguments_dtype(dtype):
    x = X.astype(dtype)
    gradient = run(cw.grad(lambda x, wide: np.sum(x.real * wide)), x, DONE * 2.0)
    np.testing.assert_array_equal(gradient, (DONE * 2).astype(dtype), strict=True)


def test_nested_arguments_and_several_of_them():
    def loss(model, x, scale=1):
        return scale * np.sum(model["w"][0] * x + model["b"] * model["steps"])

    model = {"w": [X32, X32[0]], "b": np.float32(2), "steps": 3}
    value, (by_model, by_x) = run(
        lambda *a: cw.value_and_grad(loss, (0, -1))(*a, scale=2), model, X32
    )
    np.testing.assert_allclose(value, loss(model, X32, 2), rtol=1e-6)
    np.testing.assert_array_equal(by_x, 2 * X32, strict=True)
    np.testing.assert_array_equal(by_model["w"][0], 2 * X32, strict=True)
    np.testing.assert_array_equal(by_model["w"][1], np.zeros(4, np.float32), strict=True)
    assert (by_model["b"], by_model["steps"]) == (72, None)


def test_python_numbers_take_the_working_float():
    by_rate = run(cw.grad(lambda x, rate: np.sum(x * rate**2), 1), X32, 0.5)
    assert by_rate.dtype == np.float32 and by_rate == pytest.approx(X.sum())
    third = run(cw.grad(cw.grad(cw.grad(np.sin))), 0.5)
    assert third.dtype == np.float64 and third == pytest.approx(-np.cos(0.5))


def test_an_inner_gradient_does_not_see_the_outer_variable():
    assert run(cw.grad(lambda x: x * cw.grad(lambda y: x + y)(x)), 3.0) == 1
    both = run(lambda x: cw.grad(lambda a, b: np.sum(a * b * b), (0, 1))(x, x), X)
    np.testing.assert_allclose(both, [X * X, 2 * X * X])


def test_a_complex_gradient_points_uphill():
    z = X + 1j * X[::-1]
    np.testing.assert_allclose(run(cw.grad(lambda z: np.sum(abs(z) ** 2)), z), 2 * z)


def test_the_function_writes_to_copies():
    def loss(x):
        x *= x
        return x.sum()

    x = X.copy()
    np.testing.assert_array_equal(run(cw.grad(loss), x), 2 * X)
    np.testing.assert_array_equal(x, X)


def test_a_norm_has_the_gradient_zero_at_zero():
    gradient = run(cw.grad(lambda x: np.linalg.norm(x) + x.std()), np.zeros(3))
    np.testing.assert_array_equal(gradient, np.zeros(3))


def test_the_outer_jit_sets_the_rules():
    assert (
        run(lambda *a: cw.value_and_grad(masked_loss)(*a)[0], X32, DONE, promotion="numpy").dtype
        == float
    )
    assert cw.grad(cw.jit(cubes, fp64="emulate")).options.fp64 == "emulate"


@pytest.mark.parametrize(
    ("function", "argument", "kind", "message"),
    [
        (cw.grad(lambda x: x * 2), X, TypeError, r"shape \(3, 4\); sum it"),
        (cw.grad(lambda x: (x.sum(), x)), X, TypeError, "not a tuple"),
        (cw.grad(lambda x: x.sum() * 1j), X, TypeError, "not complex128"),
        (cw.grad(lambda x: x.argmax()), X, TypeError, "not int64"),
        (cw.grad(cubes), DONE, TypeError, "argument 0 holds no float"),
        (cw.grad(cubes, 1), X, ValueError, "argnums names argument 1"),
        (lambda x: cw.vjp(np.sin, x)[1](x[0]), X, ValueError, r"shape \(4,\)"),
        (lambda x: cw.vjp(np.modf, x)[1](x), X, ValueError, "tuple of 2"),
    ],
)
def test_misuse_is_named(function, argument, kind, message):
    with pytest.raises(kind, match=rf"test_grad.py:\d+: .*{message}") as raised:
        traced(function, argument)
    assert isinstance(raised.value, cw.Error)


@pytest.mark.parametrize("arguments", [(3,), (cubes, "x"), (cubes, ())])
def test_a_bad_function_or_argnums_is_refused_at_once(arguments):
    with pytest.raises(cw.Error):
        cw.grad(*arguments)


@pytest.mark.oclgrind
def test_a_bool_mask_does_not_widen_the_gradient(device):
    both = cw.jit(cw.value_and_grad(masked_loss))
    value, gradient = both(X32, DONE)
    assert value.dtype == np.float32 and value == pytest.approx(X[~DONE].sum(), rel=1e-6)
    np.testing.assert_array_equal(gradient, (~DONE).astype(np.float32), strict=True)
    assert "double" not in both.lower(X32, DONE).source
    assert "double" not in both.lower(X32, DONE, target="nvidia").source


def test_grad_and_jit_compose_in_either_order(device):
    of_jitted = cw.grad(cw.jit(cubes))
    for function in (of_jitted, cw.jit(cw.grad(cubes)), pickle.loads(pickle.dumps(cw.grad(cubes)))):
        np.testing.assert_allclose(function(X32), 3 * X32**2, rtol=1e-6, strict=True)
    assert isinstance(of_jitted(cw.asarray(X32)), cw.Array)


def test_vjp_outside_jit(device):
    x = X32.copy()
    result, pullback = cw.vjp(lambda x, done: {"y": x * x * done, "count": done.sum()}, x, DONE)
    x[...] = 0
    by_x, by_done = pullback({"count": None, "y": np.ones(X.shape)})
    np.testing.assert_array_equal(result["y"], X32 * X32 * DONE, strict=True)
    np.testing.assert_array_equal(by_x, 2 * X32 * DONE, strict=True)
    assert by_done is None


def test_an_object_is_no_variable(device):
    class Model:
        def __init__(self):
            self.weights = np.ones(3)

    with pytest.raises(cw.Error, match="is a Model, whose attributes are constants"):
        cw.grad(lambda model: model.weights.sum())(Model())
