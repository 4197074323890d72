import re
import runpy

import pytest
from commands import ROOT


def test_the_demo_checks_itself_and_draws_the_grid(device, tmp_path, capsys):
    image = pytest.importorskip("matplotlib.image")
    runpy.run_path(str(ROOT / "docs/examples/relief_map.py"))["main"](tmp_path / "demo.png")
    printed = capsys.readouterr().out
    assert "matches NumPy" in printed
    assert device.name in printed
    assert re.search(r"vectors .*float\d", printed)
    assert image.imread(tmp_path / "demo.png").shape == (342, 401, 4)
