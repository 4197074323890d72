"""SciPy's functions that follow the array API, and so can run on traced arrays as they are."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.numpy import makers
from castwise.frontend.python import classes
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing.scalars import HostScalar

_DRAWING = frozenset(("rng", "random_state", "seed", "rvs"))
"""A function with one of these parameters draws random numbers."""
_DATA = (np.ndarray, list, tuple, dict)
_DECORATED = frozenset(("axis", "nan_policy", "keepdims"))
"""The parameters that `scipy.stats` adds by a decorator, which does nothing for traced arrays."""
HEED_THEIR_AXIS = frozenset(
    """alexandergovern bartlett chisquare circmean circstd circvar combine_pvalues
    differential_entropy entropy gmean gstd jarque_bera kstat kstatvar kurtosis kurtosistest moment
    normaltest power_divergence sem skew skewtest tmax tmean tmin trim_mean tsem tstd ttest_1samp
    ttest_ind ttest_rel tvar variation""".split()  # noqa: SIM905
)
"""Others may count on that decorator to move the axis to the end, and work along the wrong one."""


def is_enabled_for(function: Any) -> bool:
    return bool(os.environ.get("SCIPY_ARRAY_API")) and type(function) is FunctionType


def is_pure(function: Any, held: Sequence[Any]) -> bool:
    """Whether neither the function nor an object among its arguments may draw random numbers."""
    data = (is_stand_in(x) or classes.is_plain(x) or type(x) in _DATA for x in held)
    return all(data) and _DRAWING.isdisjoint(inspect.signature(function).parameters)


def check_axis(function: Any, held: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    name, axis = function.__name__, keywords.get("axis")
    if name in HEED_THEIR_AXIS or not inspect.signature(function).parameters.keys() >= _DECORATED:
        return
    if any(getattr(each, "ndim", 0) > 1 for each in held) and axis != -1:
        raise TraceError(
            f"scipy.stats.{name} may ignore the axis of a traced array; "
            "move that axis to the end, and pass axis=-1"
        )


def passed(value: Any) -> Any:
    """An argument. SciPy refuses arrays of two namespaces, and tests the types of numbers."""
    if type(value) is HostScalar:
        return value.forced()
    return makers.asarray(value) if type(value) is np.ndarray else value
