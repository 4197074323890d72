"""A backend of `scipy.fft` that keeps the cosine and sine transforms of a `cw.Array` on its device.

The array API standard lacks them, so SciPy's own backend would compute them on the host.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import Any

from castwise.api import eager
from castwise.api.eager.batches import LazyArray
from castwise.frontend.scipy.catalogue import SCIPY
from castwise.runtime.device_array import DeviceArray
from castwise.tracebacks import entry

_TRANSFORMS = {
    name: SCIPY[f"scipy.fft.{name}"]
    for name in ("dct", "idct", "dctn", "idctn", "dst", "idst", "dstn", "idstn")
}


class _Backend:
    __ua_domain__ = "numpy.scipy.fft"

    def __init__(self, array_class: type[LazyArray]) -> None:
        self._array_class = array_class

    @entry
    def __ua_function__(self, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        x = args[0] if args else kwargs.get("x")
        if not isinstance(x, DeviceArray) or method.__name__ not in _TRANSFORMS:
            return NotImplemented
        return eager.call(self._array_class, _TRANSFORMS[method.__name__], args, kwargs)


def register(array_class: type[LazyArray]) -> None:
    """Only for a user who has asked SciPy to keep each array in its own library."""
    if os.environ.get("SCIPY_ARRAY_API") and importlib.util.find_spec("scipy"):
        importlib.import_module("scipy.fft").register_backend(_Backend(array_class))
