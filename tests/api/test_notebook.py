"""A real notebook, run by a Jupyter kernel."""

import os

import nbclient
import nbformat
from commands import ROOT, environment

CELLS = {
    "start": "import numpy as np\nimport castwise as cw\nx = np.arange(4, dtype=np.float32)",
    "helper": "def helper(x):\n    return x + 1",
    "function": "@cw.jit\ndef model(x):\n    return helper(x) * 2  # <b>$x$",
    "first": "model(x).tolist()",
    "new helper": "def helper(x):\n    return x + 10",
    "with the new helper": "model(x).tolist()",
    "new function": "@cw.jit\ndef model(x):\n    return helper(x) * 3  # <b>$x$",
    "with the new function": "model(x).tolist()",
    "old helper": "def helper(x):\n    return x + 1",
    "with the old helper": "model(x).tolist()",
    "explain": "cw.explain(model, x)",
    "profile": "cw.profile(model, x)",
    "pick": "@cw.jit\ndef pick(x, at):\n    return x[at]",
    "error": "pick(x, np.array([0, 9]))",
}


def test_redefined_cells_explain_profile_and_errors(device, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    folders = {name: str(tmp_path) for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    client = nbclient.NotebookClient(notebook, timeout=300, allow_errors=True)
    client.execute(env=environment(PYTHONPATH=path, CASTWISE_TRACEBACK="", **folders), cwd=tmp_path)
    outputs = {name: cell.outputs for name, cell in zip(CELLS, notebook.cells)}
    (error,) = outputs.pop("error")
    assert {each.output_type for cell in outputs.values() for each in cell} == {"execute_result"}
    shown = {name: cell[0].data for name, cell in outputs.items() if cell}

    assert shown["first"]["text/plain"] == "[2.0, 4.0, 6.0, 8.0]"
    assert shown["with the new helper"]["text/plain"] == "[20.0, 22.0, 24.0, 26.0]"
    assert shown["with the new function"]["text/plain"] == "[30.0, 33.0, 36.0, 39.0]"
    assert shown["with the old helper"]["text/plain"] == "[3.0, 6.0, 9.0, 12.0]"

    for report in (shown["explain"], shown["profile"]):
        for form in report.values():
            assert "model_k0" in form and "Cell In[7]:3" in form and "helper(x) * 3" in form
        assert "<table>" in report["text/html"] and "# &lt;b&gt;" in report["text/html"]

    frames = error.traceback[2:-1]
    assert "out of" in error.evalue and len(frames) == 2
    assert "In[14]" in frames[0] and "In[13]" in frames[1]
