"""Installs the package outside the checkout. Its dependencies are this environment's."""

import os
import shutil
import subprocess
import sys

import pytest
from commands import ROOT, environment
from marks import only
from snippets import program_of

pytest.importorskip("hatchling")
pytest.importorskip("build")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    clone, built = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("dist")
    shutil.copytree(ROOT / "castwise", clone / "castwise")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    for link in ("dialects", "passes", "backends", "tools"):
        (clone / link).symlink_to(f"castwise/{link}")
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", clone)
    for words in ("init", "add .", "commit --no-gpg-sign -m test"):
        run(*git, *words.split())
    run(sys.executable, "-m", "build", "--no-isolation", "--sdist", "--wheel", "-o", built, clone)
    (wheel,), (sdist,) = built.glob("*.whl"), built.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize("origin", only(["wheel"], ["wheel", "sdist", "git"]))
def test_an_installed_copy_runs_the_readme(origin, origins, tmp_path):
    site = tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, origins[origin])

    def modules(root):
        return {path.relative_to(root) for path in root.glob("castwise/**/*.py")}

    assert modules(site) == modules(ROOT)
    assert (site / "castwise/py.typed").exists()
    assert {path.name for path in (site / "bin").iterdir()} == {"castwise", "castwise-opt"}

    example = program_of(ROOT / "README.md")
    assert "jit" in example
    (tmp_path / "example.py").write_text(example + "import castwise\nprint(castwise.__file__)\n")
    path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    printed = run(sys.executable, "example.py", cwd=tmp_path, env=environment(PYTHONPATH=path))
    assert printed.splitlines()[-1] == str(site / "castwise/__init__.py")
