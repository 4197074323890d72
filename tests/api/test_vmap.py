"""`cw.vmap`: its axes, its errors, its effects, and what it costs."""

import collections
import dataclasses
import pickle

import numpy as np
import pytest
from tracing import digest, run, traced, without_source
from transformed import assert_batches, assert_trees_close, on_reference, stacked_calls

import castwise as cw
from castwise.errors import TraceError

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 3)), RNG.normal(size=(3, 5))
CUBE = RNG.normal(size=(2, 3, 4))
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Layer:
    weights: object
    bias: object


@pytest.mark.parametrize("in_axis", [0, 1, -1])
@pytest.mark.parametrize("out_axis", [0, 1, -1, -3])
def test_axes(in_axis, out_axis):
    found = run(cw.vmap(np.cumsum if out_axis == 0 else np.transpose, in_axis, out_axis), CUBE)
    fn = np.cumsum if out_axis == 0 else np.transpose
    assert_trees_close(found, np.stack([fn(x) for x in np.moveaxis(CUBE, in_axis, 0)], out_axis))


def test_axes_may_be_the_top_of_a_tree():
    def fn(model, pair, mode, *, shift):
        y = pair.left @ model["w"] + model["rest"][0] + model["rest"][1] * pair.right + shift
        return {"y": y if mode == "plain" else -y, "more": (model["w"] * 2, None, [y[0], 3])}

    in_axes = [{"rest": 0, "w": None}, Pair(1, None), None]
    out_axes = {"more": (None, 0, 0), "y": 1}
    model = {"w": W, "rest": (X[:, 0], X[:, 1])}
    batched = cw.vmap(fn, in_axes, out_axes)
    found = run(
        lambda *args: batched(*args[:3], shift=args[3]), model, Pair(X.T, 2.0), "plain", X[:, 2]
    )
    y = X @ W + (X[:, 0] + X[:, 1] * 2 + X[:, 2])[:, None]
    assert_trees_close(found, {"y": y.T, "more": (W * 2, None, [y[:, 0], np.full(4, 3)])})


def test_dataclasses_are_containers():
    def fn(layer):
        return Layer(layer.bias @ layer.weights, layer.weights.sum())

    found = run(cw.vmap(fn, (Layer(None, 0),), Layer(0, None)), Layer(W, X))
    assert_trees_close((found.weights, found.bias), (X @ W, W.sum()))
    assert_trees_close(run(cw.vmap(lambda layer: layer.bias), Layer(X, X)), X)


@pytest.mark.parametrize("count", [0, 1])
def test_smallest_batches(count):
    def fn(x):
        while x[0] < 3:
            x = x + 1
        return x @ W

    assert_trees_close(run(cw.vmap(fn), X[:count]), stacked_calls(fn, [X], [0])[:count])


def test_a_batch_whose_size_comes_from_data():
    found = run(lambda x: cw.vmap(np.sort)(x[x[:, 0] > 0]), X)
    assert_trees_close(found, np.sort(X[X[:, 0] > 0]))


def test_inside_a_loop_and_a_branch():
    def program(x, mapped):
        for t in range(20):
            if x.sum() > 0:  # noqa: SIM108
                x = mapped(lambda row: np.sin(row) * row[t % 3] - 0.1)(x)  # noqa: B023
            else:
                x = x + 0.3
        return x

    plain = program(X, lambda fn: lambda x: stacked_calls(fn, [x], [0]))
    assert_trees_close(run(lambda x: program(x, cw.vmap), X), plain)


def test_a_method_and_a_function_without_source():
    class Model:
        scale = 3

        def one(self, x):
            return x * self.scale

        many = cw.vmap(one, (None, 0))

    assert_trees_close(run(lambda x: Model().many(x), X), X * 3)
    assert_trees_close(run(cw.vmap(without_source(lambda x: np.sin(x) @ W)), X), np.sin(X) @ W)
    log = []
    with pytest.raises(TraceError, match="changes what it shares"):
        run(cw.vmap(without_source(lambda x: log.append(1))), X)


def test_values_that_are_carried_in_float64_stay_so():
    stamps = np.arange(1_700_000_000, 1_700_000_004)
    found = run(lambda t, _: cw.vmap(lambda each: each / 4)(t) - 425_000_000, stamps, np.float32(1))
    assert_trees_close(found, np.float32([0, 0.25, 0.5, 0.75]), 0)


@pytest.mark.parametrize(
    ("in_axes", "args", "error", "words"),
    [
        (0, (X, W), ValueError, r"axis 0 of args\[0\], of shape \(4, 3\), and axis 0 of args\[1\]"),
        (0, (X, 2.0), ValueError, r"in_axes is 0 for args\[1\], of 0 axes"),
        (2, (X, X), ValueError, "in_axes is 2"),
        (0, (X, "mode"), TypeError, r"args\[1\] is a str"),
        (None, (X, X), ValueError, "needs an array to map over"),
        ((0,), (X, X), ValueError, "in_axes has a tuple of 1 for args, which is a tuple of 2"),
        ((0, (0, 0)), (X, X), ValueError, r"for args\[1\], which is a single value"),
        ((0, {"a": 0}), (X, {"b": X}), ValueError, r"the keys \['a'\]"),
        ("0", (X, X), TypeError, "in_axes must be an int"),
    ],
)
def test_bad_in_axes(in_axes, args, error, words):
    with pytest.raises(error, match=words) as raised:
        run(cw.vmap(lambda x, y: x, in_axes), *args)
    assert isinstance(raised.value, cw.Error)


@pytest.mark.parametrize(
    ("out_axes", "words"),
    [(None, "differs by item"), (2, "out_axes is 2"), ((0, 0), "which is a single value")],
)
def test_bad_out_axes(out_axes, words):
    with pytest.raises(ValueError, match=words):
        run(cw.vmap(np.sin, 0, out_axes), X)


def test_a_result_that_follows_only_the_items_test_differs_by_item():
    def fn(x, w):
        while x[0] < 3:
            x, w = x + 1, w * 2
        return w

    with pytest.raises(ValueError, match="differs by item"):
        run(cw.vmap(fn, (0, None), None), X, W)


def test_shapes_from_data():
    with pytest.raises(ValueError, match="cannot be stacked"):
        run(cw.vmap(lambda x: x[x > 0]), X)
    assert_batches(lambda x, y: x[y > 0] * 2, [X, W[:, 0]], (0, None))
    keys = RNG.integers(0, 5, (3, 9))
    assert_batches(lambda k: np.bincount(k, minlength=5), [keys])


def test_an_error_of_any_item_is_raised():
    def fn(x, k):
        if k < 0:
            raise KeyError("negative")
        return x[k]

    assert_batches(fn, [X, np.array([0, 2, 1, 1])])
    with pytest.raises(IndexError):
        run(cw.vmap(fn), X, np.array([0, 3, 1, 1]))
    with pytest.raises(KeyError):
        run(cw.vmap(fn), X, np.array([0, 0, -1, 1]))


def test_a_side_that_no_item_takes_does_not_raise():
    def fn(x, k):
        if x[0] > 100:
            return np.linalg.cholesky(-np.eye(5) * k)[0, k]
        return x[0]

    assert_batches(fn, [X, np.array(7)], (0, None))


def test_writes_to_a_mapped_argument_reach_the_caller():
    def fn(x, y):
        x[0] += y[1]
        scratch = np.linspace(0, 1, 3)
        scratch[1] = x[2]
        return scratch

    assert_batches(fn, [X.T, X], (1, 0))


STATE = {"calls": 0, "log": [], "total": np.zeros(3)}


def counts(x, shared):
    STATE["calls"] += 1


def logs(x, shared):
    STATE["log"].append(x)


def adds_up(x, shared):
    STATE["total"][:] += x


def writes_shared(x, shared):
    shared[0] = x[0]


@pytest.mark.parametrize("fn", [counts, logs, adds_up, writes_shared])
def test_writes_to_what_all_items_share_are_refused(fn):
    with pytest.raises(TraceError, match="which all items share"):
        run(cw.vmap(fn, (0, None)), X, X[0].copy())
    assert (STATE["calls"], STATE["log"], STATE["total"].tolist()) == (0, [], [0, 0, 0])


def test_a_write_that_later_items_would_read_is_refused():
    def program(x):
        def fn(row):
            row += x[0]

        cw.vmap(fn)(x)

    with pytest.raises(TraceError, match="under another name"):
        run(program, X.copy())


def test_draws_are_those_of_the_plain_calls_or_refused():
    def noisy(x, rng):
        return x + rng.normal(size=3)

    found = on_reference(cw.vmap(noisy, (0, None)), X, np.random.RandomState(1))
    assert_trees_close(found, stacked_calls(noisy, [X, np.random.RandomState(1)], (0, None)))
    with pytest.raises(TraceError, match="random"):
        run(cw.vmap(noisy, (0, None)), X, np.random.default_rng(1))
    with pytest.raises(TraceError, match=r"random|changes what it shares"):
        run(cw.vmap(without_source(lambda x: x + np.random.normal())), X)


def network(w, x):
    for _ in range(20):
        x = np.tanh(w @ x)
    return np.sum(x)


def test_products_stay_products_and_the_batch_is_no_loop():
    lowered = traced(cw.vmap(network, (None, 0)), W @ W.T, X)
    ir = cw.jit(cw.vmap(network, (None, 0))).lower(W @ W.T, X, target="nvidia").ir("array")
    assert (ir.count("array.contract"), ir.count("array.loop")) == (1, 1)
    assert lowered.program.listing.digest() == digest(
        cw.vmap(network, (None, 0)), W @ W.T, W.T.copy()
    )


def test_a_new_batch_size_builds_nothing(device):
    per_sample = cw.jit(cw.vmap(cw.grad(network), (None, 0)), device=device)
    w, x = np.float32(W @ W.T / 4), np.float32(RNG.normal(size=(50, 3)))
    first, builds = per_sample(w, x[:44]), per_sample.cache_info().builds
    on_device = per_sample(cw.asarray(w, device), x)
    assert per_sample.cache_info().builds == builds
    assert isinstance(on_device, cw.Array)
    np.testing.assert_allclose(np.asarray(on_device)[:44], first, 1e-5, 1e-7)


def test_it_pickles_and_runs_with_jit_disabled(device):
    batched = pickle.loads(pickle.dumps(cw.vmap(cw.jit(np.square, device=device), 1, 0)))
    with cw.disable_jit():
        assert_trees_close(batched(np.float32(X)), np.square(np.float32(X)).T)
