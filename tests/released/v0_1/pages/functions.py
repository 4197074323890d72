import numpy as np
import castwise as cw

def loss(gain, done):
    return np.sum(gain * (1 - done))

gain, done = np.float32([1, 2, 3]), np.array([False, True, False])
slope = cw.grad(loss)(gain, done)
assert slope.dtype == np.float32 and slope.tolist() == [1, 0, 1]


def error(model, x):
    return np.mean((model["scale"] * x + model["shift"]) ** 2)

model = {"scale": np.float32(2), "shift": np.zeros(3, np.float32)}
value, (by_model, by_x) = cw.value_and_grad(error, argnums=(0, 1))(model, gain)
assert by_model["shift"].shape == (3,)

curvature = cw.grad(cw.grad(np.sin))(np.float32(1))
assert np.isclose(curvature, -np.sin(1))


squares, pullback = cw.vjp(np.square, gain)
(by_gain,) = pullback(np.float32([1, 0, 1]))
assert by_gain.tolist() == [2, 0, 6]
