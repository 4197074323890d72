"""Runs every Python block of the README and the manual, with one namespace for each page."""

import re
import runpy

import pytest
from commands import ROOT
from snippets import program_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if program_of(page).strip()], ids=lambda page: page.name
)
def test_the_snippets_run(page, device, tmp_path, monkeypatch):
    script = tmp_path / f"{page.stem}_page.py"  # a real file, so that reports can quote its lines
    script.write_text(program_of(page), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")


def test_only_python_blocks_are_taken_and_keep_their_lines(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("text\n```python\na = 1\n```\n```sh\nls\n```\n  ```python\n  b = a\n  ```\n")
    assert program_of(page).split("\n")[:9] == ["", "", "a = 1", "", "", "", "", "", "b = a"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`(\w+/[\w/]*(?:\.py|\.mlir|/))`", page.read_text(encoding="utf-8"))
    assert [n for n in named if not ((ROOT / n).exists() or (ROOT / "castwise" / n).exists())] == []
