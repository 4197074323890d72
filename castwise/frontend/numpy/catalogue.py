"""All of NumPy that can be traced."""

from castwise.frontend.numpy import (
    gathers,
    indexing,
    joining,
    makers,
    matrices,
    padding,
    pointwise,
    products,
    reductions,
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
    indexing.LIBRARY,
    joining.LIBRARY,
    makers.LIBRARY,
    matrices.LIBRARY,
    padding.LIBRARY,
    pointwise.LIBRARY,
    products.LIBRARY,
    reductions.LIBRARY,
    repeating.LIBRARY,
    searching.LIBRARY,
    statistics.LIBRARY,
    stencils.LIBRARY,
    ufuncs.LIBRARY,
    views.LIBRARY,
)
