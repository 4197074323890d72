"""Heat spreading from one hot edge of a plate. Each step is one kernel."""

import numpy as np

import castwise as cw


def step(u, rate):
    new = u.copy()
    new[1:-1, 1:-1] += rate * (
        u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    )
    return new


def run(jit=cw.jit, side=128, steps=200):
    plate = np.zeros((side, side), np.float32)
    plate[0] = 100
    advance = jit(step)
    for _ in range(steps):
        plate = advance(plate, 0.2)
    return plate


if __name__ == "__main__":
    print("Temperatures down the middle:", run()[:12, 64].round(1))
