"""What import-linter cannot see of the rule that imports point down."""

import ast
import graphlib
import pkgutil
import subprocess
import sys

from commands import ROOT

from castwise import passes
from castwise.passes import pipeline

IMPORT_ALL = """
import importlib, importlib.machinery, pkgutil, sys

package, before = sys.argv[1], {}

def content(value):
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return [*items] if isinstance(value, dict | list | set) else [value]

def tables(module):
    found = dict(vars(module))
    for name, value in vars(module).items():
        if isinstance(value, type) and value.__module__ == module.__name__:
            found |= {f"{name}.{key}": item for key, item in vars(value).items()}
    return {name: content(value) for name, value in found.items() if "__" not in name}

def exec_module(loader, module, original=importlib.machinery.SourceFileLoader.exec_module):
    original(loader, module)
    if module.__name__.startswith(package + "."):
        before[module] = tables(module)

importlib.machinery.SourceFileLoader.exec_module = exec_module
for found in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
    if not found.name.endswith("for_jax"):  # those need JAX
        importlib.import_module(found.name)
for module, old in before.items():
    new = tables(module)
    for name in old:
        if list(map(id, old[name])) != list(map(id, new[name])):
            print(f"{module.__name__}.{name}")
"""


def changed_after_their_import(package, folder):
    """The variables and containers of modules and classes that a later import has changed."""
    command = [sys.executable, "-c", IMPORT_ALL, package]
    return subprocess.check_output(command, cwd=folder, text=True).split()


def test_no_import_changes_another_modules_table():
    assert changed_after_their_import("castwise", ROOT) == []


def test_a_table_that_is_filled_from_above_is_found(tmp_path):
    (package := tmp_path / "sample").mkdir()
    (package / "low.py").write_text("TABLE = {}\nHOOK = None\nclass Base:\n    kinds = []")
    (package / "high.py").write_text(
        "from sample import low\nlow.TABLE[1] = low.HOOK = 2\nlow.Base.kinds.append(3)"
    )
    changed = changed_after_their_import("sample", tmp_path)
    assert changed == ["sample.low.TABLE", "sample.low.HOOK", "sample.low.Base.kinds"]


def test_no_circle_passes_through_a_packages_own_file():
    """import-linter compares siblings, and an `__init__.py` is no sibling of its modules."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "castwise").rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in files else node.module for name in names)

    graph = {name: set(imported(path)) & files.keys() for name, path in files.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # a circle raises, with its path
    assert order.index("castwise.api.calls") < order.index("castwise.api.array")


def test_passes_holds_one_module_for_each_pass_and_nothing_else():
    homes = {name.replace("-", "_"): each for name, each in pipeline.BY_NAME.items()}
    del homes["opencl_pipeline"]
    present = {module.name for module in pkgutil.iter_modules(passes.__path__)}
    # `rewrite` is the path by which the released manual imports the bases of a pass.
    assert present == {*homes, "pipeline", "rewrite"}
    assert [each.__module__ for each in homes.values()] == [f"castwise.passes.{n}" for n in homes]
