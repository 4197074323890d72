"""What a function reads from outside never gives a stale answer."""

import dataclasses
import functools
import itertools
import types

import numpy as np
import pytest
from ml_dtypes import bfloat16

import castwise as cw

pytestmark = pytest.mark.usefixtures("device")

X = np.arange(8, dtype=np.float32)
GAIN = 2.0


def amplified(x):
    return x * GAIN


def test_a_global_that_a_helper_reads(monkeypatch):
    fn = cw.jit(lambda x: amplified(x))
    assert fn(X)[1] == 2
    monkeypatch.setitem(globals(), "GAIN", 3.5)
    assert fn(X)[1] == 3.5
    builds = fn.cache_info().builds
    monkeypatch.setitem(globals(), "GAIN", 4.5)
    assert fn(X)[1] == fn(X)[1] == 4.5
    assert fn.cache_info() == (2, builds)


@dataclasses.dataclass(slots=True)
class Slotted:
    weights: np.ndarray

    @property
    def doubled(self):
        return self.weights * 2


class Configured:
    weights = None


def holders(weights):
    """Each is a function that reads `weights`, and one that puts another array in its place."""
    table, row, slotted = {"w": [weights]}, [weights], Slotted(weights)
    module, instance = types.ModuleType("settings"), Configured()
    space, view = types.SimpleNamespace(weights=weights), types.MappingProxyType(table)
    module.weights = Configured.weights = weights

    def rebind(new):
        nonlocal weights
        weights = new

    yield (lambda x: x * weights), rebind
    yield (lambda x: x * table["w"][0]), functools.partial(table["w"].__setitem__, 0)
    yield (lambda x, row=row: x * row[0][:].copy()), functools.partial(row.__setitem__, 0)
    yield (lambda x: x * (slotted.doubled / 2)), functools.partial(setattr, slotted, "weights")
    yield (lambda x: x * module.weights), functools.partial(setattr, module, "weights")
    yield (lambda x: x * instance.weights), functools.partial(setattr, instance, "weights")
    yield (lambda x: x * space.weights), functools.partial(setattr, space, "weights")
    yield (lambda x: x * view["w"][0]), functools.partial(table["w"].__setitem__, 0)


@pytest.mark.parametrize("which", range(8))
def test_an_array_that_is_changed_or_replaced(which):
    weights = np.ones(8, np.float32)
    read, replace = list(holders(weights))[which]
    fn = cw.jit(read)
    assert fn(X)[2] == fn(X)[2] == 2
    builds = fn.cache_info().builds
    weights[2] = 5
    assert fn(X)[2] == 10
    replace(weights * 3)
    assert fn(X)[2] == 30
    assert fn.cache_info() == (3, builds)


def test_a_device_array_that_is_changed():
    weights = cw.asarray(np.ones(8, np.float32))
    fn = cw.jit(lambda x: x * weights)
    assert fn(X)[2] == fn(X)[2] == 2
    weights[2] = 5
    assert fn(X)[2] == 10
    assert fn.cache_info().traces == 1


def test_a_function_that_is_passed_or_differentiated():
    weights = np.ones(8, np.float32)

    def weighted(x):
        return (x * weights).sum()

    apply, slope = cw.jit(lambda f, x: f(x)), cw.jit(cw.grad(weighted))
    assert (apply(weighted, X), slope(X)[1]) == (28, 1)
    weights[1] = 3
    assert (apply(weighted, X), slope(X)[1]) == (30, 3)


def test_random_numbers_and_iterators_advance_in_each_call():
    generator, rand, counter = np.random.default_rng(0), np.random.rand, itertools.count(2.5)
    for fn, traces in (
        (cw.jit(lambda x: x * generator.random(8, np.float32)), 1),
        (cw.jit(lambda x: x * np.random.rand(8).astype(np.float32)), 1),
        (cw.jit(lambda x: x * rand()), 1),
        (cw.jit(lambda x: x * next(counter)), 4),
    ):
        assert fn(X)[1] != fn(X)[1]
        builds = fn.cache_info().builds
        assert fn(X)[1] != fn(X)[1]
        assert fn.cache_info() == (traces, builds)


def test_what_a_call_does_not_use_costs_no_trace():
    class Model:
        def __init__(self):
            self.generator, self.examples = np.random.default_rng(0), np.zeros(9)
            self.weights = np.random.rand(8).astype(bfloat16)

        @cw.jit
        def __call__(self, x, noisy=False):
            return x * (self.generator.random(8, np.float32) if noisy else self.weights)

    model = Model()
    for _ in range(3):
        model.examples += model.generator.random()
        np.testing.assert_array_equal(model(X), X * model.weights)
    assert Model.__call__.cache_info().traces == 1
    assert model(X, True)[1] != model(X, True)[1]


def test_a_counter_that_it_reads_advances_and_a_log_grows():
    count, log = 1, []

    def counted(x):
        nonlocal count
        count += 1
        return x * count

    def logged(x):
        log.append("called")
        return x * 2

    counted, logged = cw.jit(counted), cw.jit(logged)
    assert [(counted(X)[1], logged(X)[1]) for _ in range(3)] == [(2, 2), (3, 2), (4, 2)]
    assert log == ["called"] * 3
    assert counted.cache_info().traces == logged.cache_info().traces == 1


@pytest.mark.parametrize("read", ['globals()["ga" + letters]', 'eval("gain")'])
def test_a_global_that_is_looked_up_by_its_text(device, read):
    namespace = {"gain": 2.0, "letters": "in"}
    scaled = cw.jit(eval(compile(f"lambda x: x * {read}", __file__, "eval"), namespace))
    assert scaled(np.ones(3, np.float32))[0] == 2
    namespace["gain"] = 3.0
    assert scaled(np.ones(3, np.float32))[0] == 3


def test_an_object_is_not_mistaken_for_a_tracer_by_its_attributes_names(device):
    class Oscillator:
        forced, gain = True, 2.0

    model, x = Oscillator(), np.ones(3, np.float32)
    captured, passed = cw.jit(lambda x: x * model.gain), cw.jit(lambda x, m: x * m.gain)
    for model.gain in (2.0, 3.0):
        assert captured(x)[0] == passed(x, model)[0] == model.gain
