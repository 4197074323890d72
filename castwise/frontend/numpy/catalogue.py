"""All of NumPy that can be traced."""

from castwise.frontend.numbers import functions, operators
from castwise.frontend.numpy import (
    gathers,
    gufuncs,
    histograms,
    indexing,
    joining,
    makers,
    matrices,
    padding,
    pointwise,
    products,
    reductions,
    reinterpreting,
    repeating,
    scatters,
    searching,
    segments,
    statistics,
    stencils,
    ufunc_at,
    ufuncs,
    views,
)
from castwise.frontend.tracing.library import Library

NUMPY = Library(
    gathers.LIBRARY,
    gufuncs.LIBRARY,
    histograms.LIBRARY,
    indexing.LIBRARY,
    joining.LIBRARY,
    makers.LIBRARY,
    matrices.LIBRARY,
    padding.LIBRARY,
    pointwise.LIBRARY,
    products.LIBRARY,
    reductions.LIBRARY,
    reinterpreting.LIBRARY,
    repeating.LIBRARY,
    scatters.LIBRARY,
    searching.LIBRARY,
    segments.LIBRARY,
    statistics.LIBRARY,
    stencils.LIBRARY,
    ufunc_at.LIBRARY,
    ufuncs.LIBRARY,
    views.LIBRARY,
)
WITH_NUMBERS = Library(NUMPY, functions.LIBRARY, operators.LIBRARY)
