"""`tune=True`. Kernels really run, but the tests say how long each took."""

import itertools
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import castwise as cw
from castwise.dialects import function
from castwise.errors import IRError
from castwise.ir.schedules import Schedule
from castwise.passes import pipeline
from castwise.passes.schedule import candidates, leanings
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.runtime import drivers, limits, tuning
from castwise.runtime.tuning import subjects, trials
from castwise.runtime.tuning.survey import survey

X = (np.arange(300 * 256) % 97).astype(np.float32).reshape(300, 256)
SAME, TWIN, OTHER_BITS, OTHER_ORDER, BROKEN = range(1, 6)


def scaled(x):
    return x * x + x


class Race:
    """Adds the schedules `twin(way = ...)`, which copy the model's choice and have given times."""

    def __init__(self, monkeypatch):
        self.seconds, self.timed = {}, []
        usual, run = candidates.strategies_for, trials.Trial._run

        def cheapest(nest):
            listed = [(s, c) for s in usual(nest.target) for c in s.candidates(nest)]
            return min(listed, key=lambda p: leanings.price(p[1], nest.target), default=None)

        def twins(nest):
            if not nest.rolled and (found := cheapest(nest)):
                _, works, order = found[1]
                for way in range(SAME, BROKEN + 1):
                    own = "own" if way == OTHER_ORDER else order
                    yield Candidate(Schedule.of("twin", way=way), works, own)

        def apply(nest, schedule):
            strategy, candidate = cheapest(nest)
            if schedule["way"] == BROKEN:
                raise IRError("this cannot be applied")
            if schedule["way"] == OTHER_BITS:
                add = next(op for op in nest.func.walk() if op.name == "array.add")
                add.operands[1] = add.operands[0]
            strategy.apply(nest, candidate.schedule)

        def pretend(trial, scratch, runs):
            run(trial, scratch, 1)
            self.timed.append(way := trial.candidate.schedule["way"])
            seconds = self.seconds.get(way, 1.0)
            return seconds() if callable(seconds) else seconds

        for table in (leanings.CPU, leanings.GPU):  # so that the model never chooses a twin
            monkeypatch.setitem(table, "twin", {"": 2})
        twin = Strategy(twins, apply)
        monkeypatch.setattr(candidates, "strategies_for", lambda target: (*usual(target), twin))
        monkeypatch.setattr(trials.Trial, "_run", pretend)
        rivals = tuning._rivals

        def only_twins(*arguments):
            first, *others = rivals(*arguments)
            return [first, *(each for each in others if each.schedule["way"])]

        monkeypatch.setattr(tuning, "_MOST_CANDIDATES", 1000)
        monkeypatch.setattr(tuning, "_rivals", only_twins)


@pytest.fixture
def race(device, monkeypatch, tmp_path):
    monkeypatch.setenv("CASTWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "_winners", {})
    return Race(monkeypatch)


def winners(compiled, *arguments):
    text = compiled.lower(*arguments).ir("kernel")
    return [int(way) for way in re.findall(r"twin\(.*?way = (\d)", text)]


def test_a_clear_winner_is_used_and_a_later_process_times_nothing(race, capsys, monkeypatch):
    race.seconds = {SAME: 0.8, TWIN: 0.5}
    tuned, given = cw.jit(scaled, tune=True), X.copy()
    np.testing.assert_array_equal(tuned(given), scaled(X))
    np.testing.assert_array_equal(given, X)
    shown = capsys.readouterr()
    assert "tuning scaled" in shown.err and "100%" in shown.err and not shown.out

    race.timed.clear()
    monkeypatch.setattr(tuning, "_winners", {})
    for same in (scaled, lambda y: y * y + y):
        again = cw.jit(same, tune=True)
        np.testing.assert_array_equal(again(X[:-8]), scaled(X[:-8]))
        assert winners(again, X) == [TWIN]
    assert "tune=True" in str(cw.explain(scaled, X, tune=True))
    assert not race.timed and not capsys.readouterr().err


def test_it_is_off_by_default_and_for_a_named_target(race, capsys):
    cw.jit(scaled)(X)
    assert cw.jit(scaled, tune=True).lower(X, target="nvidia").kernels
    assert not race.timed and not capsys.readouterr().err


def test_work_of_another_magnitude_is_tuned_again_and_little_work_never(race):
    tuned = cw.jit(scaled, tune=True)
    tuned(X[:3])
    assert not race.timed
    race.seconds = {SAME: 0.5}
    tuned(X)
    race.seconds = {TWIN: 0.5}
    tuned(large := np.tile(X, (9, 1)))
    race.seconds = {}
    assert (winners(tuned, X), winners(tuned, large)) == ([SAME], [TWIN])


def test_no_speed_makes_up_for_other_bits(race):
    race.seconds = {OTHER_BITS: 0.1, OTHER_ORDER: 0.1, BROKEN: 0.1, SAME: 0.12}
    tuned = cw.jit(scaled, tune=True)
    np.testing.assert_array_equal(tuned(X), scaled(X))
    assert winners(tuned, X) == [SAME] and OTHER_ORDER not in race.timed


def test_a_slight_or_lucky_lead_does_not_count(race):
    once = itertools.chain([1.0, 0.5], itertools.repeat(1.0))
    race.seconds = {SAME: 0.98, TWIN: once.__next__}
    assert winners(cw.jit(scaled, tune=True), X) == []


def test_the_clock_ends_it(race, monkeypatch):
    monkeypatch.setattr(tuning, "_LAUNCH_SECONDS", 0)
    race.seconds = {SAME: 0.5, TWIN: 0.1}
    assert winners(cw.jit(scaled, tune=True), X) == [SAME] and TWIN not in race.timed


def test_a_function_that_has_used_up_its_time_keeps_the_models_choice(race, monkeypatch):
    monkeypatch.setattr(tuning, "_PROGRAM_SECONDS", 0)
    assert winners(cw.jit(scaled, tune=True), X) == [] and not race.timed


@pytest.mark.long
def test_progress_leaves_the_start_method_open_and_no_thread_behind(device):
    script = """if True:
        import multiprocessing, threading, numpy, castwise
        castwise.jit(lambda x: x.T - 7, tune=True)(numpy.ones((300, 300), "f4"))
        multiprocessing.set_start_method("spawn")
        assert not any("tqdm" in type(each).__module__ for each in threading.enumerate())
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0 and "tuning" in run.stderr, run.stderr


@pytest.mark.parametrize(("excessive", "expected"), [(2, [SAME]), (0, [])])
def test_a_kernel_beyond_its_limits_is_out_but_the_models_choice_is_not_replaced(
    race, monkeypatch, excessive, expected
):
    race.seconds, count = {SAME: 0.8, TWIN: 0.5}, itertools.count()
    excess = limits.Excess(1, "too large")
    monkeypatch.setattr(
        trials, "excess_of", lambda *_: excess if next(count) == excessive else None
    )
    assert winners(cw.jit(scaled, tune=True), X) == expected


def test_a_kernel_that_the_driver_refuses_spoils_no_other(race, monkeypatch):
    race.seconds, lowered = {SAME: 0.8, TWIN: 0.5}, subjects.Subject.lowered

    def spoilt(subject, schedule):
        manifest, _ = lowering = lowered(subject, schedule)
        if schedule["way"] == TWIN:
            vars(manifest)["source"] = manifest.source.replace("\n}\n", "\n    nonsense;\n}\n")
        return lowering

    monkeypatch.setattr(subjects.Subject, "lowered", spoilt)
    assert winners(cw.jit(scaled, tune=True), X) == [SAME]


def test_a_scalar_exp_replaces_no_vector_one_where_a_driver_rounds_them_apart(
    race, device, monkeypatch
):
    race.seconds, lowered = {SAME: 0.8, TWIN: 0.5}, subjects.Subject.lowered

    def calling_exp(subject, schedule):
        forms = frozenset({("exp", schedule["way"] != TWIN)})
        return lowered(subject, schedule)._replace(approximations=forms)

    monkeypatch.setattr(subjects.Subject, "lowered", calling_exp)
    monkeypatch.setattr(drivers, "ROUNDS_BY_WIDTH", [drivers.driver_of(device.queue.device)])
    assert winners(cw.jit(scaled, tune=True), X) == [SAME]


def test_ctrl_c_stores_no_winner_and_leaves_it_usable(race):
    def interrupt():
        raise KeyboardInterrupt

    race.seconds, tuned = {SAME: 0.8, TWIN: interrupt}, cw.jit(scaled, tune=True)
    with pytest.raises(KeyboardInterrupt):
        tuned(X)
    race.seconds[TWIN] = 0.5
    with ThreadPoolExecutor(1) as other:
        np.testing.assert_array_equal(other.submit(tuned, X).result(60), scaled(X))
    assert winners(tuned, X) == [TWIN]


def test_a_damaged_or_unwritable_cache_only_costs_time(race, monkeypatch, tmp_path):
    race.seconds = {TWIN: 0.5}
    cw.jit(scaled, tune=True)(X)
    (tmp_path / "file").touch()
    for entry in (tmp_path / "kernels").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    for folder in (tmp_path, tmp_path / "file"):
        monkeypatch.setenv("CASTWISE_CACHE_DIR", str(folder))
        monkeypatch.setattr(tuning, "_winners", {})
        race.timed.clear()
        np.testing.assert_array_equal(cw.jit(scaled, tune=True)(X), scaled(X))
        assert race.timed
    race.timed.clear()
    assert winners(cw.jit(scaled, tune=True), X) == [TWIN] and not race.timed


def test_threads_hold_one_contest(race, capsys):
    with ThreadPoolExecutor(3) as threads:
        for result in threads.map(lambda _: cw.jit(scaled, tune=True)(X), range(3)):
            np.testing.assert_array_equal(result, scaled(X))
    assert capsys.readouterr().err.count("\n") == 1


def test_without_room_for_scratch_buffers_the_call_still_runs(race, device, monkeypatch):
    monkeypatch.setattr(device.pool, "capacity", 5 * X.nbytes)
    np.testing.assert_array_equal(cw.jit(scaled, tune=True)(X), scaled(X))
    assert not race.timed and not tuning._winners


def test_the_option_goes_wherever_the_others_go(race):
    tuned = cw.jit(scaled).with_options(tune=True)
    copies = pickle.loads(pickle.dumps(tuned)), tuned.with_options(fp64="demote"), cw.grad(tuned)
    assert all(each.options.tune for each in (*copies, cw.jit(tune=True)(scaled)))
    text = cw.jit(scaled).lower(X, target="minimal").ir()
    np.testing.assert_array_equal(cw.compile(text, tune=True)(X), scaled(X))
    assert race.timed


@pytest.mark.long
def test_dask_blocks_are_tuned(race):
    blocks = pytest.importorskip("dask.array").from_array(np.tile(X, (2, 1)), X.shape)
    result = cw.jit(scaled, tune=True)(blocks).compute(scheduler="synchronous")
    np.testing.assert_array_equal(result, scaled(np.tile(X, (2, 1))))
    assert race.timed


@pytest.mark.long
def test_streamed_pieces_are_tuned(race, device, monkeypatch):
    x = np.tile(X, (8, 1))
    monkeypatch.setattr(device.pool, "largest", x.nbytes // 2)
    np.testing.assert_array_equal(cw.jit(scaled, tune=True)(x), scaled(x))
    assert race.timed


def sizes_to_try(program, *arguments):
    lowered = cw.jit(program).lower(*arguments, target="nvidia")
    pipeline.run(module := lowered.module("array"), (each() for each in subjects.BEFORE_SCHEDULE))
    found = subjects.subjects_of(function.first_function(module))
    return [s.sizes and [s.sizes[name] for name, _ in function.outer_names(s.func)] for s in found]


def test_a_launch_in_a_loop_is_tried_at_its_middle_step():
    def eliminate(a):
        a = a.copy()
        for k in range(2000):
            a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
        return a

    assert [1000] in sizes_to_try(eliminate, np.empty((2001, 2001), np.float32))


def test_a_launch_that_a_branch_keeps_in_bounds_is_not_run_outside_them():
    def early_rows(x):
        total = x[0] * 0
        for k in range(100):
            if k < 3:
                total = total + x[k].max() * x[k]
            total = np.roll(total, 1)
        return total

    tried = sizes_to_try(early_rows, np.empty((3, 2**22), np.float32))
    assert [0] in tried and [50] not in tried


def test_a_survey_times_candidates_of_any_order(race, device):
    race.seconds = {OTHER_ORDER: 0.25}
    module = cw.jit(scaled).lower(X).module("array")
    ((_, timings),) = survey(
        module, device, lambda all_: [all_[0], *(c for c in all_[1:] if c.schedule["way"])]
    )
    found = {each.candidate.schedule["way"]: each.seconds for each in timings}
    assert found == {0: 1, SAME: 1, TWIN: 1, OTHER_BITS: 1, OTHER_ORDER: 0.25}


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@pytest.mark.long
@pytest.mark.parametrize(
    "program",
    [softmax, lambda x: np.sin(x.T) * 2, lambda x: x.var(axis=0), np.sum, lambda x: x @ x.T],
)
def test_real_contests_change_no_bit(device, program):
    x = np.random.default_rng(0).standard_normal((301, 517), np.float32)
    assert cw.jit(program, tune=True)(x).tobytes() == cw.jit(program)(x).tobytes()
