"""`jvp`, `jacobian`, `hessian`, `has_aux` and `stop_gradient`."""

import dataclasses
import pickle

import numpy as np
import pytest
from tracing import run
from transformed import assert_pushes, assert_trees_close, on_reference

import castwise as cw

RNG = np.random.default_rng(0)
X, A = RNG.normal(size=3), RNG.normal(size=(5, 3))
Z = X + 1j * RNG.normal(size=3)


@dataclasses.dataclass
class Point:
    x: object
    count: object


def test_jvp_keeps_the_nesting_and_gives_none_for_integers():
    def fn(model, point):
        return {"y": model["a"] @ point.x * point.count, "best": np.argmax(point.x)}, Point(1.0, 2)

    def program(a, x, count):
        return cw.jvp(fn, [{"a": a}, Point(x, count)], [{"a": None}, Point(x, None)])[1]

    found, constant = run(program, A, X, 2)
    assert_trees_close(found["y"], A @ X * 2)
    assert (found["best"], constant) == (None, Point(0, None))


def test_jvp_outside_jit(device):
    fn, x = cw.jit(lambda x, scale: (np.sin(x) * scale, x > 0), device=device), np.float32(X)
    for _ in range(2):
        y, slope, aux = cw.jvp(fn, (x, 2.0), (np.ones(3), 1.0), has_aux=True)
    assert_trees_close((y, slope, aux), (np.sin(x) * 2, np.cos(x) * 2 + np.sin(x), x > 0), 1e-6)


@pytest.mark.parametrize(
    ("primals", "tangents", "error", "words"),
    [
        (X, X, TypeError, "primals must be a tuple or a list"),
        ((X,), (X, X), ValueError, "its tangent must be one with the same items"),
        ((X,), (A,), ValueError, r"a tangent has the shape \(5, 3\), but its argument has \(3,\)"),
        ((X,), (Z,), TypeError, "a tangent is complex"),
    ],
)
@pytest.mark.parametrize("call", [run, lambda fn, *args: fn(*args)])
def test_bad_tangents(primals, tangents, error, words, call):
    with pytest.raises(error, match=words):
        call(lambda p, t: cw.jvp(np.sin, p, t), primals, tangents)


@pytest.mark.parametrize(
    "fn", [np.exp, np.conj, np.abs, np.sign, np.angle, np.real, np.imag, np.fft.fft, np.cumprod]
)
def test_jvp_of_complex_numbers(fn):
    assert_pushes(fn, [Z])


def test_a_tangent_of_zero_stays_zero_at_an_infinite_slope():
    x = np.array([0.0, 4.0])
    assert run(cw.jacobian(np.sqrt), x).tolist() == [[np.inf, 0], [0, 0.25]]
    assert run(cw.hessian(lambda x: np.sum(np.sqrt(x[x > 0]))), x).tolist() == [
        [0, 0],
        [0, -1 / 32],
    ]


def test_float16_tangents_are_rounded_once():
    def program(x):
        return cw.jvp(lambda x: x * 1000 * 1000 / 2000, (x,), (np.ones_like(x),))[1]

    assert_trees_close(run(program, np.float16([0.01])), np.float16([500]), 0)


def test_forward_mode_stores_no_step():
    def walk(x, steps):
        for _ in range(steps):
            x = np.sin(x)
        return x

    ir = (
        cw.jit(lambda x, n: cw.jvp(walk, (x, n), (x, None)))
        .lower(X, 1000, target="nvidia")
        .ir("array")
    )
    assert (ir.count("array.loop"), ir.count("array.update")) == (1, 0)


def test_a_derivative_inside_a_loop_does_not_see_earlier_steps():
    def program(state, slope):
        for _ in range(20):
            held = state
            y, dy = slope(lambda v: np.sin(v * held), state)  # noqa: B023
            state = y + dy
        return state

    def by_hand(fn, v):
        return fn(v), np.cos(v * v) * v

    found = run(lambda x: program(x, lambda fn, v: cw.jvp(fn, (v,), (1,))), X)
    assert_trees_close(found, program(X, by_hand), 1e-7)


def test_nested_derivatives_do_not_confuse_their_variables():
    def slope(fn, x):
        return cw.jvp(fn, (x,), (1,))[1]

    assert run(lambda x: slope(lambda x: x * slope(lambda y: x + y, x), x), np.array(3.0)) == 1
    third = run(lambda x: slope(lambda x: cw.grad(lambda x: slope(np.sin, x))(x), x), X[0, ...])
    assert_trees_close(third, -np.cos(X[0]))


@pytest.mark.parametrize("rows", [2, 5])
def test_jacobian_in_either_mode(rows):
    a = A[:rows]
    wanted = np.cos(a @ X)[:, None] * a
    assert_trees_close(run(cw.jacobian(lambda x: np.sin(a @ x)), X), wanted)


def test_jacobian_is_nested_as_the_result_and_then_as_the_arguments():
    def fn(a, model):
        return {"y": a @ model["x"] * model["k"], "total": np.sum(a) * model["k"]}

    found = run(cw.jacobian(fn, (0, 1)), A, {"x": X, "k": 2})
    assert (found["y"][1].pop("k"), found["total"][1].pop("k")) == (None, None)
    by_a = 2 * np.eye(5)[:, :, None] * X
    total = np.full((5, 3), 2.0), {"x": np.zeros(3)}
    assert_trees_close(found, {"y": (by_a, {"x": 2 * A}), "total": total})


def test_a_tall_jacobian_takes_no_pass_for_each_result():
    def curve(p, t):
        return p[0] * np.exp(-p[1] * t)

    ir = cw.jit(cw.jacobian(curve)).lower(X[:2], np.ones(1000), target="nvidia").ir("array")
    assert "s1, s1" not in ir


def test_hessian():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    from scipy.optimize import rosen_hess

    assert_trees_close(run(cw.hessian(rosenbrock), X), rosen_hess(X))
    assert_trees_close(run(cw.vmap(cw.hessian(rosenbrock)), A), np.stack([*map(rosen_hess, A)]))
    assert_trees_close(run(cw.hessian(np.sin), np.float32(1)), -np.sin(np.float32(1)), 1e-6)
    cubes = run(cw.hessian(lambda x: x**3), X)
    assert_trees_close(cubes, np.einsum("i,ij,ik->ijk", 6 * X, np.eye(3), np.eye(3)))


def test_the_function_of_a_hessian_runs_once_with_its_effects():
    def loss(x, rng, log):
        log.append("called")
        return np.sum(rng.random(3) * x**2)

    found = on_reference(cw.hessian(loss), X, np.random.default_rng(1), log := [])
    assert_trees_close(found, np.diag(2 * np.random.default_rng(1).random(3)))
    assert log == ["called"]


def test_jacobians_of_complex_numbers():
    assert_trees_close(run(cw.jacobian(np.abs), Z), np.diag(Z / abs(Z)))
    for transform, fn in [(cw.jacobian, np.exp), (cw.hessian, np.linalg.norm)]:
        with pytest.raises(TypeError, match="needs real results"):
            run(transform(fn), Z)
    with pytest.raises(TypeError, match="returns no float"):
        run(cw.jacobian(np.argmax), X)


def with_aux(x):
    return np.sum(x**2), {"twice": 2 * x, "label": "same"}


def test_has_aux():
    def program(x):
        value, pullback, of_vjp = cw.vjp(with_aux, x, has_aux=True)
        (_, of_both), slope = cw.value_and_grad(with_aux, has_aux=True)(x)
        pairs = [each(with_aux, has_aux=True)(x) for each in (cw.grad, cw.jacobian, cw.hessian)]
        return value, [(pullback(1.0)[0], of_vjp), (slope, of_both), *pairs]

    value, pairs = run(program, X)
    assert_trees_close(
        [value, *(slope for slope, _ in pairs)], [X @ X, *[2 * X] * 4, 2 * np.eye(3)]
    )
    assert_trees_close([aux for _, aux in pairs], [with_aux(X)[1]] * 5)


def test_aux_has_a_derivative_of_its_own():
    outer = cw.grad(lambda x: cw.grad(with_aux, has_aux=True)(x)[1]["twice"].sum())
    assert run(outer, X).tolist() == [2, 2, 2]


def test_has_aux_outside_jit(device):
    x = np.float32(X)
    _, pullback, aux = cw.vjp(cw.jit(with_aux, device=device), x, has_aux=True)
    assert_trees_close((pullback(1.0), aux), ((2 * x,), with_aux(x)[1]))


@pytest.mark.parametrize("transform", [cw.grad, cw.value_and_grad, cw.jacobian])
def test_has_aux_needs_a_pair(transform):
    with pytest.raises(TypeError, match="must return a pair"):
        run(transform(np.sum, has_aux=True), X)


def test_stop_gradient():
    def loss(x):
        held = cw.stop_gradient({"x": x, "first": x[0].item(), "count": 2})
        return np.sum(x**2 * held["x"]) * held["count"] + held["first"]

    assert loss(X) == np.sum(X**2 * X) * 2 + X[0]
    assert_trees_close(run(cw.vmap(cw.grad(loss)), A), 4 * A**2)
    assert_trees_close(run(cw.hessian(loss), X), np.diag(4 * X))
    assert_trees_close(run(lambda x: cw.jvp(loss, (x,), (1,))[1], X), np.sum(4 * X**2))


def test_stop_gradient_keeps_the_digits_of_a_carried_value():
    stamps = np.arange(1_700_000_000, 1_700_000_002)
    assert run(
        lambda t, _: cw.stop_gradient(t / 4) - 425_000_000, stamps, np.float32(1)
    ).tolist() == [0, 0.25]


def test_derived_functions_pickle():
    for derived in (cw.grad(with_aux, has_aux=True), cw.hessian(with_aux, has_aux=True)):
        assert_trees_close(run(pickle.loads(pickle.dumps(derived)), X), run(derived, X))
