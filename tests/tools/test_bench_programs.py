import contextlib
import functools
import json

import numpy as np
import pytest
from commands import command

from castwise.tools.bench.contenders import Contender
from castwise.tools.bench.programs import PROGRAMS, SETS, TINY
from castwise.tools.bench.programs.program import mismatch, outcome
from castwise.tools.bench.whole import contenders, server, summary
from castwise.tools.bench.worker import Worker


def bench(line):
    return command("castwise", "bench", *line.split())


def measured(contender, name, scale=TINY):
    pieces = server.measure(contender, server.Task(name, scale, host=False))
    return {key: value for piece in pieces for key, value in piece.items()}


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(server, "_BUDGET_SECONDS", 0)


def test_a_run_saves_a_report_that_reads_back(tmp_path):
    saved = tmp_path / "report.json"
    status, out, err = bench(f"--programs floyd_warshall --scale 0 --peers torch --json {saved}")
    assert status == 0, out + err
    assert "torch was not run" in out
    (row,) = json.loads(saved.read_text())["programs"]
    assert (row["program"], row["set"]) == ("floyd_warshall", "wider")
    assert row["results"]["castwise"].keys() == {"compile", "time"}
    assert bench(f"--load {saved}") == (0, out, "")
    assert "not for whole programs" in bench(f"--load {saved} --chart {tmp_path}/c.png").err


@pytest.mark.long
def test_a_worker_that_runs_out_of_time_is_replaced():
    task = server.Task("rod", TINY, host=True)
    with contextlib.closing(Worker(functools.partial(server.Server, "numpy", None))) as numpy:
        assert numpy.run(server.Task("escape_times", 1, True), 0)["error"] == "it ran out of time"
        assert numpy.run(task, 600).keys() == {"time"}


def test_each_call_gets_fresh_arguments_and_its_writes_are_checked():
    class Plain(Contender):
        pass

    class Idle(Contender):
        def compile(self, function, arguments):
            return lambda *given: None

    assert measured(Plain(None), "rod").keys() == {"compile", "time"}
    assert "elements of argument 0 differ" in measured(Idle(None), "rod")["error"]


def test_the_check_sees_one_element_a_dtype_and_an_attribute():
    x = np.linspace(1, 2, 1000)
    assert mismatch(outcome(x + 1e-12, []), outcome(x, [])) == ""
    assert mismatch(outcome(np.where(x < 2, x, 2.000001), []), outcome(x, [])).startswith("1 of")
    assert "float32[1000], not" in mismatch(outcome(x.astype("f"), []), outcome(x, []))
    assert "not result 0" in mismatch(outcome(x, []), outcome((x,), []))
    before, after = (PROGRAMS["plucked_string"].arguments(TINY) for _ in range(2))
    after[0].time = 1.0
    assert "argument 0.time" in mismatch(outcome(None, after), outcome(None, before))


def test_the_means_count_a_stopped_peer_but_no_refusal_and_no_wrong_result():
    def row(name, castwise, numba, **more):
        results = {"castwise": castwise, "numpy": {"time": 16}, "numba": numba}
        return {"program": name, "set": "core", "results": results, **more}

    report = {
        **{"device": "d", "platform": "p", "scale": 1, "data": "", "unavailable": {}},
        "versions": dict.fromkeys(["castwise", "numpy", "numba"], "1"),
        "programs": [
            row("a", {"time": 1}, {"time": 2}, gradient={"time": 3, "compile": 1}),
            row("b", {"time": 1}, {"at_least": 8}),
            row("c", {"time": 2}, {"refused": True}),
            row("d", {"time": 1, "error": "wrong"}, {"time": 100}),
        ],
    }
    summary.add_ratios(report)
    means = report["speedup"]["core"]
    assert means["numba"] == {"geometric_mean": pytest.approx(4), "median": 5, "lowest": 2, "of": 2}
    assert (means["numpy"]["lowest"], means["numpy"]["of"]) == (8, 3)
    text = summary.render(report)
    assert (
        "On the 2 that Numba takes, castwise is 16.0 times as fast as NumPy, and Numba 4.0" in text
    )
    assert ">8,000.00" in text
    assert "3.0 times its forward pass" in text
    assert list(summary.problems(report)) == [("castwise", "castwise on d: wrong")]


@pytest.mark.long
@pytest.mark.parametrize("name", SETS["core"])
def test_the_versions_for_jax_match_numpy(name, device):
    pytest.importorskip("jax")
    assert measured(contenders.JaxByHand(device), name).keys() == {"compile", "time"}
