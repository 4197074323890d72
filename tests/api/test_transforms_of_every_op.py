"""Each transform, and each pair of them, on programs that between them use every op."""

import numpy as np
import pytest
from marks import only
from transform_cases import CASES, CONTROL, LINEAR_ALGEBRA, STRAIGHT, batch_of_arguments
from transformed import (
    assert_batches,
    assert_pushes,
    assert_trees_close,
    difference,
    directions,
    leaves,
    on_device,
    on_reference,
    stacked_calls,
)

import castwise as cw

BATCH = batch_of_arguments(5)
ONE = tuple(each[1] for each in BATCH)
QUICK = [*STRAIGHT, "solve", *CONTROL]
FEW = ["gathers", "counted_by_data", "undefined_where_untaken"]


def loss_of(name):
    def loss(x, a, k):
        total = 0.0
        for part in leaves(CASES[name](x, a, k)):
            total = total + np.sum(np.sin(np.real(part) * 0.1 + np.imag(part) * 0.2))
        return total

    return loss


def arguments_for(in_axes):
    return [one if axis is None else many for one, many, axis in zip(ONE, BATCH, in_axes)]


@pytest.mark.parametrize("name", only(QUICK, CASES))
def test_vmap_stacks_the_plain_calls(name):
    assert_batches(CASES[name], BATCH)


@pytest.mark.parametrize("in_axes", [(0, None, None), (None, 0, None), (None, None, 0)])
@pytest.mark.parametrize("name", only([*FEW, "products", "assignment"], CASES))
def test_vmap_with_shared_arguments(name, in_axes):
    assert_batches(CASES[name], arguments_for(in_axes), in_axes)


@pytest.mark.parametrize("name", only(FEW, CASES))
def test_vmap_of_vmap(name):
    inner, outer = (0, None, 0), (None, 0, 1)
    k = np.stack([BATCH[2], BATCH[2][::-1]], axis=1)
    args = BATCH[0], BATCH[1][:2], k
    found = on_reference(cw.vmap(cw.vmap(CASES[name], inner), outer), *args)
    rows = lambda *given: stacked_calls(CASES[name], given, inner)  # noqa: E731
    assert_trees_close(found, stacked_calls(rows, args, outer))


@pytest.mark.parametrize("name", only(QUICK, CASES))
def test_jvp_is_the_difference(name):
    assert_pushes(CASES[name], ONE)


@pytest.mark.parametrize("name", only(FEW, CASES))
def test_jvp_of_vmap(name):
    tangents = directions(BATCH)
    found = on_reference(lambda p, t: cw.jvp(cw.vmap(CASES[name]), p, t)[1], BATCH, tangents)
    plain = lambda *args: stacked_calls(CASES[name], args, (0, 0, 0))  # noqa: E731
    assert_trees_close(found, difference(plain, BATCH, tangents), 1e-5)


@pytest.mark.parametrize("name", only(FEW, CASES))
def test_vmap_of_grad_and_grad_of_vmap(name):
    """The matrix is shared, so an idle item's NaN would reach its gradient."""
    loss, in_axes = loss_of(name), (0, None, 0)
    args = arguments_for(in_axes)
    by_x, by_a = on_reference(cw.vmap(cw.grad(loss, (0, 1)), in_axes), *args)
    t, u, _ = tangents = directions(args)
    wanted = difference(lambda *given: stacked_calls(loss, given, in_axes), args, tangents)
    assert_trees_close(np.sum(by_x * t, 1) + np.sum(by_a * u, (1, 2)), wanted, 1e-6)
    total = cw.grad(lambda *given: cw.vmap(loss, in_axes)(*given).sum(), (0, 1))
    assert_trees_close(on_reference(total, *args), (by_x, by_a.sum(0)))


@pytest.mark.parametrize("name", only(FEW, CASES))
def test_second_derivatives_agree_in_every_order(name):
    loss, (t, u, _) = loss_of(name), directions(ONE)
    slope = cw.grad(loss, (0, 1))
    wanted = difference(lambda *args: on_reference(slope, *args), ONE, (t, u, None), 1e-5)

    def forward_over_reverse(x, a, k, t, u):
        return cw.jvp(lambda x, a: slope(x, a, k), (x, a), (t, u))[1]

    def along(x, a, k, t, u):
        return cw.jvp(lambda x, a: loss(x, a, k), (x, a), (t, u))[1]

    def twice_forward(x, a, k, t, u):
        return cw.jvp(lambda x, a: along(x, a, k, t, u), (x, a), (t, u))[1]

    found = on_reference(forward_over_reverse, *ONE, t, u)
    assert_trees_close(found, wanted, 1e-5)
    assert_trees_close(on_reference(cw.grad(along, (0, 1)), *ONE, t, u), found, 1e-8)
    curvature = np.sum(found[0] * t) + np.sum(found[1] * u)
    assert_trees_close(on_reference(twice_forward, *ONE, t, u), curvature, 1e-8)
    rows = on_reference(cw.hessian(loss, (0, 1)), *ONE)
    products = tuple(by_x @ t + np.tensordot(by_a, u) for by_x, by_a in rows)
    assert_trees_close(products, found, 1e-8)


@pytest.mark.parametrize("name", only(["with_break", "ragged slice"], CASES))
def test_vmap_on_the_device(name, device):
    assert_batches(CASES[name], BATCH, call=on_device(device), tolerance=1e-8)


@pytest.mark.parametrize("name", only(["counted_by_data"], [*CONTROL, *LINEAR_ALGEBRA, "sorts"]))
def test_derivatives_of_a_batch_on_the_device(name, device):
    loss, tangents = loss_of(name), directions(BATCH)

    def program(args, tangents):
        total = cw.grad(lambda *given: cw.vmap(loss)(*given).sum())
        return cw.jvp(cw.vmap(loss), args, tangents), cw.vmap(cw.grad(loss))(*args), total(*args)

    found = on_device(device)(program, BATCH, tangents)
    assert_trees_close(found, on_reference(program, BATCH, tangents), 1e-8)
