"""`numpy.linalg`. `solving` and `spectra` take NumPy's arguments, and the rest are algorithms.

Each algorithm takes stacks of matrices of one floating dtype, none of them empty.
"""
