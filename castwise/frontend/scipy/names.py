"""Finds the public names of an object of SciPy's, in the modules that the user has imported."""

from __future__ import annotations

import sys
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from castwise.frontend.python import classes

_MODULES = """
    special ndimage linalg linalg.lapack linalg.blas linalg.interpolative fft fftpack signal
    signal.windows stats stats.mstats spatial spatial.distance sparse sparse.linalg sparse.csgraph
    integrate interpolate optimize optimize.elementwise differentiate cluster.vq cluster.hierarchy
"""
_PUBLIC = tuple(f"scipy.{name}" for name in _MODULES.split())


def is_scipys(kind: type) -> bool:
    return str(kind.__module__).startswith("scipy.") and not classes.is_users(kind)


def is_sparse_class(kind: type) -> bool:
    """Such as `csr_array` or `dia_matrix`."""
    name = kind.__name__
    return name.endswith(("_array", "_matrix")) and _variables("scipy.sparse").get(name) is kind


def _is_compiled_function(value: Any) -> bool:
    """Whether it is a routine of LAPACK's or BLAS's, or a transform of `scipy.fft`."""
    kind = type(value)
    return (kind.__module__, kind.__name__) in (("builtins", "fortran"), ("uarray", "_Function"))


def _distribution_name(value: Any) -> str | None:
    """`"norm"` for `scipy.stats.norm`, and so on."""
    if not is_scipys(type(value)) or type(name := getattr(value, "name", None)) is not str:
        return None
    return name if _variables("scipy.stats").get(name) is value else None


def is_frozen_normal(value: Any) -> bool:
    """Whether it is what `scipy.stats.norm(loc, scale)` gives."""
    if not (is_scipys(type(value)) and type(value).__name__ == "rv_continuous_frozen"):
        return False
    return type(value.dist) is type(_variables("scipy.stats").get("norm"))


def unfrozen(method: Any) -> Any:
    """For `norm(loc, scale).cdf`, it is `norm.cdf`. Else None."""
    if type(method) is not MethodType or not is_frozen_normal(method.__self__):
        return None
    return getattr(_variables("scipy.stats")["norm"], method.__name__, None)


def _variables(module: str) -> dict[str, Any]:
    return getattr(sys.modules.get(module), "__dict__", {})


def ufunc_in(function: Any) -> Any:
    """The ufunc that `SCIPY_ARRAY_API=1` has wrapped in `function`, or else `function`."""
    if type(function) is FunctionType and function.__module__ == "scipy.special":
        inner = vars(function).get("__wrapped__")
        return inner if type(inner) is np.ufunc else function
    return function


def is_fixed(value: Any) -> bool:
    """Whether it is an object of SciPy's that serves as a function does, and so holds no state."""
    return _is_compiled_function(value) or _distribution_name(value) is not None


def _is_behind(function: Any, public: Any) -> bool:
    """`SCIPY_ARRAY_API=1` wraps a function, and old paths such as `ndimage.filters` miss that."""
    inner = vars(public).get("__wrapped__") if type(public) is FunctionType else None
    return function is public or (inner is not None and function is inner)


def names_of(function: Any) -> list[str]:
    """Such as `scipy.ndimage.sobel`. A function that has aliases goes by its `__name__` alone."""
    if "scipy" not in sys.modules:
        return []
    if type(function) is MethodType:
        owner = _distribution_name(function.__self__)
        return [f"scipy.stats.{owner}.{function.__name__}"] if owner else []
    if owner := _distribution_name(function):
        return [f"scipy.stats.{owner}"]
    if classes.is_users(type(function)):
        return []
    if not str(getattr(function, "__module__", None) or "scipy").startswith("scipy"):
        return []
    # The name of a routine of LAPACK's reads "function dgtsv".
    name = str(getattr(function, "__name__", "")).rpartition(" ")[2]
    found = ((module, _variables(module).get(name)) for module in _PUBLIC)
    return [f"{module}.{name}" for module, each in found if _is_behind(function, each)]
