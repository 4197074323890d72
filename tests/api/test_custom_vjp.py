"""`cw.custom_vjp`, alone and under the other transforms."""

import functools
import pickle

import numpy as np
import pytest
from tracing import run
from transformed import assert_trees_close

import castwise as cw
from castwise.errors import TraceError

RNG = np.random.default_rng(0)
X, A = RNG.normal(size=3), RNG.normal(size=(4, 3))


@cw.custom_vjp
def softplus(x):
    return np.log(1 + np.exp(x))


softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g / (1 + np.exp(-x)),))


@functools.partial(cw.custom_vjp, nondiff_argnums=(0,))
def clipped(limit, x):
    return x


clipped.defvjp(lambda limit, x: (x, None), lambda limit, _, g: (np.clip(g, -limit, limit),))


@cw.custom_vjp
def doubled(x, w):
    """Its rule gives twice the true gradient, so that a test can tell which was used."""
    return np.sin(x * w)


def doubled_backward(residuals, g):
    x, w = residuals
    g *= 2 * np.cos(x * w)
    return g * w, g * x


doubled.defvjp(lambda x, w: (np.sin(x * w), (x, w)), doubled_backward)


def test_it_is_the_plain_function_elsewhere():
    assert_trees_close(softplus(X), np.log(1 + np.exp(X)))
    assert_trees_close(run(softplus, X), softplus(X))
    assert softplus.__name__ == "softplus"


def test_the_rule_is_used(device):
    slope = cw.jit(cw.grad(lambda x: softplus(x).sum()), device=device)
    assert slope(np.float32([0, 200])).tolist() == [0.5, 1]


def test_nondiff_argnums_and_keywords():
    slope = run(cw.grad(lambda x, limit: np.sum(clipped(x=x, limit=limit) ** 2)), X, 0.25)
    assert_trees_close(slope, np.clip(2 * X, -0.25, 0.25))


def test_nested_arguments_and_results():
    @cw.custom_vjp
    def fn(model, k, scale=2.0):
        return {"y": model["a"] * model["b"] * scale, "k": k + 1}

    def backward(model, g):
        assert g["k"] is None
        return {"a": g["y"] * 7, "b": None}, None, None

    fn.defvjp(lambda model, k, scale: (fn(model, k, scale), model), backward)
    slope = run(cw.grad(lambda model: fn(model, 1)["y"].sum()), {"a": X, "b": X})
    assert_trees_close(slope, {"a": np.full(3, 7.0), "b": np.zeros(3)})


def test_under_vmap_in_either_order():
    by_x, by_w = 2 * np.cos(A * X) * X, 2 * np.cos(A * X) * A
    each = cw.vmap(cw.grad(lambda x, w: doubled(x, w).sum(), (0, 1)), (0, None))
    whole = cw.grad(lambda a, w: cw.vmap(doubled, (0, None))(a, w).sum(), (0, 1))
    assert_trees_close(run(each, A, X), (by_x, by_w))
    assert_trees_close(run(whole, A, X), (by_x, by_w.sum(0)))
    limits = np.array([0.1, 0.2, 0.3, 0.4])
    slope = run(cw.grad(lambda x, limits: cw.vmap(clipped, (0, None))(limits, x).sum()), X, limits)
    assert_trees_close(slope, np.ones(3))


def walk(step, x, w, count):
    for t in range(count):
        if t % 2 or x[0] > 0:
            x = step(x, w) + 0.1
    return x.sum()


def by_hand(x, w):
    y = np.sin(x * w)
    return 2 * y - cw.stop_gradient(y)


def test_inside_loops_and_branches_that_differ_by_item():
    counts = np.array([20, 3, 0, 7])

    def slopes(step):
        loss = functools.partial(walk, step)
        whole = cw.grad(lambda *args: cw.vmap(loss, (0, None, 0))(*args).sum(), (0, 1))
        each = cw.vmap(cw.grad(loss, (0, 1)), (0, None, 0))
        return run(whole, A, X, counts), run(each, A, X, counts)

    assert_trees_close(slopes(doubled), slopes(by_hand))


def test_second_derivatives_go_through_the_rules():
    def loss(x):
        return np.sum(softplus(x) ** 2)

    sigmoid = 1 / (1 + np.exp(-X))
    wanted = 2 * sigmoid**2 + 2 * softplus(X) * sigmoid * (1 - sigmoid)
    assert_trees_close(run(cw.hessian(loss), X), np.diag(wanted))
    assert_trees_close(run(cw.grad(lambda x: cw.grad(loss)(x).sum()), X), wanted)
    assert_trees_close(run(lambda x: cw.jvp(cw.grad(loss), (x,), (1,))[1], X), wanted)


def test_an_outer_derivative_sees_the_forward_rules_own_ops():
    """The inner gradient is `clip(2 x)`, whose slope is 2 and is not clipped again."""
    inner = cw.grad(lambda x: clipped(1.5, x) ** 2)
    assert run(cw.grad(inner), np.array(0.25)) == 2


def test_an_inner_gradient_keeps_the_rule_when_it_is_only_aux():
    both = cw.value_and_grad(lambda x: doubled(x, 1.0).sum())
    slope = run(lambda x: cw.jvp(both, (x,), (x,), has_aux=True)[2], X)
    assert_trees_close(slope, 2 * np.cos(X))


def test_a_rule_with_a_loop_and_a_pullback():
    """The fixed point of `x = cos(a x)`, differentiated by its own equation."""

    def step(a, x):
        return np.cos(a * x)

    def iterate(fn, x):
        while np.max(abs(fn(x) - x)) > 1e-13:
            x = fn(x)
        return x

    def backward(residuals, g):
        _, pullback = cw.vjp(step, *residuals)
        return (pullback(iterate(lambda u: g + pullback(u)[1], g))[0],)

    def forward(a):
        x = solve(a)
        return x, (a, x)

    solve = cw.custom_vjp(lambda a: iterate(lambda x: step(a, x), a * 0))
    solve.defvjp(forward, backward)
    a = np.array([0.3, 0.5, 0.9])
    x = solve(a)
    wanted = -np.sin(a * x) * x / (1 + a * np.sin(a * x))
    assert_trees_close(run(cw.grad(lambda a: solve(a).sum()), a), wanted)
    assert_trees_close(run(cw.grad(lambda a: cw.vmap(solve)(a).sum()), a), wanted)
    assert_trees_close(run(cw.jacobian(solve), a), np.diag(wanted))


def test_forward_mode_needs_a_linear_rule():
    slope = run(lambda x, w: cw.jvp(doubled, (x, w), (x, None))[1], X, A[0])
    assert_trees_close(slope, 2 * np.cos(X * A[0]) * A[0] * X)
    with pytest.raises(TypeError, match="not linear in its cotangent"):
        run(lambda x: cw.jvp(lambda x: clipped(1.0, x), (x,), (x,)), X)


def test_a_complex_rule_has_the_convention_of_vjp():
    square = cw.custom_vjp(np.square)
    square.defvjp(lambda z: (z * z, z), lambda z, g: (g * np.conj(2 * z),))
    z = X + 1j * A[0]
    found, wanted = (
        run(cw.grad(lambda z, f=f: (f(z) * z).imag.sum()), z) for f in (square, np.square)
    )
    assert_trees_close(found, wanted)
    assert_trees_close(run(lambda z: cw.jvp(square, (z,), (1j,))[1], z), 2j * z)


def test_a_carried_value_keeps_its_digits():
    def loss(x, stamps):
        return np.sum((clipped(1.0, stamps / 4) - 425_000_000) * x)

    stamps = np.arange(1_700_000_000, 1_700_000_002)
    assert run(cw.grad(loss), np.float32([1, 1]), stamps).tolist() == [0, 0.25]
    assert run(cw.grad(lambda y, _: clipped(0.5, y * 3) ** 2), 0.1, np.float32(1)) == 1.5


def test_a_variable_that_the_rule_does_not_cover_is_refused():
    def loss(x, w):
        scaled = cw.custom_vjp(lambda x: x * w)
        scaled.defvjp(lambda x: (x * w, None), lambda _, g: (g * w,))
        return scaled(x).sum()

    assert_trees_close(run(cw.grad(loss), X, A[0]), A[0])
    with pytest.raises(TraceError, match="gives no gradient for it"):
        run(cw.grad(loss, 1), X, A[0])


@pytest.mark.parametrize(
    ("rules", "error", "words"),
    [
        ((), AttributeError, "defvjp"),
        ((np.sin, lambda _, g: (g,)), TypeError, "fwd must return a pair"),
        ((lambda x: (x, x), lambda _, g: g), TypeError, "must return a tuple of 1"),
        ((lambda x: (x, x), lambda _, g: (g[:2],)), ValueError, r"a gradient has the shape \(2,\)"),
    ],
)
def test_bad_rules(rules, error, words):
    fn = cw.custom_vjp(np.sin)
    if rules:
        fn.defvjp(*rules)
    with pytest.raises(error, match=words):
        run(cw.grad(lambda x: fn(x).sum()), X)


def test_a_new_rule_is_noticed(device):
    fn = cw.custom_vjp(np.sin)
    slope = cw.jit(cw.grad(lambda x: fn(x)), device=device)
    for factor in (2, 3):
        fn.defvjp(lambda x: (x, None), lambda _, g, factor=factor: (g * factor,))
        assert slope(np.float32(1)) == factor


def sine_forward(x):
    return np.sin(x), None


def sine_backward(_, g):
    return (3 * g,)


def test_it_pickles():
    assert pickle.loads(pickle.dumps(softplus)) is softplus
    fn = cw.custom_vjp(np.sin)
    fn.defvjp(sine_forward, sine_backward)
    assert run(pickle.loads(pickle.dumps(cw.grad(fn))), np.array(1.0)) == 3
