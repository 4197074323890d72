"""Runs calls of scikit-learn and SciPy on `cw.Array` and on NumPy's arrays, and says what differs.

SciPy reads `SCIPY_ARRAY_API` when it is imported, so this is a script. It takes a dtype and the
calls' source, and prints a line of JSON for each.
"""

import importlib
import json
import math
import os
import sys
import traceback
import warnings
from unittest import mock

os.environ["SCIPY_ARRAY_API"] = "1"

import numpy as np
import sklearn

import castwise as cw
from castwise import array_api
from castwise.runtime.data import DeviceData

MODULES = """
    sklearn.calibration sklearn.decomposition sklearn.discriminant_analysis sklearn.linear_model
    sklearn.kernel_approximation sklearn.metrics sklearn.metrics.pairwise sklearn.mixture
    sklearn.model_selection sklearn.naive_bayes sklearn.pipeline sklearn.preprocessing
    scipy.cluster.hierarchy scipy.cluster.vq scipy.differentiate scipy.fft scipy.integrate
    scipy.interpolate scipy.linalg scipy.ndimage scipy.optimize scipy.optimize.elementwise
    scipy.signal scipy.spatial.transform scipy.special scipy.stats
"""
METHODS = """
    transform predict predict_proba predict_log_proba decision_function score_samples
"""
ROWS = 120


def data(dtype):
    rng = np.random.default_rng(0)
    labels = np.arange(ROWS) % 3
    X = rng.normal(size=(ROWS, 6)) * [3, 2, 1.5, 1, 0.7, 0.5] + 2 * rng.normal(size=(3, 6))[labels]
    Y = X @ rng.normal(size=(6, 2)) * 0.1 + rng.normal(size=(ROWS, 2))
    floats = {"X": X, "Y": Y, "y": Y[:, 0], "u": rng.normal(size=ROWS)}
    floats |= {"w": rng.uniform(0.5, 2, ROWS), "p": rng.uniform(0.05, 0.95, ROWS)}
    floats["holes"] = np.where(rng.random(X.shape) < 0.002, np.nan, X)
    whole = {"labels": labels, "binary": labels % 2, "guesses": rng.integers(0, 3, ROWS)}
    whole["counts"] = rng.integers(0, 9, X.shape)
    return {name: each.astype(dtype) for name, each in floats.items()} | whole


def fitted(estimator, X, *targets, **options):
    """All that an estimator has learnt, and what its methods give."""
    estimator.fit(X.copy(), *targets, **options)
    found = {k: v for k, v in vars(estimator).items() if k.endswith("_") and k[0] != "_"}
    # A factorisation chooses the signs of these, and a solver its number of steps.
    signless = type(estimator).__name__ == "LinearDiscriminantAnalysis"
    found = {k: abs(v) if k == "scalings_" else v for k, v in found.items() if k != "n_iter_"}
    for name in filter(lambda name: hasattr(estimator, name), METHODS.split()):
        found[name] = getattr(estimator, name)(X.copy())
    if hasattr(estimator, "inverse_transform"):
        found["inverse_transform"] = estimator.inverse_transform(found["transform"].copy())
    if hasattr(estimator, "score"):
        found["score"] = estimator.score(X, *targets)
    return found | ({"transform": abs(found["transform"])} if signless else {})


def differences(found, expected, tolerance, path="result"):
    if isinstance(expected, dict | tuple | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            yield from differences(found[key], expected[key], tolerance, f"{path}[{key!r}]")
    elif isinstance(expected, np.ndarray | np.number | float | int):
        if np.ndim(expected) and not isinstance(found, cw.Array):
            yield f"{path} is a {type(found).__name__}"
        found, expected = np.asarray(found), np.asarray(expected)
        scale = np.max(abs(expected), where=np.isfinite(expected), initial=0)
        if found.shape != expected.shape:
            yield f"{path} has the shape {found.shape}, not {expected.shape}"
        elif not np.allclose(found, expected, 0, tolerance * max(scale, 0.01), equal_nan=True):
            yield f"{path} is off by {np.nanmax(abs(found - expected)):.1e} of {scale:.1e}"


def report(source, dtype):
    """What is wrong, and the most elements that one transfer took to the host."""
    modules = {each.rpartition(".")[2]: each for each in MODULES.split()}
    names = {k: importlib.import_module(v) for k, v in modules.items() if f"{k}." in source}
    names["fitted"] = fitted
    with warnings.catch_warnings(action="ignore"):
        expected = eval(source, names | data(dtype) | {"xp": np})
    given = {name: cw.asarray(each) for name, each in data(dtype).items()}
    with (
        mock.patch.object(DeviceData, "download", autospec=True, wraps=None) as download,
        sklearn.config_context(array_api_dispatch=True),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        download.side_effect = DOWNLOAD
        found = eval(source, names | given | {"xp": array_api})
    sizes = [math.prod(call.args[0].shape) for call in download.call_args_list]
    wrong = list(differences(found, expected, 1e-7 if dtype == "float64" else 2e-3))
    wrong += {f"{w.filename}:{w.lineno}: {w.message}" for w in caught if "cw.Array" in str(w)}
    return {"wrong": wrong, "downloaded": max(sizes, default=0)}


DOWNLOAD = DeviceData.download

if __name__ == "__main__":
    for source in sys.argv[2:]:
        try:
            outcome = report(source, sys.argv[1])
        except Exception:
            outcome = {"wrong": [traceback.format_exc()], "downloaded": 0}
        print(json.dumps(outcome), flush=True)
