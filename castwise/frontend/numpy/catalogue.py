"""All of NumPy that can be traced."""

from castwise.frontend.numbers import functions, operators
from castwise.frontend.numpy import (
    gathers,
    gufuncs,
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
    searching,
    statistics,
    stencils,
    ufuncs,
    views,
)
from castwise.frontend.tracing.library import Library

NUMPY = Library(
    gathers.LIBRARY,
    gufuncs.LIBRARY,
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
    searching.LIBRARY,
    statistics.LIBRARY,
    stencils.LIBRARY,
    ufuncs.LIBRARY,
    views.LIBRARY,
)
WITH_NUMBERS = Library(NUMPY, functions.LIBRARY, operators.LIBRARY)
