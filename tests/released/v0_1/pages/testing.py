import numpy as np
import castwise as cw

def mean_sine(x):
    return np.mean(np.sin(x))

x = np.array([17, 39, 61, 83], np.float16)
cw.testing.assert_close(mean_sine(x), mean_sine, x)

exact, bound = cw.testing.error_bound(mean_sine, x)
assert abs(float(mean_sine(x)) - exact) <= bound


def shifted(x):
    far = x + 1000
    return np.exp(far - 1000)

x = np.linspace(0, 1, 5, dtype=np.float32) / 3
wrong = shifted(x) + np.float32([0, 0, 0.01, 0, 0])
try:
    cw.testing.assert_close(wrong, shifted, x)
except AssertionError as error:
    print(error)
