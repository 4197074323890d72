"""All of SciPy that can be traced, by public name."""

import numpy as np

from castwise.frontend.numpy.catalogue import WITH_NUMBERS
from castwise.frontend.numpy.uncompacted import sparing_compaction
from castwise.frontend.scipy import (
    banded_matrices,
    dense_matrices,
    distances,
    exponentials,
    fft,
    normal,
    signal,
    sparse,
    ufuncs,
)
from castwise.frontend.scipy.ndimage import boxes, linear, ranks, sampling
from castwise.frontend.tracing.library import Library

SCIPY = Library(
    fft.LIBRARY,
    signal.LIBRARY,
    banded_matrices.LIBRARY,
    dense_matrices.LIBRARY,
    boxes.LIBRARY,
    distances.LIBRARY,
    exponentials.LIBRARY,
    linear.LIBRARY,
    normal.LIBRARY,
    ranks.LIBRARY,
    sampling.LIBRARY,
    sparse.LIBRARY,
)

_FUNCTIONS = Library(WITH_NUMBERS)
_FUNCTIONS[np.ufunc] = ufuncs.apply_ufunc
WITH_SCIPYS_UFUNCS = sparing_compaction(_FUNCTIONS)
"""What a tracer dispatches on. SciPy's other functions do not ask their operands."""
