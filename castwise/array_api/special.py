"""The functions of `scipy.special` that castwise compiles. The standard has no such extension.

Under `SCIPY_ARRAY_API=1`, SciPy looks for them here before it turns to NumPy on the host.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from castwise.array_api.operands import AnyArray, array, is_scalar
from castwise.errors import AttributeMissingError
from castwise.frontend.scipy import names, ufuncs
from castwise.tracebacks import entry


@entry
def _apply(ufunc: np.ufunc, /, *operands: Any, **options: Any) -> AnyArray:
    given = [each if is_scalar(each) else array(each, operands) for each in operands]
    if all(map(is_scalar, given)):
        given = list(map(array, given))
    return ufunc(*given, **options)


def __getattr__(name: str) -> Any:
    if name in ufuncs.COMPILED:
        found = names.ufunc_in(getattr(importlib.import_module("scipy.special"), name, None))
        if isinstance(found, np.ufunc):
            return functools.partial(_apply, found)
    raise AttributeMissingError(f"castwise does not compile scipy.special.{name}")
