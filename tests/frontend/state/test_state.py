"""Writes reach the caller, nothing is stale, and nothing is kept."""

import collections
import configparser
import copy
import dataclasses
import functools
import gc
import threading
import time
import weakref

import numpy as np
import pytest
from sequences import assert_like_python, evaluated, three

import castwise as cw


class Heat:
    def __init__(self, place=np.asarray, rate=0.25, dtype=np.float32):
        self.u, self.v = place(np.arange(8, dtype=dtype) ** 2), place(np.ones(8, dtype))
        self.rate, self.time, self.steps, self.energies = rate, 0.0, 0, []

    def diffuse(self):
        new = np.zeros(8, self.u.dtype)
        new[1:-1] = self.u[:-2] + self.u[2:]
        self.u = self.u + self.rate * new

    def step(self, dt):
        self.diffuse()
        v = self.v
        v[1:] += self.u[1:] * (self.time + dt)
        self.time += dt
        self.steps = self.steps + 1
        self.energies.append(self.u.max())


def compiled_heat():
    return type("Heat", (Heat,), {"step": cw.jit(Heat.step)})


@pytest.mark.parametrize("place", [np.asarray, cw.asarray])
def test_a_simulation_is_traced_once_and_keeps_its_state_where_it_is(place):
    kind = compiled_heat()
    ours, plain = kind(place), Heat()
    v = ours.v
    for dt in (0.5, 0.25, 1.0):
        ours.step(dt), plain.step(dt)
        kind(place).step(dt)
    assert type(ours.u) is type(v) and ours.v is v and kind.step.cache_info().traces == 1
    for name, wanted in vars(plain).items():
        np.testing.assert_array_equal(getattr(ours, name), wanted, strict=name != "energies")
    assert (type(ours.time), type(ours.steps)) == (float, int)


def test_a_number_that_differs_between_instances_costs_one_more_trace():
    kind = compiled_heat()
    for rate in (0.25, 0.5, 1.0, 2.0):
        ours, plain = kind(rate=rate), Heat(rate=rate)
        ours.step(1.0), plain.step(1.0)
        np.testing.assert_array_equal(ours.u, plain.u)
    assert kind.step.cache_info().traces == 2


def test_a_dropped_instance_is_freed():
    kind = compiled_heat()
    model = kind()
    gone = [weakref.ref(each) for each in (model, model.u, model.v)]
    model.step(1.0), model.step(1.0)
    gone.append(weakref.ref(model.u))
    del model
    gc.collect()
    assert [each() for each in gone] == [None] * 4


def test_state_in_double_is_not_narrowed_by_a_float32_argument():
    class Sum:
        def add(self, x):
            new = np.zeros(3)
            new += self.total + x
            self.total = new

    def scenario(jit):
        model = Sum()
        model.total = np.full(3, 0.1)
        jit(Sum.add)(model, three())
        return model.total

    assert_like_python(scenario, evaluated)


def test_constants_are_still_numpys_own():
    kernel, counts = np.array([0.25, 0.5]), np.array([1, 2, 3])
    weak, wide = evaluated(lambda x: (x * kernel[0] / kernel.sum(), x * (counts / 4)))(three())
    assert (weak.dtype, wide.dtype) == (np.float32, np.float64)


@pytest.mark.parametrize("index", [[7], None])
def test_a_call_that_raises_writes_nothing(index):
    state, table = {"u": three(), "n": 0, "log": []}, np.zeros(3)

    def fn(x, at):
        state["u"] += 1
        state["n"] += 1
        state["log"].append(1)
        np.put(table, 0, 5)
        return x[at] if at is not None else x[7]

    with pytest.raises(IndexError):
        cw.jit(fn)(three(), index and np.array(index))
    assert (state["u"][0], state["n"], state["log"], table[0]) == (1, 0, [], 0)


def test_lowering_writes_nothing():
    model = compiled_heat()()
    assert model.step.lower(1.0).source and (model.steps, model.v[1]) == (0, 1)


def test_no_other_thread_sees_a_stand_in():
    state, seen = {"u": three()}, []

    @functools.cache
    def look():
        thread = threading.Thread(target=lambda: seen.append(state["u"].tolist()))
        thread.start(), thread.join()

    def fn():
        for key in state:
            state[key] = state[key] * 2
        look()

    evaluated(fn)()
    assert seen == [[1, 2, 3]] and state["u"].tolist() == [2, 4, 6]


def test_a_cache_keeps_no_stand_in_and_may_be_cleared():
    top = [1.0]
    grid = functools.lru_cache(lambda n: np.linspace(0, top[0], n))
    fn = cw.jit(lambda x: x * grid(len(x)).astype(np.float32))
    assert fn(three())[2] == fn(three())[2] == 3 and fn.cache_info().traces == 1
    assert (type(grid(3)), grid(3).dtype) == (np.ndarray, np.float64)
    top[0] = 2.0
    grid.cache_clear()
    assert fn(three())[2] == 6


def test_a_closure_that_holds_a_traced_array_is_not_stored():
    hooks = []
    with pytest.raises(cw.Error, match="cannot store a function in hooks"):
        evaluated(lambda x: hooks.append(lambda: x))(three())
    assert not hooks


def test_arguments_are_written_to():
    def step(params, pair, log, numbers):
        for name in params:
            params[name] = params[name] - 0.5
        pair[0], pair[1] = pair[1], pair[0]
        log.append(pair[0].sum())
        numbers[0] += 0.5
        return params

    def scenario(jit):
        first, log, numbers = three(), [], [1, 2]
        params, pair, fn = {"w": three(), "b": 1.0}, [first, three() * 2], jit(step)
        same = [fn(params, pair, log, numbers) is params for _ in range(3)]
        assert jit is not cw.jit or fn.cache_info().traces == 2  # `numbers` came to hold a float
        return same, params, pair, pair[1] is first, log, numbers

    assert_like_python(scenario)


@dataclasses.dataclass
class State:
    u: np.ndarray
    count: int
    notes: list = dataclasses.field(default_factory=list)


def test_dataclasses_go_in_and_come_out():
    fn, state = cw.jit(lambda s, x: State(s.u * x, s.count + 1)), State(three(), 0)
    for _ in range(4):
        state, old = fn(state, three()), state
    assert (state.u.tolist(), state.count, state.notes) == ([1, 32, 243], 4, [])
    assert state.notes is not old.notes and fn.cache_info().traces <= 2


def test_a_gradient_by_a_dataclass_is_one():
    slope = cw.grad(lambda s: (s.u**2).sum() * s.count)(State(three(), 2))
    assert (type(slope), slope.u.tolist(), slope.count) == (State, [4, 8, 12], None)


def test_arrays_that_share_memory():
    def scenario(jit):
        grid = np.zeros((3, 3), np.float32)
        state = {"grid": grid, "row": grid[1]}

        def fn(x):
            state["grid"] += x
            state["column"] = state["grid"][:, 2]
            return state["row"] * 2, grid.sum()

        results = jit(fn)(three())
        grid += 1
        return results, state

    assert_like_python(scenario, evaluated)


def test_an_argument_that_is_also_captured():
    def scenario(jit):
        held = three()
        fn = jit(lambda u: (u.__imul__(2), held.sum())[1])
        return fn(three()), fn(held), fn(three()), held

    assert_like_python(scenario)


def test_what_cannot_be_checked_is_read_again_and_not_built_again():
    settings = configparser.ConfigParser()
    fn = cw.jit(lambda x: x * settings.getfloat("s", "gain") + (time.time() < 0))
    builds = []
    for gain in (2.5, 3.5, 4.5):
        settings["s"] = {"gain": str(gain)}
        assert fn(three())[0] == gain
        builds.append(fn.cache_info().builds)
    assert len(set(builds)) == 1


def test_an_exception_on_the_host_is_part_of_what_is_assumed():
    def scaled(x, dt):
        try:
            return x * (1 / dt)
        except ZeroDivisionError:
            return x * 0

    fn = cw.jit(scaled)
    assert [fn(three(), dt)[0] for dt in (0.0, 2.0, 0.0, 4.0)] == [0, 0.5, 0, 0.25]
    assert fn.cache_info().traces == 2


def test_code_that_is_not_followed_sees_the_writes_and_makes_its_own():
    reset = eval("lambda model: setattr(model, 'u', model.u * model.count)")

    def fn(model):
        model.u, model.count = model.u + 1, model.count + 1
        saved = copy.deepcopy(model)
        reset(model)
        return saved.u + model.u

    def scenario(jit):
        model, step = State(three(), 1), jit(fn)
        return step(model), step(model), model

    assert_like_python(scenario)


def test_a_nested_compiled_function_writes_too():
    def scenario(jit):
        counts, total = collections.Counter(), np.zeros(3, np.float32)

        @cw.jit
        def inner(tally, into, x):
            tally["calls"] += 1
            into += x

        jit(lambda x: inner(counts, total, x))(three())
        return counts, total

    assert_like_python(scenario, evaluated)


def test_a_pullback_belongs_to_its_forward_pass():
    generator, weights, x = np.random.default_rng(0), three(), three()

    def dropped(v):
        return v * v * weights * (generator.random(3) > 0.3)

    passes = [cw.vjp(dropped, x) for _ in range(3)]
    weights *= 5
    x[:] = 0
    for result, pullback in passes:
        np.testing.assert_array_equal(pullback(1.0)[0], 2 * result / three())
    assert len({tuple(result) for result, _ in passes}) > 1


def test_a_history_grows_with_no_new_trace():
    kept, latest = collections.defaultdict(list, loss=[]), [three()]

    def step(x, log, state):
        log += [x.sum()]
        state["log"].append(x.max())
        kept["loss"].append(x.min())
        latest.append(latest[-1] + x)

    def scenario(jit):
        log, state, fn = [], {"log": []}, jit(step)
        kept["loss"], latest[1:] = [], []
        for k in range(4):
            fn(three() + k, log, state)
        assert jit is not cw.jit or fn.cache_info().traces == 1
        return log, state, list(kept["loss"]), list(latest)

    assert_like_python(scenario)


def test_a_list_of_numbers_and_a_new_item_are_joined():
    def fn(x, state):
        state["log"] = state["log"] + [x.sum()]

    def scenario(jit):
        jit(fn)(three(), state := {"log": [1.0, 2.0]})
        return state

    assert_like_python(scenario, evaluated)


def test_views_of_one_buffer_as_attributes():
    class Particles:
        def __init__(self):
            self.both = np.arange(6, dtype=np.float32)
            self.position, self.speed = self.both[:3], self.both[3:]

        def step(self):
            self.position += self.speed
            return self.both.sum()

    def scenario(jit):
        model, step = Particles(), jit(Particles.step)
        position, sums = model.position, [step(model) for _ in range(4)]
        assert jit is not cw.jit or step.cache_info().traces == 1
        return sums, model, model.position is position

    assert_like_python(scenario)


DOUBLES = np.array([0.5, 1.5])


def halving(x):
    for each in DOUBLES:
        each /= 2
        x = x * each
    return x


class Layer:
    def __init__(self):
        self.mean, self.counts, self.training = DOUBLES.copy(), np.arange(3), False

    def __call__(self, x):
        if self.training:
            self.mean, self.counts = x, self.counts + 1
        return x - self.mean[0] + np.zeros(3), x * (self.counts / 2)


def test_an_array_that_only_looks_like_state_keeps_the_dtypes_of_a_constant():
    results = evaluated(halving)(three()), *evaluated(Layer())(three())
    assert [each.dtype for each in results] == [np.float32, np.float32, np.float64]


def test_a_captured_device_array_is_also_of_its_own_type():
    weights = cw.asarray(three())
    assert cw.jit(lambda: [isinstance(weights, k) for k in (cw.Array, np.ndarray)])() == [True] * 2


def test_another_threads_write_to_a_constant_is_not_undone():
    table = three()

    @functools.cache
    def meanwhile():
        thread = threading.Thread(target=table.fill, args=[7])
        thread.start(), thread.join()

    def fn(x):
        y = x * table
        meanwhile()
        return y

    cw.jit(fn).lower(three())
    assert table[0] == 7
