import contextlib
import json
import os
import platform

import numpy as np
import pytest
from commands import command
from marks import alternating

from castwise.tools import diagnostics
from castwise.tools.bench import check, contenders, crew, measure, summary, timing
from castwise.tools.bench.cases import SHAPES, WORKLOADS, workload
from castwise.tools.bench.forms import Form
from castwise.tools.bench.problem import Operand, Problem

ANY = Problem(None, [])


class InThisProcess:
    """Stands in for a worker, which spares its start and lets it see what a test has patched."""

    def __init__(self, start):
        self.losses = 0
        try:
            self.server = start()
            self.hello = {"version": self.server.version}
        except ImportError as error:
            self.hello = {"error": diagnostics.cause(error)}

    def greeting(self):
        return self.hello

    def run(self, task, seconds):
        if "error" in self.hello:
            return dict(self.hello)
        try:
            return {key: value for piece in self.server(task) for key, value in piece.items()}
        except RuntimeError as error:
            return {"error": diagnostics.cause(error)}

    def close(self):
        pass

    kill = close


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(timing, "_BUDGET_SECONDS", 0)
    monkeypatch.setattr(timing, "_BATCH_SECONDS", 0)


@pytest.fixture
def here(monkeypatch, device):
    monkeypatch.setattr(crew, "Worker", InThisProcess)


def bench(line):
    return command("castwise", "bench", *line.split())


@pytest.mark.parametrize(("name", "shape"), alternating(WORKLOADS, SHAPES))
def test_every_workload_matches_numpy(name, shape, device, recwarn):
    problem, castwise = workload(name, shape, 2**17), contenders.Castwise(device)
    arguments, bits = problem.arguments(), 64 if device.target.double else 32
    results = castwise.call_from_host(castwise.compile(problem.function, []), arguments)
    assert check.mismatch(problem, results, check.expected(problem, arguments), bits) == ""


@pytest.mark.parametrize("mode", ["", "--host"])
def test_a_run_saves_a_report_that_reads_back(mode, here, tmp_path):
    saved, variables = tmp_path / "report.json", dict(os.environ)
    line = f"--workloads scale_half --peers numpy --size 2^17 --jobs 1 --json {saved} {mode}"
    status, out, err = bench(line)
    assert status == 0, out + err
    assert "2/2" in err
    assert [name for name in variables if os.environ.get(name) != variables[name]] == []
    report = json.loads(saved.read_text())
    assert [case["arguments"] for case in report["cases"]] == [
        ["float16[131072]"],
        ["float16[131071]"],
    ]
    results = report["cases"][0]["results"]
    assert results["castwise"]["kernels"] == 1
    for entry in results.values():
        assert entry["bytes_moved"] == 4 * 2**17
        assert 2 * 2**17 <= entry["peak_bytes"] < 3 * 2**17
    assert bench(f"--load {saved}") == (0, out, "")


def test_a_failing_peer_is_reported_and_a_wrong_result_fails_the_run(here, monkeypatch):
    class Absent(contenders.Contender):
        def __init__(self, device):
            raise ImportError("not here")

    class Broken(contenders.Contender):
        name = "torch"

        def compile(self, function, arguments):
            if arguments[0].dtype == np.float16:
                raise RuntimeError("no\ncompiler")
            return function

    monkeypatch.setitem(contenders.PEERS, "jax", Absent)
    monkeypatch.setitem(contenders.PEERS, "torch", Broken)
    line = "--workloads scale_half --shapes round --peers jax torch --size 4096 --jobs 1 --quiet"
    status, out, _ = bench(line)
    assert status == 0
    assert "jax was not run: ImportError: not here" in out
    assert "torch on scale_half (round): RuntimeError: no compiler" in out

    monkeypatch.setattr(contenders.Castwise, "fetch", lambda self, value: -np.asarray(value))
    status, out, _ = bench(line)
    assert status == 1
    assert "castwise on scale_half (round): " in out


def test_castwise_alone_is_checked_and_compared_with_a_saved_report(here, tmp_path, monkeypatch):
    saved, line = tmp_path / "saved.json", "--seed 1 --families grey --jobs 1 --quiet"
    status, out, _ = bench(f"{line} --size 4096 --peers numpy --json {saved}")
    assert (status, "ONLY CASTWISE" in out) == (0, False)
    report = json.loads(saved.read_text())
    report["cases"][0]["results"]["numpy"]["time"] = 1e-12
    saved.write_text(json.dumps(report | {"on_cpu": True}))
    assert "0.00  grey: grey(uint8[" in bench(f"--load {saved}").out

    status, out, _ = bench(f"{line} --against {saved} --json -")
    again = json.loads(out)
    assert (status, again["cases"][0]["results"]["numpy"]["time"]) == (0, 1e-12)
    assert "ONLY CASTWISE" in summary.render(again)
    other = bench(f"{line} --against {saved} --size 8192 --json -").out
    assert json.loads(other)["cases"][0]["speedup"] == {}

    monkeypatch.setattr(contenders.Castwise, "fetch", lambda self, value: np.asarray(value) + 1)
    status, out, _ = bench(f"{line} --against {saved}")
    assert (status, "against the saved sample" in out) == (1, True)


@pytest.mark.long
def test_tuning_is_reported(here):
    status, out, _ = bench("--seed 1 --families grey --size 4096 --peers --tune --jobs 1 --quiet")
    assert (status, "castwise ran with tune=True" in out) == (0, True)


@pytest.mark.long
def test_where_numpy_is_too_slow_a_peer_must_agree(here, monkeypatch):
    class Doubling(contenders.Contender):
        name = "jax"

        def fetch(self, value):
            return 2 * value

    monkeypatch.setattr(measure, "_MOST_WORK", 20_000)
    monkeypatch.setitem(contenders.PEERS, "jax", Doubling)
    monkeypatch.setitem(contenders.PEERS, "torch", contenders.Contender)
    line = "--named gravity --size 4096 --jobs 1 --quiet --peers jax"
    status, out, _ = bench(f"{line} torch")
    assert (status, "jax on gravity (named): against castwise" in out) == (0, True)
    status, out, _ = bench(line)
    assert (status, "no peer has the same results" in out) == (1, True)


@pytest.mark.long
def test_a_peer_reuses_memory_and_a_hang_costs_it_one_entry(device):
    options = crew.Options(None, host=False, tune=False, jobs=1, timeout=600)
    problem = Problem(np.add, [Operand((2**24,), "f4")] * 2)
    with contextlib.closing(crew.Crew(["numpy"], 1, options)) as workers:
        held = workers.prepare("numpy", problem, Form(np.add), None).result()
        assert held.worker.run(held.task, 0)["error"] == "it ran out of time"
        entry = workers.time(held)
    assert entry["time"] > 0
    if platform.libc_ver()[0] == "glibc":
        assert entry["page_faults"] < 8  # a fresh result has at least 32 pages, even huge ones


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--count 3", "need --seed"),
        ("--programs --seed 1", "takes no --seed"),
        ("--against {0} --peers numpy", "the place of --peers"),
        ("--against {0} --host", "--host must match"),
    ],
)
def test_options_that_do_not_go_together(line, message, tmp_path):
    (saved := tmp_path / "report.json").write_text(json.dumps(made_up_report()))
    status, _, err = bench(line.format(saved))
    assert (status, message in err) == (1, True)


def test_the_check_sees_one_wrong_element():
    wanted = np.linspace(1, 2, 600_000)
    found = wanted.astype(np.float32)
    assert check.mismatch(ANY, [found], [wanted], 64) == ""
    assert "differ" in check.mismatch(ANY, [found.astype(np.float64)], [wanted], 64)
    assert "shapes" in check.mismatch(ANY, [found[1:]], [wanted], 64)
    for wrong in (np.nan, 2.001):
        found[-1] = wrong
        assert check.mismatch(ANY, [found], [wanted], 64).startswith("1 of 600000")


def made_up_report():
    def case(name, **times):
        results = {who: {"time": t, "bytes_moved": 100} for who, t in times.items()}
        return {"workload": name, "shape": "round", "results": results}

    return {
        **{"device": "d", "platform": "p", "elements": 1, "data": "", "copy_bytes_per_second": 200},
        **{"versions": dict.fromkeys(["castwise", "jax", "torch"], "1"), "unavailable": {}},
        "small_call": {},
        "cases": [case("a", castwise=1, jax=8, torch=9), case("b", castwise=2, jax=4, torch=1)],
    }


def test_ratios_are_against_the_faster_peer_on_each_workload():
    report = made_up_report()
    summary.add_ratios(report)
    means = report["speedup"]["round"]
    assert means[summary.BEST] == {"geometric_mean": pytest.approx(2), "lowest": 0.5, "of": 2}
    assert means["jax"]["geometric_mean"] == pytest.approx(4)
    assert report["cases"][0]["results"]["castwise"]["share_of_copy"] == 0.5


def test_a_chart_is_drawn_from_a_saved_report(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "report.json").write_text(json.dumps(made_up_report()))
    assert bench(f"--load {tmp_path}/report.json --chart {tmp_path}/chart.svg").status == 0
    assert "torch.compile" in (tmp_path / "chart.svg").read_text(encoding="utf-8")


def test_another_file_is_no_report(tmp_path):
    (tmp_path / "other.json").write_text("[1, 2]")
    status, _, err = bench(f"--load {tmp_path}/other.json")
    assert (status, err.count("\n")) == (1, 1)
    assert "is no report" in err
