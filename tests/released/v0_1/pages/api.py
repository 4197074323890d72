import numpy as np
import castwise as cw


@cw.jit
def padded(x):
    out = np.zeros(len(x) + 2)
    out[1:-1] = x
    return out

x = np.ones(3, np.float32)
assert padded(x).dtype == np.float32


scale = np.ones(3, np.float32)
scaled = cw.jit(lambda x: x * scale)
assert scaled(x)[0] == 1
scale[0] = 5
assert scaled(x)[0] == 5


text = cw.jit(lambda x: x * x).lower(x).ir("array")
square = cw.compile(text)
assert square(np.arange(5, dtype=np.float32))[4] == 16


try:
    cw.jit(lambda x: x[7])(x)
except IndexError as error:
    assert isinstance(error, cw.Error) and error.place.line > 0
