"""`logsumexp`, `softmax` and `log_softmax`."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library

LIBRARY = Library()
implements = LIBRARY.implements


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    x = primitives.asarray(x)
    powers = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return powers / np.sum(powers, axis=axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = primitives.asarray(x)
    peak = np.max(x, axis=axis, keepdims=True)
    shifted = x - np.where(np.isfinite(peak), peak, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))
