"""SciPy's functions as array code. They go by their names, so nothing here imports SciPy."""
