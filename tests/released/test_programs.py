"""The Python of the release's manual, and its examples, run as they were."""

import runpy
import sys

import pytest
from release import SAVED, every


@pytest.fixture
def run(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["script"])
    return lambda path: runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize("name", every("pages/*.py"))
def test_a_pages_snippets_hold_their_assertions(name, run):
    run(SAVED / "pages" / name)


@pytest.mark.parametrize("name", every("examples/*.py"))
def test_an_example_runs(name, run, capsys):
    run(SAVED / "examples" / name)
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed
