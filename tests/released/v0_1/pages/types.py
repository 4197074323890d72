import numpy as np
import castwise as cw

x, n = np.ones(4, np.float32), np.arange(4)
assert cw.jit(np.multiply)(x, n).dtype == np.float32
assert cw.jit(lambda x: x * np.sqrt(2 / np.pi))(x).dtype == np.float32

hundred, out = np.full(4, 100, np.int8), np.zeros(4, np.int64)
assert cw.jit(lambda a, out: np.multiply(a, a, out=out))(hundred, out)[0] == 16
assert cw.jit(lambda a: np.multiply(a, a, dtype=np.int64))(hundred)[0] == 10000
