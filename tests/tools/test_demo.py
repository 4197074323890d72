import re
import runpy

import pytest
from commands import ROOT
from marks import only


@pytest.mark.parametrize(("rows", "columns"), only([(60, 70)], [(60, 70), (344, 403)]))
def test_the_demo_checks_itself_and_draws_the_rivers(rows, columns, device, tmp_path, capsys):
    image = pytest.importorskip("matplotlib.image")
    demo = runpy.run_path(str(ROOT / "docs/examples/rivers.py"))
    demo["main"](tmp_path / "demo.png", demo["jacksboro"]()[:rows, :columns])
    printed = capsys.readouterr().out
    assert "matches NumPy" in printed
    assert device.name in printed
    assert re.search(r"speed-up +\d+\.\dx", printed)
    picture = image.imread(tmp_path / "demo.png")
    assert picture.shape == (3 * rows - 2, 3 * columns - 2, 4)
    is_water = picture[..., 2] > 2 * picture[..., 1]
    assert 0.005 < is_water.mean() < 0.1
