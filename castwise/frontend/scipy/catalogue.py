"""All of SciPy that can be traced, by public name."""

from castwise.frontend.scipy import exponentials
from castwise.frontend.tracing.library import Library

SCIPY = Library(
    exponentials.LIBRARY,
)
