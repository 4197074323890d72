"""NumPy's functions, written with the primitives. Importing this package registers them all."""

from castwise.frontend.numpy import (
    gathers,
    joining,
    matrices,
    padding,
    pointwise,
    products,
    reductions,
    repeating,
    searching,
    statistics,
    stencils,
    views,
)

__all__ = [
    "gathers",
    "joining",
    "matrices",
    "padding",
    "pointwise",
    "products",
    "reductions",
    "repeating",
    "searching",
    "statistics",
    "stencils",
    "views",
]
