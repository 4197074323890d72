"""`np.piecewise`: each function gets only the elements for which its condition holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy import makers, on_data
from castwise.frontend.numpy.parameters import is_sequence
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL

LIBRARY = Library()


@on_data.implementer(LIBRARY)(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tracer:
    points = asarray(x)
    is_several = is_sequence(condlist) and (not points.ndim or asarray(condlist[0]).ndim)
    masks = [primitives.cast(each, BOOL) for each in (condlist if is_several else [condlist])]
    if len(funclist) == len(masks) + 1:
        masks.append(
            ~primitives.reduce("logical_or", primitives.interleave(masks), [masks[0].ndim])
        )
    if len(funclist) != len(masks):
        raise ArgumentError("np.piecewise needs a function for each condition, or one more")
    result: Tracer = makers.LIBRARY[np.zeros_like](points)
    for mask, piece in zip(masks, funclist):
        result[mask] = piece(points[mask], *args, **kw) if callable(piece) else piece
    return result
