"""Fills a folder with what a release shows and writes. Run it once, when that release is made.

    PYTHONPATH=CHECKOUT python record.py CHECKOUT FOLDER

FOLDER starts with `saved_functions.py` and `commands/model.py`. No file that exists is replaced.
"""

import contextlib
import os
import pickle
import re
import sys
import tempfile
import types
from pathlib import Path

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

import castwise as cw
from castwise.dialects import text

sys.path.append(str(Path(__file__).parents[1] / "support"))
from commands import command
from snippets import program_of

CHECKOUT, FOLDER = (Path(each).resolve() for each in sys.argv[1:])


def keep(name, content):
    path = FOLDER / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (CHECKOUT / page).read_text())


def record_the_manual():
    for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")):
        if program := program_of(page).strip():
            keep(f"pages/{page.stem}.py", re.sub(r"\n{4,}", "\n\n\n", program) + "\n")
    for example in CHECKOUT.glob("docs/examples/*.py"):
        keep(f"examples/{example.name}", example.read_text())
    shown = blocks("docs/tools.md", "sh") + blocks("docs/performance.md", "sh")
    keep("commands/lines.sh", "".join(shown))
    keep("commands/scale.mlir", *blocks("docs/tools.md", "mlir"))
    keep("commands/loss.mlir", *blocks("docs/reference.md", "mlir"))
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        options = "--workloads scale_half --peers numpy --size 4096 --quiet --json"
        assert command("castwise", "bench", *options.split(), report).status == 0
        keep("commands/gpu.json", report.read_text())


def record_ir(user):
    def lowered(function, target, jitted=None):
        return (jitted or cw.jit(function)).lower(*user.ARGUMENTS[function], target=target)

    programs = {
        "slope": lowered(user.slope, "minimal", cw.grad(user.cubes)),
        "drift": lowered(user.drift, "apple-m", cw.jit(user.drift, fp64="emulate")),
        "relax": lowered(user.relax, "minimal"),
        "weighted": lowered(user.weighted, "minimal"),
        "total": lowered(user.total, "apple-m"),
    }
    for name, program in programs.items():
        for level in ("array", "kernel", "ocl"):
            keep(f"ir/{name}.{level}.mlir", program.ir(level))
        keep(f"manifests/{name}.json", program.manifest.to_json() + "\n")
    keep("ir/slope.array.traced.mlir", text.render(programs["slope"].module()))
    keep("ir/mixed.array.traced.mlir", text.render(lowered(user.mixed, "minimal").module()))
    for name in ("lookup.array", "relax.array", "total.kernel", "total.ocl"):
        generic = command("castwise-opt", FOLDER / f"ir/{name}.mlir", "--print-op-generic")
        keep(f"ir/{name}.generic.mlir", generic.out)


def record_pipelines(user):
    """Each pass alone, and all passes but one, wherever the rest of the way down still works."""
    names = re.findall(r"(?m)^### `([a-z0-9-]+)`", (CHECKOUT / "docs/reference.md").read_text())
    every = [name for name in names if name != "opencl-pipeline"]
    shortened = [[name for name in every if name != left_out] for left_out in every]
    alone = [[name] for name in names]
    tried = {
        "mixed.array.traced": [every, *shortened, *(["promote-types", name] for name in every[1:])],
        "total.array": [*alone, ["bind-scalars", "fuse", "schedule", "lower-to-opencl"]],
        "total.kernel": alone,
        "total.ocl": alone,
    }
    working = []
    for name, pipelines in tried.items():
        function = getattr(user, name.partition(".")[0])
        arguments = user.ARGUMENTS[function]
        for pipeline in map(",".join, pipelines):
            done = command("castwise-opt", f"ir/{name}.mlir", "-p", pipeline)
            with contextlib.suppress(cw.Error):
                if not done.status:
                    np.testing.assert_equal(cw.compile(done.out)(*arguments), function(*arguments))
                    working.append(f"{name}.mlir {pipeline}\n")
    keep("commands/pipelines.txt", "".join(working))


def as_tuples(task):
    """Dask's own classes change between its versions. Its graphs of plain tuples do not."""
    if isinstance(task, Task):
        assert not task.kwargs
        return (task.func, *map(as_tuples, task.args))
    return task.key if isinstance(task, TaskRef) else task


@cw.jit(fast_math=True)
def in_a_script(a, b):
    return a + b


def record_pickles(user):
    def blocks_of(x):
        tasks = {("x", k, 0): part for k, part in enumerate(np.split(x, 2))}
        return da.Array(tasks, "x", ((len(x) // 2,) * 2, x.shape[1:]), x.dtype)

    lazy = cw.jit(user.centred)(blocks_of(user.small(0, 6, 2)))
    graph = {key: as_tuples(task) for key, task in dict(lazy.dask).items()}
    saved = {
        "arrays": {name: cw.asarray(values) for name, values in user.ARRAYS.items()},
        "by_name": user.named,
        "of_a_script": in_a_script,
        "with_options": cw.jit(user.add, promotion="numpy", fp64="emulate", fast_math=True),
        "with_a_device": cw.jit(user.add, device="some-device"),
        "ufunc": cw.jit(np.add),
        "method": user.Layer(cw.asarray(np.float32([1, 2, 3]))).forward,
        "grad": cw.grad(user.cubes),
        "value_and_grad": cw.value_and_grad(cw.jit(user.cubes), argnums=(0, 1)),
        "compiled": cw.compile((FOLDER / "ir/relax.array.mlir").read_text()),
        "dask": (graph, lazy.name, lazy.chunks, lazy.dtype),
    }
    for name, value in saved.items():
        keep(f"pickles/{name}.pickle", pickle.dumps(value, protocol=4))


def main():
    os.chdir(FOLDER)
    user = sys.modules["saved_functions"] = types.ModuleType("saved_functions")
    # Compiled under a bare file name, which is what the IR's locations then hold.
    exec(compile(Path("saved_functions.py").read_text(), "saved_functions.py", "exec"), vars(user))
    record_the_manual()
    record_ir(user)
    record_pipelines(user)
    record_pickles(user)


main()
