"""NumPy's functions and methods, written with the tracer's primitives."""
