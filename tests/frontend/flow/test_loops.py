"""Loops become ops, and keep Python's meaning."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from flow_cases import X, loops_in, mismatch, reasons
from tracing import digest, run, traced

import castwise as cw

COMPILED = []


def compiled(*args, loops=1):
    def register(fn):
        COMPILED.append(pytest.param(fn, args, loops, id=fn.__name__))
        return fn

    return register


@compiled(X, 12)
def counted_by_an_argument(x, n):
    for _ in range(n):
        x = x * 0.5 + 1
    return x


@compiled(X, 0)
def no_step(x, n):
    k = -1
    for k in range(n):
        x = x + k
    return x, k


@compiled(X, X[::-1])
def over_arrays(x, y):
    total = 0.0
    for k, (a, b) in enumerate(zip(x, reversed(y[1:])), 2):
        total += k * a - b
    return total, k, a


@compiled(X.reshape(3, 4), loops=2)
def over_positions(x):
    for i, j in np.ndindex(x.shape):
        x[i, j] += i * j
    for i, j in itertools.product(range(3), range(1, 4)):
        x[i, j] -= x[i, j - 1]


@compiled(X)
def over_a_product_that_it_changes(x):
    for a, b in itertools.product(x, x):
        x[0] += a * b / 100


@compiled(X, 9)
def from_a_long_int_to_a_float(x, n):
    value = 2**60 + 1
    for _ in range(n):
        x, value = x + value % 2, value / 2
    return x


@compiled(X, 9)
def from_an_int_to_a_byte(x, n):
    last = 0
    for k in range(n):
        x, last = x + (last - 1), np.uint8(1) + (x[k] > 0)
    return x


@compiled(X.reshape(3, 4))
def over_elements_and_positions(x):
    for (i, j), value in np.ndenumerate(x):
        if j in range(0, 3, 2):
            x[i, j + 1] += value


@compiled(X, loops=2)
def returning_a_view(x):
    for i in range(len(x)):
        for j in range(i):
            x[j] += 1
            if x[j] > 4:
                return x[2:5]
        x[i] -= 1
    return x[:3]


@compiled(X, 0, loops=0)
def backwards_over_nothing(x, n):
    for k in reversed(range(1, n, 3)):
        x[k] += x[k - 1]


@compiled(X, 0, loops=0)
def an_int_that_no_step_changes(x, n):
    total = 0
    for k in range(n):
        total += x[k]
    return total


@compiled(X)
def over_an_arange(x):
    for i in np.arange(1, len(x)):
        x[i] += x[i - 1] * i


@compiled(X, [0.25 * k for k in range(11)])
def over_a_list_of_numbers(x, rates):
    for rate in rates:
        x = x * rate + 1
    return x


@compiled(X, 1.0)
def with_every_jump(x, limit):
    total = 0.0
    for k in range(len(x)):
        if x[k] < 0:
            continue
        if k > 2:
            if total > limit:
                break
            total -= 0.125
        total += x[k]
    else:
        total = -total
    return total, k


@compiled(X, loops=2)
def returning_from_a_nest(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] > 4:
                return i, j, x * i
    return -1, -1, x


@compiled(X)
def endless_but_for_a_return(x):
    steps = 0
    while True:
        x, steps = x / 2, steps + 1
        if abs(x).max() < 0.01:
            return x, steps


@compiled(X)
def counting_without_end(x):
    for k in itertools.count(1, 2):
        x = x / 2
        if abs(x).max() < 0.01:
            return x, k


@compiled(X)
def with_a_walrus(x):
    while (size := abs(x).sum()) > 1:
        x = x / 2
    else:
        size = -size
    return size


@compiled(X, 13)
def widening(x, n):
    total = 0
    for k in range(n):
        total = total + x * k
    return total


@compiled(X, 9)
def shrinking(x, n):
    for _ in range(n):
        x = x[1:] - x[:-1]
    return x


@compiled(X, X * 0, 7)
def swapping_arguments(a, b, n):
    for _ in range(n):
        b[1:] = a[:-1] + 1
        a, b = b, a
    a[0] = 5
    return a - b


@compiled(X, X * 0, 30)
def swapping_until_it_settles(a, b, n):
    for _ in range(n):
        b[1:] = (a[:-1] + a[1:]) / 4
        if abs(b).max() < 0.1:
            break
        a, b = b, a
    return a - b


@compiled(X, 6)
def writing_to_the_argument_once(x, n):
    for _ in range(n):
        x[0] = 7
        x = x + 1
    return x


@compiled(X, 6)
def through_another_name(x, n):
    same, tail = x, x[3:]
    for _ in range(n):
        same += 1
        tail[0] = x[0]
    return tail


@dataclasses.dataclass
class Body:
    position: np.ndarray
    time: float = 0.0
    steps: int = 0

    def step(self):
        self.position = self.position * 0.9 + self.time
        self.time += 0.25
        self.steps += 1


@compiled(Body(X), 10)
def stepping_an_object(body, n):
    for _ in range(n):
        body.step()


@compiled(X, 10)
def carrying_records(x, n):
    body, pair, totals = Body(x), (x, 1), {"sum": 0.0}
    for _ in range(n):
        body = Body(body.position + pair[0], body.time + 1)
        pair = pair[0] / 2, pair[1] + 1
        totals["sum"] += pair[0][1]
    return body, pair, totals


@compiled(X, 10)
def with_a_nonlocal(x, n):
    calls = 0

    def bump(by):
        nonlocal calls
        calls += 1
        return by * scale

    for k in range(n):
        scale = x[k]
        x = x + bump(0.1)
    return x, calls


@compiled(X, 10)
def appending(x, n):
    states, times, pairs = [x], [], []
    for k in range(n):
        states.append(states[-1] / 2 + k)
        times += [0.1 * k]
        pairs.append((k, x[k]))
    times.append(-1.0)
    return np.stack(states, 1), states, times, pairs, len(times), sum(states), max(times)


@compiled(X)
def appending_some(x):
    large = []
    for value in x:
        if value > 0:
            large.append(value * 2)
    return large, np.array(large), len(large), np.mean(large), large[-1]


@compiled(X[:3], loops=1)
def appending_some_of_a_few(x):
    return [value for value in x if value > 0], x[: x.argmax()]


@compiled(X, [1.5])
def appending_until_it_settles(x, log):
    while abs(x).max() > 0.01:
        x = x / 2
        log.append(x.max())


@compiled(X, 10, loops=2)
def appending_in_a_nest(x, n):
    found = []
    for i in range(n):
        for j in range(i):
            found.append(x[i] * x[j])
    return found


@compiled(X, 11, loops=5)
def comprehensions(x, n):
    products = sum(x[i] * x[i + 1] for i in range(n) if x[i] > 0)
    least = min(x[i] + i for i in range(n))
    rows = np.array([x * k for k in range(n)])
    beyond = any(x[i + 3] > 0 for i in range(n)), all(x[i] < 9 for i in range(n))
    return products, least, rows, beyond


@compiled(X, 11)
def with_a_triangle(x, n):
    for _ in [0]:
        total = sum(math.sqrt(k) for k in range(n))
    return x * total


@pytest.mark.parametrize(("fn", "args", "loops"), COMPILED)
def test_a_loop_becomes_an_op(fn, args, loops):
    assert mismatch(fn, *args) is None
    assert loops_in(fn, *args) == loops


def test_a_new_count_builds_nothing():
    for fn in (counted_by_an_argument, appending_in_a_nest):
        assert digest(fn, X, 10) == digest(fn, X, 11)
    assert digest(counted_by_an_argument, X, 0) == digest(counted_by_an_argument, X, 10**5)


@pytest.mark.parametrize("length", [3, 11])
def test_a_step_sees_what_earlier_ones_wrote_into_a_list(length):
    def fn(x, rates):
        for k, rate in enumerate(rates):
            x, rates[k - 2] = x + rate, 5.0
        return x

    assert mismatch(fn, X, [0.25 * k for k in range(length)], call=cw.jit(fn)) is None


def test_labels_are_carried():
    def fn(y):
        while y.max() > 1:
            y = y / 2 if y["a"] > 0 else y / 4
        return y.std(), y["b"]

    series = pytest.importorskip("pandas").Series([3.0, 5.0, np.nan], list("abc"))
    assert run(fn, series) == pytest.approx(fn(series), rel=1e-14)


def test_a_loop_carries_only_the_users_state():
    def fn(x):
        for k in range(len(x)):
            if x[k] < 0:
                continue
            twice = 2 * x[k]
            x[k] = twice

    (loop,) = (op for op in traced(fn, X).module().walk() if op.name == "array.loop")
    assert len(loop.operands) == 1
    assert not loop.guarded.data


def printing(x):
    for _ in range(10):
        print(end="")
        x = x + 1
    return x


def drawing(x):
    rng = np.random.default_rng(1)
    for _ in range(10):
        x = x + rng.bytes(1)[0]
    return x


def advancing(x):
    numbers = iter(range(99))
    for _ in range(10):
        x = x + next(numbers)
    return x


def popping(x):
    factors = list(range(20))
    for _ in range(10):
        x = x + factors.pop()
    return x


def halving(x):
    while len(x) > 1:
        x = x[::2] * 2
    return x


def keyed(x):
    table = {}
    for k in range(10):
        table[f"x{k}"] = x * k
    return table


def appending_one_array(x):
    seen = []
    for _ in range(10):
        x += 1
        seen.append(x)
    return np.array(seen)


def sizing_by_a_result(x):
    size = 0
    for _ in range(10):
        size, x = size + 1, x * 2
    return np.eye(2) * x[0], "size %d" % size  # noqa: UP031


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (printing, "print"),
        (drawing, "random draw"),
        (advancing, "range_iterator"),
        (popping, "what a list holds"),
        (halving, "shape"),
        (keyed, "needs the value"),
        (appending_one_array, "cannot be compiled with it"),
        (sizing_by_a_result, "cannot be compiled with it"),
    ],
)
def test_what_no_op_can_do_is_unrolled(fn, reason):
    assert mismatch(fn, X) is None
    assert reason in reasons(fn, X)[0]


def test_a_loop_on_plain_numbers_is_left_to_python():
    def fn(x):
        power, squares = 1, []
        for k in range(100):
            power *= 3
            squares.append(k * k)
        return x * (power % 7), squares

    assert mismatch(fn, X) is None
    assert (loops_in(fn, X), reasons(fn, X)) == (0, [])


def test_a_variable_that_no_step_has_set_is_unbound():
    def fn(x):
        for k in range(int(x[0])):
            last = x[k]
        return last

    assert run(fn, np.array([2.0, 5.0])) == 5
    with pytest.raises(UnboundLocalError, match="last"):
        run(fn, np.zeros(2))


def test_python_floats_do_not_make_a_float64_program():
    def fn(x, n):
        time, times = 0.0, []
        for _ in range(n):
            time += 0.1
            times.append(time)
            x = x + time
        return x, time, times

    lowered = traced(fn, X.astype(np.float32), 20)
    assert lowered.module().body.block.first_op.attributes["array.options"].data.carried
    assert run(fn, X.astype(np.float32), 20)[1:] == fn(X, 20)[1:]


def test_a_loop_that_follows_the_data_cannot_print():
    def fn(x):
        while x.max() > 1:
            print(x)
            x = x / 2

    with pytest.raises(cw.Error, match="print") as caught:
        run(fn, X)
    assert caught.value.place.line == fn.__code__.co_firstlineno + 2


def test_a_call_that_the_device_cannot_finish_is_made_again(monkeypatch):
    def power(x, n):
        big = 1
        for _ in range(n):
            big *= 1000
        return x + big % 7

    monkeypatch.setattr("castwise.frontend.flow.growing._FIRST_ROWS", 2)
    np.testing.assert_array_equal(cw.jit(power)(X, 9), power(X, 9))
    assert (
        mismatch(appending_until_it_settles, X, [], call=cw.jit(appending_until_it_settles)) is None
    )
