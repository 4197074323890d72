import dask.array as da
import numpy as np
import castwise as cw

@cw.jit
def standardize(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)

x = da.random.default_rng(0).standard_normal((4000, 64), chunks=(1000, 64), dtype=np.float32)
z = standardize(x)          # nothing has been computed
assert z.chunks == x.chunks
assert np.allclose(z.compute().std(axis=0), 1)
