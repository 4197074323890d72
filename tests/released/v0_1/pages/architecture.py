import numpy as np
import castwise as cw

@cw.jit
def centre(x):
    return x - x.sum(axis=1, keepdims=True)

lowered = centre.lower(np.empty((1000, 256), np.float16), target="nvidia")
print(lowered.ir("array"), lowered.ir("kernel"), lowered.ir("ocl"), lowered.source)
assert len(lowered.kernels) == 1


def source(rows, columns):
    return centre.lower(np.empty((rows, columns), np.float16), target="nvidia").source

assert source(5000, 256) == lowered.source != source(1000, 255)
