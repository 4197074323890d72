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
import pytest
from scipy import stats
from tracing import run, traced

from castwise.frontend.scipy.portable import HEED_THEIR_AXIS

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

def parts(result):
    return list(result) if isinstance(result, tuple) else getattr(result, "pvalue", result)

positive = abs(x).T
for name in HEED_THEIR_AXIS:
    function, given = getattr(stats, name), [positive / 4]
    given += [positive**2] * (name in ("alexandergovern", "bartlett", "ttest_ind", "ttest_rel"))
    number = [0.1] * (name in ("trim_mean", "ttest_1samp"))
    found = run(lambda *x: parts(function(*x, *number, axis=0)), *given)
    np.testing.assert_allclose(found, parts(function(*given, *number, axis=0)), 1e-9, 1e-12)
with pytest.raises(TypeError, match="kruskal may ignore the axis"):
    run(lambda x: stats.kruskal(x, x + 1).pvalue, x)
found = run(lambda x: stats.kruskal(x, x + 1, axis=-1).pvalue, x)
np.testing.assert_allclose(found, stats.kruskal(x, x + 1, axis=-1).pvalue)
constant = x[0] ** 2
np.testing.assert_allclose(run(lambda x: stats.zmap(x, constant), x[1]), stats.zmap(x[1], constant))

assert traced(lambda x: x + stats.norm.rvs(), x).program.volatile
resampled = lambda x: stats.monte_carlo_test(x[0], lambda size: np.ones(size), np.mean).pvalue
assert traced(lambda y: y + resampled(x), x).program.volatile
"""


@pytest.mark.long
def test_scipys_portable_functions_compile(tmp_path):
    (script := tmp_path / "script.py").write_text(TRACED)
    settings = {"SCIPY_ARRAY_API": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, script], env=os.environ | settings, check=True)
