import re

import pytest
from commands import ROOT, command

from castwise.dialects import text
from castwise.tools import reference


def test_the_page_is_current():
    saved = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert saved == reference.page(), "run python -m castwise.tools.reference > docs/reference.md"


def test_every_op_is_on_the_page_with_a_meaning():
    page = reference.page()
    for op in (op for dialect in text.DIALECTS for op in dialect.operations):
        assert re.search(rf"\n\| `{op.name}\b.*\| [^|]+ \|\n", page), op.name


@pytest.mark.parametrize("page", ["reference.md", "tools.md"])
def test_the_ir_on_a_page_compiles(page):
    (source,) = re.findall(r"(?s)```mlir\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"))
    status, out, err = command(
        "castwise-opt", "-p", "opencl-pipeline", "-t", "opencl", stdin=source
    )
    assert (status, err) == (0, "")
    assert "__kernel" in out
