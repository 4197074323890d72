import json
import os

import numpy as np
import pytest
from commands import command
from marks import alternating

from castwise.tools.bench import check, contenders, summary, timing
from castwise.tools.bench.cases import SHAPES, WORKLOADS, Case


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(timing, "_BUDGET_SECONDS", 0)


def bench(line):
    return command("castwise", "bench", *line.split())


@pytest.mark.parametrize(("name", "shape"), alternating(WORKLOADS, SHAPES))
def test_every_workload_matches_numpy(name, shape, device, recwarn):
    case = Case.make(name, shape, 2**17)
    castwise = contenders.Castwise(device)
    results = castwise.call_from_host(castwise.compile(case.function, []), case.arguments)
    assert check.mismatch(results, case.expected, 64 if device.target.double else 32) == ""


@pytest.mark.parametrize("mode", ["", "--host"])
def test_a_run_saves_a_report_that_reads_back(mode, device, tmp_path):
    saved, variables = tmp_path / "report.json", dict(os.environ)
    line = f"--workloads scale_half --peers numpy --size 2^17 --json {saved} {mode}"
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


def test_a_failing_peer_is_reported_and_a_wrong_result_fails_the_run(device, monkeypatch):
    class Absent(contenders.Contender):
        def __init__(self, device):
            raise ImportError("not here")

    class Broken(contenders.Contender):
        name = "torch"

        def compile(self, function, arguments):
            raise RuntimeError("no\ncompiler")

    monkeypatch.setitem(contenders.PEERS, "jax", Absent)
    monkeypatch.setitem(contenders.PEERS, "torch", Broken)
    line = "--workloads scale_half --shapes round --peers jax torch --size 4096 --quiet"
    status, out, _ = bench(line)
    assert status == 0
    assert "jax was not run: ImportError: not here" in out
    assert "torch on scale_half (round): RuntimeError: no compiler" in out

    monkeypatch.setattr(contenders.Castwise, "fetch", lambda self, value: -np.asarray(value))
    status, out, _ = bench(line)
    assert status == 1
    assert "castwise on scale_half (round): " in out


def test_the_check_sees_one_wrong_element():
    wanted = np.linspace(1, 2, 600_000)
    found = wanted.astype(np.float32)
    assert check.mismatch([found], [wanted], 64) == ""
    assert "differ" in check.mismatch([found.astype(np.float64)], [wanted], 64)
    assert "shapes" in check.mismatch([found[1:]], [wanted], 64)
    for wrong in (np.nan, 2.001):
        found[-1] = wrong
        assert check.mismatch([found], [wanted], 64).startswith("1 of 600000")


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
