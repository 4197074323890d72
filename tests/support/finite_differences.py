"""The oracle for gradients."""

import numpy as np


def numeric_gradient(function, arguments, which, step=1e-6):
    """Central differences of a real scalar. For a complex `x + iy` it is `dL/dx + i dL/dy`."""
    point = np.asarray(arguments[which])
    gradient = np.zeros_like(point)
    for place in np.ndindex(point.shape):
        for direction in (1, 1j) if np.iscomplexobj(point) else (1,):
            values = []
            for sign in (1, -1):
                moved = point.copy()
                moved[place] += sign * step * direction
                values.append(function(*arguments[:which], moved, *arguments[which + 1 :]))
            gradient[place] += direction * (values[0] - values[1]) / (2 * step)
    return gradient


def inner(weights, values):
    """The real inner product under which a vjp is the transpose of the derivative."""
    return np.sum(np.real(np.conj(weights) * values))
