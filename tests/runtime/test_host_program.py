"""Loops, branches and checks that the host runs, from `kernel` IR."""

import json
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import castwise as cw
from castwise.backends.opencl import Manifest
from castwise.dialects import function, text
from castwise.errors import failed_check
from castwise.passes import pipeline
from castwise.runtime import pacing

HEAD = "attributes {array.options = #array.options<explicit = true>}"

TRIANGLE = f"""
func.func @triangle(%x: !array.nd<i32[n]>,
    %k: !array.nd<i64> {{array.port = #array.port<scalar = true>}})
    -> !array.nd<i32[n]> {HEAD} {{
  %a = kernel.alloc : i32[n]
  kernel.launch [i < n] {{
    %v = kernel.load %x at i : i32
    kernel.store %v, %a at i
  }}
  kernel.bind [b0 < n + 1] %k
  kernel.steps [t0 < b0] {{
    %total = kernel.alloc : i32
    %b = kernel.alloc : i32[n]
    kernel.check when [t0 == 20] raises "ZeroDivisionError: model.py:7: twenty"
    kernel.launch [] {{
      %zero = array.constant 0 : i32
      %s = kernel.loop [j < t0] %zero : i32 {{
        %v = kernel.load %a at j : i32
        array.yield %v
      }} (%l: i32, %r: i32) {{
        %t = array.add %l, %r : i32
        array.yield %t
      }}
      kernel.store %s, %total at 0
    }}
    kernel.choose when [t0 ne 3] {{
      kernel.launch [i < t0] {{
        %v = kernel.load %a at i : i32
        kernel.store %v, %b at i
      }}
      kernel.launch [i < n - t0] {{
        %v = kernel.load %a at i + t0 : i32
        %s = kernel.load %total at 0 : i32
        %w = array.subtract %v, %s : i32
        kernel.store %w, %b at i + t0
      }}
      kernel.move %b, %a
    }} {{
    }}
  }}
  func.return %a : !array.nd<i32[n]>
}}
"""

COUNTDOWN = f"""
func.func @countdown(%x: !array.nd<i32>) -> !array.nd<i32> {HEAD} {{
  %a = kernel.alloc : i32
  %more = kernel.alloc : bool
  %bad = kernel.alloc : i32
  kernel.launch [] {{
    %v = kernel.load %x at 0 : i32
    %yes = array.constant true : bool
    kernel.store %v, %a at 0
    kernel.store %yes, %more at 0
  }}
  kernel.steps [] %more {{
    %next = kernel.alloc : bool
    kernel.launch [] {{
      %v = kernel.load %a at 0 : i32
      %four = array.constant 4 : i32
      %w = array.subtract %v, %four : i32
      %again = array.greater %w, %four : bool
      %zero = array.constant 0 : i32
      %odd = array.less %w, %zero : bool
      %go = array.bitwise_or %again, %odd : bool
      %three = array.constant 3 : i32
      %left = array.bitwise_and %w, %three : i32
      kernel.store %w, %a at 0
      kernel.store %go, %next at 0
      kernel.store %left, %bad at 0
    }}
    kernel.check %bad raises "IndexError: model.py:1: one\\nAssertionError: model.py:2: two"
    kernel.move %next, %more
  }}
  func.return %a : !array.nd<i32>
}}
"""

ROUNDS = f"""
func.func @rounds(%x: !array.nd<i32[n]>) -> !array.nd<i64> {HEAD} {{
  %done = kernel.alloc : i64
  %unfinished = kernel.alloc : i32
  kernel.steps [t0 < 2] {{
    kernel.rounds [t1 < 1000000, t2 < 8] %unfinished work n {{
      kernel.launch [] group 1 {{
        %first = kernel.test [t0 + t1 == 0] : bool
        %zero = array.constant 0 : i64
        %old = kernel.load %done at 0 : i64
        %before = array.where %first, %zero, %old : i64
        %fuel = array.index min(t2, n - t1 * t2) : i64
        %after = array.add %before, %fuel : i64
        kernel.store %after, %done at 0
        %one = array.constant 1 : i32
        kernel.store %one, %unfinished at 0 when [t1 * t2 + t2 < n]
      }}
    }}
  }}
  func.return %done : !array.nd<i64>
}}
"""


def on_host(source, device):
    """Lowered without `map-loops`, which would move such small loops into a kernel."""
    module = text.parse(source)
    function.set_target(function.first_function(module), device.target)
    names = ("schedule", "vectorize", "lower-to-opencl")
    pipeline.run(module, [pipeline.BY_NAME[name]() for name in names])
    return module


def triangle(x, k):
    a = x.copy()
    for t in range(max(0, min(k, len(x)))):
        if t != 3:
            a[t:] -= a[:t].sum(dtype=np.int32)
    return a


@pytest.fixture(scope="module")
def compiled(device):
    return cw.compile(on_host(TRIANGLE, device))


@pytest.mark.parametrize("send", [np.asarray, cw.asarray])
@pytest.mark.oclgrind
def test_loops_with_moving_extents(compiled, send):
    x = np.arange(1, 20, dtype=np.int32)
    for k in (-3, 0, 1, 2, 5, 19, 2**40):
        np.testing.assert_array_equal(np.asarray(compiled(send(x), k)), triangle(x, k))
    assert compiled.cache_info().builds <= 1


def test_a_check_raises_the_builtin_class_with_its_line(compiled):
    x = np.arange(30, dtype=np.int32)
    with pytest.raises(ZeroDivisionError, match=r"^model\.py:7: twenty") as caught:
        compiled(x, 30)
    assert caught.value.raises == "ZeroDivisionError: model.py:7: twenty"
    np.testing.assert_array_equal(compiled(x, 20), triangle(x, 20))


@pytest.mark.parametrize("kind", [AssertionError, UnboundLocalError, OverflowError, OSError])
def test_a_failed_check_pickles(kind):
    error = pickle.loads(pickle.dumps(failed_check(f"{kind.__name__}: a.py:3: no")))
    assert isinstance(error, kind) and isinstance(error, cw.Error)
    assert (str(error), error.raises) == ("a.py:3: no", f"{kind.__name__}: a.py:3: no")


def test_threads_share_a_loop(compiled):
    def work(seed):
        x = np.arange(19, dtype=np.int32) * seed
        for k in range(10, 19):
            np.testing.assert_array_equal(compiled(x, k), triangle(x, k))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


@pytest.mark.parametrize("send", [np.asarray, cw.asarray])
def test_a_flag_ends_a_loop_and_picks_an_error(device, send):
    countdown = cw.compile(on_host(COUNTDOWN, device))
    assert int(countdown(send(np.int32(40)))) == 4
    with pytest.raises(IndexError, match="one"):
        countdown(send(np.int32(41)))
    with pytest.raises(AssertionError, match="two"):
        countdown(send(np.int32(42)))


def test_a_result_that_stands_for_an_error_comes_before_the_loop(device):
    port = '{array.port = #array.port<raises = "ValueError: model.py:0: early">}'
    source = (
        COUNTDOWN.replace("-> !array.nd<i32>", f"-> (!array.nd<i32>, !array.nd<bool> {port})")
        .replace("  %bad =", "  %early = kernel.alloc : bool\n  %bad =")
        .replace("%yes, %more at 0", "%yes, %more at 0\n    kernel.store %yes, %early at 0")
        .replace("%a : !array.nd<i32>", "%a, %early : !array.nd<i32>, !array.nd<bool>")
    )
    with pytest.raises(ValueError, match="early"):
        cw.compile(on_host(source, device))(np.int32(41))


def test_ctrl_c_ends_an_endless_loop(device):
    countdown = cw.compile(on_host(COUNTDOWN, device))
    assert countdown(np.int32(12)) == 4
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            countdown(np.int32(0))
    finally:
        signal.signal(signal.SIGINT, before)
    assert countdown(np.int32(12)) == 4


@pytest.mark.parametrize("count", [1, 7, 8, 100])
@pytest.mark.oclgrind
def test_rounds_go_on_until_the_work_is_done(device, count):
    assert cw.compile(on_host(ROUNDS, device))(np.zeros(count, np.int32)) == 2 * count


def test_fuel_follows_the_time_of_a_round(device):
    fuel = pacing.Fuel(device)
    first = fuel.first(1, 2**40)
    assert fuel.first(2**24, 2**40) < first and fuel.first(1, 100) == 99
    assert fuel.next(first, 0.001, 1, 1, 2**40) > first == fuel.first(1, 2**40)
    assert fuel.next(first, 1.0, 0, 1, 2**40) == fuel.first(1, 2**40) < first


def test_a_program_is_written_in_format_2(device):
    manifest = Manifest.of(on_host(TRIANGLE, device))
    assert Manifest.from_json(manifest.to_json()) == manifest
    written = json.loads(manifest.to_json())
    assert written["format"] == 2
    assert [each["do"] for each in written["program"]] == ["launch", "bind", "loop"]


def test_the_temporaries_of_a_loop_take_turns(device):
    def stage(source, target):
        return f"""kernel.launch [i < n] {{
          %v = kernel.load %{source} at n - 1 - i : i32
          %w = array.add %v, %v : i32
          kernel.store %w, %{target} at i
        }}"""

    source = f"""func.func @chain(%x: !array.nd<i32[n]>) -> !array.nd<i32[n]> {HEAD} {{
      %a = kernel.alloc : i32[n]
      {stage("x", "a")}
      kernel.steps [t0 < 3] {{
        {" ".join(f"%{name} = kernel.alloc : i32[n]" for name in "bcdef")}
        {" ".join(map(stage, "abcdef", "bcdefa"))}
      }}
      func.return %a : !array.nd<i32[n]>
    }}"""
    module, x = on_host(source, device), np.arange(50, dtype=np.int32)
    assert len(Manifest.of(module).buffers) == 4
    np.testing.assert_array_equal(cw.compile(module)(x), x[::-1] * 2**19)
