"""float64 as a pair of float32: the arithmetic behind `legalize-f64` with `fp64="emulate"`."""
