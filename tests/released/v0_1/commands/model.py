import numpy as np


def loss(gain, done):
    return np.sum(gain * (1 - done))


def step(weights, slope, rate):
    return {"weights": weights - rate * slope}
