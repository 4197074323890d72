"""Gravity between all pairs of bodies. The step writes into its arguments, as it does in NumPy."""

import numpy as np

import castwise as cw

SOFTENING = 0.1


def step(position, velocity, mass, dt):
    offset = position[None, :, :] - position[:, None, :]
    pull = mass * (np.sum(offset**2, axis=-1) + SOFTENING**2) ** -1.5
    velocity += dt * np.einsum("ij,ijk->ik", pull, offset)
    position += dt * velocity


def run(jit=cw.jit, count=256, steps=20):
    random = np.random.default_rng(0)
    position = random.normal(size=(count, 3)).astype(np.float32)
    velocity = np.zeros_like(position)
    mass = np.full(count, 1 / count, np.float32)
    advance = jit(step)
    for _ in range(steps):
        advance(position, velocity, mass, 0.01)
    return position, velocity


if __name__ == "__main__":
    _, velocity = run()
    print("Top speed:", np.linalg.norm(velocity, axis=1).max())
    print("Momentum, which should stay zero:", velocity.mean(axis=0))
