"""Where Python or a library runs the user's code with no hook, the answer is still Python's."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import threading
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from sequences import assert_like_python, evaluated, three
from tracing import run

import castwise as cw


class Registry(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class Row(list):
    pass


class Thing:
    pass


def of_objects(items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


@pytest.mark.parametrize(
    "collect",
    [
        Row,
        weakref.WeakSet,
        of_objects,
        lambda items: Registry(enumerate(items)).values(),
        lambda items: collections.UserDict(enumerate(items)).values(),
        lambda items: itertools.islice(itertools.cycle(items), 2),
        lambda items: [weakref.proxy(each) for each in items],
    ],
)
def test_objects_in_a_container_that_is_not_followed_get_their_writes(collect):
    def scenario(jit):
        things = [Thing(), Thing()]
        for each in things:
            each.u, each.v = three(), three()
        holder = collect(things)

        def fn(x):
            for each in holder:
                each.u = each.u + x
                each.v.__isub__(x)

        jit(fn)(three())
        return things

    assert_like_python(scenario, evaluated)


@pytest.mark.parametrize("kind", [Registry, collections.UserDict])
def test_a_mapping_of_another_class_is_written_to(kind):
    def fn(params, x):
        params["new"] = params["w"] * x
        for each in params.values():
            each -= x

    def scenario(jit):
        jit(fn)(params := kind(w=three()), three())
        return dict(params)

    assert_like_python(scenario, evaluated)


SETTINGS = {"gain": 1}


class Reader:
    """Each of its special methods reads a setting."""

    def __index__(self):
        return SETTINGS["gain"]

    def __bool__(self):
        return SETTINGS["gain"] > 1

    def __iter__(self):
        yield from (SETTINGS["gain"], 0)

    def __repr__(self):
        return "r" * SETTINGS["gain"]

    def keys(self):
        return ["gain"]

    def __getitem__(self, key):
        return SETTINGS[key]


class Level(enum.Enum):
    LOW = 1

    @property
    def gain(self):
        return SETTINGS["gain"]


class Meta(type):
    gain = property(lambda cls: SETTINGS["gain"])

    def __getitem__(cls, key):
        return SETTINGS[key]

    def __call__(cls):
        return SETTINGS["gain"]


class Made(metaclass=Meta):
    pass


class Box(typing.Generic[typing.AnyStr], Exception):
    def __init__(self):
        self.gain = SETTINGS["gain"]


@contextlib.contextmanager
def raised_gain():
    SETTINGS["gain"] += 1
    yield
    SETTINGS["gain"] -= 1


@raised_gain()
def decorated():
    return SETTINGS["gain"]


def endless():
    while True:
        yield SETTINGS["gain"]


READER, STREAM, VIEW = Reader(), endless(), SETTINGS.values()
READS = {
    "unpacking": lambda: sum(a for a, _ in [READER]),
    "index": lambda: len(range(READER)),
    "truth": lambda: len(list(filter(None, [READER]))),
    "keywords": lambda: (lambda gain: gain)(**READER),
    "repr": lambda: len(f"{[Reader()]}"),
    "enum": lambda: Level.LOW.gain,
    "metaclass": lambda: Made.gain + Made["gain"] + Made(),
    "generic": lambda: Box[str]().gain,
    "decorator": decorated,
    "generator": lambda: next(STREAM),
    "view": lambda: sum(VIEW),
}


@pytest.mark.parametrize("name", READS)
def test_no_read_is_stale(name, monkeypatch):
    fn = cw.jit(lambda: READS[name]())
    for gain in (1, 2, 3):
        monkeypatch.setitem(SETTINGS, "gain", gain)
        assert fn() == READS[name]()


@pytest.mark.parametrize("name", ["enum", "metaclass", "decorator", "generator", "view"])
def test_a_write_earlier_in_the_call_is_seen(name, monkeypatch):
    def fn():
        SETTINGS["gain"] = 5
        return READS[name]()

    def scenario(jit):
        monkeypatch.setitem(SETTINGS, "gain", 1)
        return jit(fn)(), dict(SETTINGS)

    assert_like_python(scenario, evaluated)


@functools.cache
def cached_gain():
    return SETTINGS["gain"]


def in_a_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: SETTINGS["gain"]).result()


@pytest.mark.parametrize(("read", "cause"), [(cached_gain, "cached"), (in_a_thread, "thread")])
def test_or_else_it_is_refused(read, cause):
    def fn():
        SETTINGS["gain"] = 5
        return read()

    with pytest.raises(cw.Error, match=cause):
        run(fn)
    assert SETTINGS["gain"] == 1


def test_a_sort_sees_the_new_values():
    event = dataclasses.make_dataclass("Event", ["time"], order=True)

    def scenario(jit):
        events = [event(1.0), event(2.0)]

        def fn():
            events[0].time += 2
            events.sort()

        jit(fn)()
        return events

    assert_like_python(scenario, evaluated)


def test_a_lock_protects_what_is_written_under_it():
    state = SimpleNamespace(count=0, u=three(), lock=threading.Lock())

    @cw.jit
    def step():
        with state.lock:
            state.count += 1
            state.u = state.u + 1

    with ThreadPoolExecutor(3) as pool:
        for each in [pool.submit(step) for _ in range(150)]:
            each.result()
    assert (state.count, state.u[0]) == (150, 151)


def test_a_deep_copy_steps_itself():
    class Model:
        @cw.jit
        def step(self):
            self.count += 1

    model = Model()
    model.count, model.again = 0, model.step
    (other := copy.deepcopy(model)).again()
    assert (model.count, other.count) == (0, 1)


def test_an_exception_carries_no_stand_in():
    def fn(x, k):
        raise ValueError(k, f"{(k, k)}")

    with pytest.raises(ValueError, match="2") as caught:
        run(fn, three(), 2)
    assert caught.value.args == (2, "(2, 2)") and type(caught.value.args[0]) is int
