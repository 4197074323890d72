import numpy as np
import castwise as cw

@cw.jit
def loss(gain, done):                 # float32, bool
    return np.sum(gain * (1 - done))  # float32, in one pass over memory; NumPy makes it float64

gain = np.linspace(0, 1, 100_000, dtype=np.float32)
done = gain > 0.9

assert loss(gain, done).dtype == np.float32
assert cw.grad(loss)(gain, done).dtype == np.float32
print(cw.explain(loss, gain, done))   # each line's dtypes and casts, then the kernels
