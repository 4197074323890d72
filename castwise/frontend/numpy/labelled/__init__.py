"""pandas and xarray objects in a trace: their library's answer, or an error that says why not.

The kernels see plain arrays. The trace keeps each value's labels beside it, applies the library's
defaults, and has the host compare labels again in every call. What the library itself rejects and
NumPy accepts, such as `series[:, None]`, is done as by NumPy, and gives an array without labels.
"""

from castwise.frontend.numpy.labelled.labels import carrier, signature
from castwise.frontend.numpy.labelled.rules import minding_labels
from castwise.frontend.numpy.labelled.tracer import LabelledTracer, argument, labelled_like, lifted

__all__ = [
    "LabelledTracer",
    "argument",
    "carrier",
    "labelled_like",
    "lifted",
    "minding_labels",
    "signature",
]
