import numpy as np
import castwise as cw

@cw.jit
def loss(gain, done):
    return np.sum(gain * (1 - done))

random = np.random.default_rng(0)
gain = random.random(100_001, dtype=np.float32)
done = random.random(100_001) < 0.1

value = loss(gain, done)
assert value.dtype == np.float32


assert cw.jit(loss, promotion="numpy").lower(gain, done).ir("array").count("f64")


lowered = loss.lower(gain, done, target="nvidia")  # a named target needs no driver
print(lowered.source)
print(len(lowered.kernels), "launches")
print(cw.explain(loss, gain, done))


@cw.jit
def decay(weights, rate):
    return weights - rate * weights

weights = cw.asarray(gain)
for step in range(100):
    weights = decay(weights, 0.1 / (1 + step))
result = np.asarray(weights)

assert decay.cache_info().traces == 1


@cw.jit
def smooth(u):
    change = np.zeros(u.shape)
    change[1:-1] = u[:-2] - 2 * u[1:-1] + u[2:]
    u += 0.25 * change
    u[u < 0.1] = 0

u = np.array([0, 0, 1, 0, 0], np.float32)
smooth(u)
assert u.tolist() == [0, 0.25, 0.5, 0.25, 0]


@cw.jit
def clipped(x):
    return x if x.max() < 1 else x / x.max()

try:
    clipped(gain)
except cw.Error as error:
    assert "np.where" in str(error)

@cw.jit
def clipped(x):
    return np.where(x.max() < 1, x, x / x.max())


value, gradient = cw.value_and_grad(loss)(gain, done)
assert gradient.dtype == np.float32
assert np.array_equal(gradient, 1 - done)


cw.testing.assert_close(value, loss, gain, done)
