"""Where generators come from, what is drawn on the host, and what is left to NumPy."""

import copy
import functools
import subprocess
import sys
import time
import types

import numpy as np
import pytest
import tracing
from drawing import assert_draws_like_numpy, assert_same, seeded, state_of
from marks import alternating

import castwise as cw
from castwise.frontend.state import scripts

X = np.linspace(0.5, 2, 6)
SHARED = np.random.default_rng(0)


def replayed(fn):
    """Like `cw.jit`, on the reference evaluator. It fails if a call needs a second trace."""
    kept = []

    def call(*args):
        given = tracing.describe_call(args, {})
        if not kept:
            kept.extend([given.key, tracing.traced(fn, *args).program])
        key, program = kept
        values = program.tape.replay(given.given)
        assert key == given.key and values is not None and not program.volatile
        return tracing.run_program(program, values)

    return call


def test_a_generator_is_found_wherever_it_is():
    def scenario(jit):
        global SHARED
        SHARED, closed, results = seeded(1), seeded(2), []
        model = types.SimpleNamespace(rng=seeded(3), draw=seeded(4).normal)
        partial = functools.partial(closed.integers, 9)

        @jit
        def fn(x, rng, model, held):
            rng = rng or np.random.default_rng()
            assert isinstance(rng, np.random.Generator)
            draws = (each.random(6) for each in (rng, SHARED, closed, model.rng, held["rng"]))
            return x + sum(draws) + model.draw() + partial()

        for seed in range(3):
            results.append(fn(X, rng := seeded(seed), model, {"rng": seeded(seed + 9)}))
            results += [rng.random(), SHARED.random(), closed.random(), model.draw()]
            SHARED, model.rng = seeded(seed + 20), seeded(seed + 30)
        return results

    assert_same(scenario(replayed), scenario(lambda fn: fn))


def test_two_names_may_be_one_generator():
    def fn(first, second):
        return first.random(2), second.normal(size=2), first.integers(9)

    assert_draws_like_numpy(lambda rng: fn(rng, np.random.default_rng(rng)))
    one = seeded()
    for pair in (one, one), (one, np.random.Generator(one.bit_generator)), (one, seeded(1)):
        plain = copy.deepcopy(pair)
        assert_same(tracing.run(fn, *pair), fn(*plain))
        assert list(map(state_of, pair)) == list(map(state_of, plain))
    assert tracing.traced(fn, one, seeded(1)).program.tape.replay([one, one]) is None
    assert tracing.traced(fn, one, one).program.tape.replay([one, seeded(1)]) is None


def test_a_generator_that_the_function_makes():
    def fn(seed):
        first, second = np.random.default_rng(seed), np.random.default_rng(seed)
        third = np.random.Generator(np.random.PCG64(np.random.SeedSequence([seed, 1])))
        legacy = np.random.RandomState(seed + 1)
        return [first.random(2), second.random(3), third.normal(), legacy.randn(2)], first

    call = replayed(fn)
    for seed in 5, 6, 6:
        (ours, rng), (theirs, plain) = call(seed), fn(seed)
        assert_same(ours, theirs)
        assert state_of(rng) == state_of(plain)
    unseeded = replayed(lambda: np.random.default_rng().random(3))
    assert (unseeded() != unseeded()).all()


def test_loops_and_branches_carry_the_state():
    def fn(rng, x):
        steps, path = 0, []
        while x.sum() < 40:
            if rng.random() < 0.5:
                x += rng.exponential(x)
            else:
                x[rng.integers(6)] += rng.normal()
            steps += 1
        for _ in range(20):
            path.append(rng.standard_normal(2, np.float32))
        return steps, np.array(path)

    assert_draws_like_numpy(fn, X)
    assert not tracing.traced(fn, seeded(), X).program.unrolled


def mixed(rng, x, k):
    first = rng.random(3), rng.gamma(k, x), rng.normal(x), rng.integers(k, size=3)
    for _ in range(10):
        x = x + rng.uniform(-1, 1) + rng.standard_normal(6)
    rng.shuffle(x)
    picked = rng.choice(x, (2, 2)), rng.choice(6, 2, False, np.arange(6) / 15), rng.choice([4, 9])
    return first, picked, rng.permutation(x.reshape(2, 3), axis=1), rng.poisson(3), rng.random()


def batches(rng, x, k):
    for _ in range(10):
        for _ in range(k + 6):
            x = x + x[rng.choice(6, 3, replace=False)].mean() * rng.normal(0, 0.01, 6)
        x[0] += rng.beta(2, 3)
    return x, rng.random(2)


@pytest.mark.parametrize(
    ("fn", "bits"), alternating([mixed, batches], [np.random.PCG64, np.random.MT19937])
)
def test_the_hosts_draws_keep_their_order(fn, bits):
    call = replayed(fn)
    for seed in 1, 2:
        rng = np.random.Generator(bits(seed))
        assert_draws_like_numpy(fn, X + seed, 3, rng=rng, call=call, rtol=1e-12)
    assert not tracing.traced(fn, rng, X, 3).program.unrolled


def test_the_legacy_functions():
    def fn(x, seed):
        first = np.random.rand(6), np.random.randn(), np.random.randint(9)
        np.random.seed(seed)
        np.random.shuffle(x)
        return first, x + np.random.normal(size=6), np.random.choice(x), np.random.randn()

    def scenario(call):
        np.random.seed(3)
        return [(call(X.copy(), seed), np.random.randn()) for seed in (1, 2)]

    assert_same(scenario(replayed(fn)), scenario(fn))


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
def test_parameters_that_the_device_computes(kind):
    def fn(rng, x):
        x, shares = x * 2, x / x.sum()
        located = [f(x, x[0]) for f in (rng.normal, rng.laplace, rng.logistic, rng.gumbel)]
        scaled = rng.rayleigh(x), rng.gamma(2, x, (2, 6)), rng.exponential(x[1]), rng.uniform(0, x)
        for _ in range(10):
            x = x + rng.choice(x, 6, p=shares) / 9
        chosen = rng.choice(6, p=shares), rng.choice([3, 1, 4, 1, 5, 9], (2, 2), p=shares)
        return located, scaled, rng.lognormal(shares), x, chosen

    assert_draws_like_numpy(fn, X, rng=kind(3), rtol=1e-15)
    with pytest.raises(ValueError, match="do not sum to 1"):
        tracing.run(lambda rng, x: rng.choice(6, p=x / 2), kind(3), X)
    picks = lambda rng, x: rng.choice(6, 500, p=x / x.sum())  # noqa: E731
    assert_draws_like_numpy(picks, X.astype(np.float32), rng=kind(3), promotion="stable")


def test_demoted_probabilities_need_sum_to_1_only_as_float32_can(device):
    def pick(rng, weights):
        return rng.choice(10, 5, p=weights / weights.sum())

    compiled = cw.jit(pick, device=device, fp64="demote")
    for weights in np.random.default_rng(1).random((8, 10)):
        assert compiled(seeded(), weights).tolist() == pick(seeded(), weights).tolist()


def steered(rng, x):
    found = rng.choice(x[x > 1], 3), rng.choice(np.flatnonzero(x > 1)), rng.choice(x, ())
    while x.sum() < 30:
        x = x + rng.choice([-0.5, 1], 6) + rng.choice(x.reshape(3, 2), axis=1)[0] / 9
        x[rng.choice(6)] += rng.choice(range(3), p=[0.2, 0.5, 0.3]) + rng.lognormal(-2, 0.1)
    return found, x


def stopping_early(rng, x):
    for step in range(50):  # noqa: B007
        x = x[rng.permutation(6)] + rng.multivariate_normal(x / 9, np.eye(6)) + rng.random()
        if x.sum() > 60:
            break
    return step, x, rng.normal()


@pytest.mark.parametrize("fn", [steered, stopping_early])
def test_picks_where_the_data_steers(fn):
    call = replayed(fn)
    for seed in 1, 2:
        assert_draws_like_numpy(fn, X + seed, rng=seeded(seed), call=call, rtol=1e-12)


def test_a_loop_that_collects_the_hosts_draws_stays_a_loop():
    def fn(rng, x):
        seen = []
        for _ in range(70):
            counts = rng.poisson(2, (2, 3))
            seen.append(rng.permutation(x))
        return np.array(seen), counts

    assert_draws_like_numpy(fn, X)
    assert not tracing.traced(fn, seeded(), X).program.unrolled


def test_arrays_that_the_hosts_draws_fill():
    def fn(rng, x, single):
        rng.permuted(x, axis=0, out=x)
        rng.standard_normal(out=x[0])
        rng.random(None, np.float32, single)
        return rng.permuted(x), rng.permuted(x.T * 2), rng.permuted([[1, 2, 3]], axis=-1)

    given = X.reshape(2, 3), np.zeros(3, np.float32)
    assert_draws_like_numpy(fn, *given, rng=np.random.Generator(np.random.Philox(1)))


def spawning(rng, x):
    first, second = rng.spawn(2)
    return first.normal(x * 2) + second.choice(x, 6, p=x / x.sum()) + second.permutation(x)


def as_a_key(rng, x):
    return x * {0: 2, 1: 3}[int(rng.integers(2))] + rng.random(6)


def timed(rng, x):
    x = x + rng.random(6)
    time.time()
    return x + rng.random(6)


def rewound(rng, x):
    first, state = rng.random(6), rng.bit_generator.state
    second = rng.random(6)
    rng.bit_generator.state = state
    return first + second + rng.random(6)


def copied(rng, x):
    return rng.random(6) + copy.deepcopy(rng).random(6) + rng.spawn(1)[0].random(6)


def listed(rng, x):
    order = [0, 1, 2]
    first = rng.random()
    rng.shuffle(order)
    return x[order] + first + len(rng.choice(["a", "bc"]))


def optional(rng, x):
    for _ in range(10):
        x = x + (rng.choice([None, 1]) is None)
    return x


@tracing.without_source
def hidden(rng):
    return rng.random(6)


@pytest.mark.parametrize(
    "fn",
    [
        spawning,
        optional,
        as_a_key,
        timed,
        rewound,
        copied,
        listed,
        lambda rng, x: rng.random(6) + hidden(rng),
    ],
)
def test_numpy_draws_where_a_generator_cannot_be_followed(fn):
    assert_draws_like_numpy(fn, X, call=functools.partial(tracing.run, fn))
    assert tracing.traced(fn, seeded(), X).program.volatile


@pytest.mark.parametrize(
    "fn",
    [
        lambda rng, x: rng.gamma(2) if x[0] > 0 else 0.0,
        lambda rng, x: (rng.random() if x[0] > 0 else 0.0) + rng.gamma(2),
        lambda rng, x: rng.random() + rng.poisson(x * 2),
        lambda rng, x: rng.permutation(x[x > 1]),
        lambda rng, x: (stopping_early(rng, x), rng.poisson(3)),
    ],
)
def test_the_host_cannot_wait_for_the_device(fn):
    with pytest.raises(cw.Error, match="before the kernels run"):
        tracing.run(fn, rng := seeded(), X)
    assert state_of(rng) == state_of(seeded())


def test_the_host_draws_once_in_a_call(device, monkeypatch):
    played, play = [], scripts.play
    monkeypatch.setattr(scripts, "play", lambda *given: played.append(1) or play(*given))
    call = cw.jit(fn := lambda rng: rng.poisson(3, 4), device=device)
    call(seeded())
    played.clear()
    assert_draws_like_numpy(fn, rng=seeded(1), call=call)
    assert len(played) == 1


def test_explain_says_where_each_draw_is_made():
    def fn(rng):
        first = rng.normal(size=3)
        return first + rng.gamma(2, size=3)

    report = str(cw.explain(fn, rng := seeded(), target="cpu"))
    assert "on the device" in report and "host goes past these numbers too" in report
    assert "gamma is drawn on the host in each call" in report
    assert state_of(rng) == state_of(seeded())
    assert "NumPy draws this while tracing" in str(cw.explain(timed, rng, X, target="cpu"))


FIRST_USE = """
import numpy as np, scipy, castwise as cw

@cw.jit
def step(rng, x):
    slope = cw.grad(lambda x: (x * x).sum())(x) + scipy.special.erf(x)
    return rng.integers(1 + (slope > 0) * 1000)

ours, theirs, x = np.random.default_rng(1), np.random.default_rng(1), np.float32([1, -1, 2])
for _ in range(2):
    assert (step(ours, x) == theirs.integers([1001, 1, 1001])).all()
assert step.cache_info().traces == 1
"""


def test_a_part_that_loads_on_its_first_use_does_not_hide_the_generator(device, tmp_path):
    (script := tmp_path / "first_use.py").write_text(FIRST_USE)
    subprocess.run([sys.executable, script], check=True, timeout=300)
