"""scikit-learn and SciPy on `cw.Array`: NumPy's results, computed on the device."""

import json
import os
import subprocess
import sys

import library_cases
import pytest
from commands import ROOT
from library_cases import lines

FEW = 40
"""A library's own solver may take so many numbers to the host: parameters, but never data."""


def reports(dtype, sources):
    command = [sys.executable, ROOT / "tests" / "support" / "run_libraries.py", dtype, *sources]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CASTWISE_VERIFY": "0"}
    printed = subprocess.check_output(command, env=settings, text=True).splitlines()
    return dict(zip(sources, map(json.loads, printed), strict=True))


def check(dtype, sources, most_downloaded):
    found = reports(dtype, sources)
    assert {source: each["wrong"] for source, each in found.items() if each["wrong"]} == {}
    assert [source for source, each in found.items() if each["downloaded"] > most_downloaded] == []


def test_five_estimators_and_scipy_take_only_single_numbers_to_the_host(device):
    check("float32", lines(library_cases.FIRST), 1)


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("group", "most_downloaded"),
    [
        *[(group, 1) for group in ("FIRST", "ESTIMATORS", "METRICS", "SCIPY")],
        ("WITH_HOST_SOLVERS", FEW),
        ("THROUGH_THE_HOST", sys.maxsize),
    ],
)
def test_all_cases(group, most_downloaded, dtype, device):
    if dtype == "float64" and not device.target.double:
        pytest.skip("the device has no double")
    check(dtype, lines(getattr(library_cases, group)), most_downloaded)


TRACED = """
import numpy as np
from scipy import special, stats
from tracing import run, traced

x = np.random.default_rng(0).normal(size=(2, 30))
for function in (
    lambda x: stats.zscore(x, axis=1),
    lambda x: (stats.skew(x, axis=1), stats.kurtosis(x[0]), stats.variation(x[0])),
    lambda x: (stats.gmean(abs(x)), stats.entropy(abs(x[0])), stats.circmean(x[0])),
    lambda x: (stats.ttest_ind(x[0], x[1]).pvalue, stats.pearsonr(x[0], x[1]).pvalue),
):
    assert not traced(function, x).program.volatile
    for found, expected in zip(run(function, x), function(x), strict=True):
        np.testing.assert_allclose(found, expected, 1e-10)

assert traced(lambda x: x + stats.norm.rvs(), x).program.volatile
resampled = lambda x: stats.monte_carlo_test(x[0], lambda size: np.ones(size), np.mean).pvalue
assert traced(lambda y: y + resampled(x), x).program.volatile
"""


@pytest.mark.long
def test_scipys_portable_functions_compile(tmp_path):
    (script := tmp_path / "script.py").write_text(TRACED)
    settings = {"SCIPY_ARRAY_API": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, script], env=os.environ | settings, check=True)
