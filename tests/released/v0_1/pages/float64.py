import numpy as np
import castwise as cw

def drift(x):
    return (x + 1e-9) - x

x = np.ones(8)
assert np.all(cw.jit(drift, fp64="demote")(x) == 0)
assert np.allclose(cw.jit(drift, fp64="emulate")(x), 1e-9, rtol=1e-6, atol=0)
