"""`cw.disable_jit` and CASTWISE_DISABLE_JIT."""

import collections
import threading

import numpy as np
import pytest

import castwise as cw

X = np.arange(4, dtype=np.float32)


def test_functions_methods_and_nested_ones_print_real_values(capsys):
    @cw.jit
    def inner(x):
        print(x)
        return np.trim_zeros(x)

    class Model:
        @cw.jit
        def step(self, x, *, by):
            return inner(x * by)

    with cw.disable_jit():
        result = Model().step(X, by=2)
    assert capsys.readouterr().out == "[0. 2. 4. 6.]\n"
    assert result.tolist() == [2, 4, 6]
    assert inner.cache_info().traces == Model.step.cache_info().traces == 0


def traces_made(function):
    before = function.cache_info().traces
    function(object())
    return function.cache_info().traces - before


def test_it_nests_ends_at_an_error_and_leaves_other_threads_alone():
    function, seen = cw.jit(lambda anything: None), []
    with pytest.raises(KeyError), cw.disable_jit():
        with cw.disable_jit():
            seen.append(traces_made(function))
        seen.append(traces_made(function))
        thread = threading.Thread(target=lambda: seen.append(traces_made(function)))
        thread.start()
        thread.join()
        raise KeyError
    assert [*seen, traces_made(function)] == [0, 0, 1, 1]


@pytest.mark.parametrize(("setting", "traces"), [("1", 0), ("0", 1)])
def test_the_environment_disables_it(monkeypatch, setting, traces):
    monkeypatch.setenv("CASTWISE_DISABLE_JIT", setting)
    assert traces_made(cw.jit(lambda anything: None)) == traces


def test_a_cached_call_is_disabled_too(device):
    seen = []
    function = cw.jit(lambda x: (seen.append(x), x + 1)[1])
    function(X)
    with cw.disable_jit():
        function(X)
    assert seen[-1] is X and function.cache_info().traces == 1


def test_device_arrays_come_as_numpy_arrays_and_get_the_writes(device):
    Pair = collections.namedtuple("Pair", "whole tail")

    @cw.jit
    def step(pair, state, total):
        assert {type(pair.whole), type(pair.tail), type(state["w"])} == {np.ndarray}
        assert type(total) is np.float32
        pair.tail[0] = 10
        state["w"] = state["w"] + pair.whole[1]
        state["steps"] += 1
        return pair.whole, {"sum": pair.whole.sum() + total}

    a, w = cw.asarray(X), cw.asarray(X)
    state = {"w": w, "steps": 0}
    with cw.disable_jit():
        whole, rest = step(Pair(a, a[1:]), state, w[3])
    assert whole is a and a.tolist() == [0, 10, 2, 3] and w.tolist() == X.tolist()
    assert isinstance(rest["sum"], cw.Array) and float(rest["sum"]) == 18
    assert isinstance(state["w"], cw.Array) and state["w"].tolist() == [10, 11, 12, 13]
    assert state["steps"] == 1


def test_a_write_before_an_error_stays_as_in_numpy(device):
    @cw.jit
    def fails(x):
        x[0] = 7
        raise KeyError

    a = cw.asarray(X)
    with cw.disable_jit(), pytest.raises(KeyError):
        fails(a)
    assert a.tolist() == [7, 1, 2, 3]


def test_state_on_the_device_stays_there(device):
    class Decay:
        def __init__(self):
            self.u, self.time = cw.asarray(X), 0.0

        @cw.jit
        def step(self, push):
            self.u += push
            self.time += 1

    model = Decay()
    with cw.disable_jit():
        model.step(cw.asarray(X))
    assert isinstance(model.u, cw.Array) and (model.u.tolist(), model.time) == ([0, 2, 4, 6], 1)


def test_a_result_that_is_stored_in_an_attribute_is_numpys(device):
    class Model:
        @cw.jit
        def step(self, x):
            self.w = x * 2

    model = Model()
    with cw.disable_jit():
        model.step(cw.asarray(X))
    assert type(model.w) is np.ndarray and model.w.tolist() == [0, 2, 4, 6]


def test_derivatives_still_work(device):
    loss = cw.jit(lambda x: (x * x).sum())
    with cw.disable_jit():
        found = cw.grad(loss)(X), cw.jit(cw.grad(loss))(X), cw.jit(lambda x: cw.grad(loss)(x))(X)
        assert loss.lower(X, target="nvidia").kernels
    assert [each.tolist() for each in found] == [[0, 2, 4, 6]] * 3


def test_a_function_with_rules_for_its_derivative_runs_plainly():
    @cw.custom_vjp
    def double(x):
        return 2 * x

    double.defvjp(lambda x: (2 * x, None), lambda _, cotangent: (2 * cotangent,))
    function = cw.jit(lambda x: double(cw.stop_gradient(x)))
    with cw.disable_jit():
        assert function(X).tolist() == [0, 2, 4, 6]
    assert function.cache_info().traces == 0
