"""The shell commands of the release's manual, and pipelines that its `castwise-opt` ran."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import command
from release import SAVED, assert_computes, function_of

import castwise as cw

GAIN, DONE = np.arange(1_000_000, dtype=np.float32) % 4, np.arange(1_000_000) % 2 == 0
RESULTS = {"loss.npy": 1_000_000, "next.npz": {"weights": np.float32([0, 2])}}


def lines(name):
    return (SAVED / "commands" / name).read_text(encoding="utf-8").splitlines()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(SAVED / "commands", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # `castwise run` adds the script's folder
    np.save("gain.npy", GAIN)
    np.save("done.npy", DONE)
    np.savez("state.npz", weights=np.float32([1, 2]), slope=np.float32([100, 0]))


@pytest.mark.parametrize("line", lines("lines.sh"))
def test_a_command_of_the_manual(line, device, folder):
    words = shlex.split(line, comments=True)
    if "pocl" in words and not any("Portable" in each.platform for each in cw.devices()):
        pytest.skip("PoCL is not installed")
    if "bench" in words:  # measuring takes minutes, so it shows the release's report
        words += ["--load", "gpu.json"]
    status, out, err = command(*words)
    assert status == 0, err

    written = Path(words[words.index("-o") + 1]) if "-o" in words else None
    if written is None:
        assert out.strip()
    elif written.suffix == ".cl":
        assert "__kernel" in written.read_text()
        if "compile" in words:
            assert json.loads(written.with_suffix(".json").read_text())["format"] == 1
    else:
        loaded = np.load(written)
        np.testing.assert_equal(
            dict(loaded) if written.suffix == ".npz" else loaded, RESULTS[written.name]
        )
    if "--chart" in words:
        assert Path(words[words.index("--chart") + 1]).stat().st_size


@pytest.mark.filterwarnings("ignore::castwise.PrecisionWarning")  # a weak f64 that is left unbound
@pytest.mark.parametrize("line", lines("pipelines.txt"))
def test_a_pipeline_still_runs_and_keeps_the_values(line, device):
    name, pipeline = line.split()
    status, out, err = command("castwise-opt", SAVED / "ir" / name, "-p", pipeline)
    assert status == 0, err
    assert_computes(cw.compile(out, device=device), function_of(name))
