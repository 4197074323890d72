"""Particles, differential equations and iterative estimates."""

import math

import numpy as np

from castwise.tools.bench.programs.program import Array, Programs

PROGRAMS = Programs()


def pull(position: Array, mass: Array) -> Array:
    offset = position[None, :, :] - position[:, None, :]
    strength = mass / (np.sum(offset**2, axis=2) + 0.01) ** 1.5
    return np.sum(offset * strength[:, :, None], axis=1)


@PROGRAMS.add(
    lambda r, n, steps: (*r.standard_normal((2, n, 3)), r.random(n) / n, steps), (200, 100), (7, 19)
)
def n_body(position: Array, velocity: Array, mass: Array, steps: int, dt: float = 0.01) -> Array:
    energy = np.empty(steps)
    acceleration = pull(position, mass)
    for t in range(steps):
        velocity += dt / 2 * acceleration
        position += dt * velocity
        acceleration = pull(position, mass)
        velocity += dt / 2 * acceleration
        energy[t] = 0.5 * np.sum(mass[:, None] * velocity**2)
    return energy


@PROGRAMS.add(lambda r, n: (8 * r.random((n, 3)), 8.0, 3.0), (300,), (19,))
def pair_forces(position: Array, box: float, cutoff: float) -> tuple[Array, float]:
    force, energy = np.zeros_like(position), 0.0
    for i in range(len(position)):
        for j in range(i):
            d = position[i] - position[j]
            d -= box * np.rint(d / box)
            squared = d[0] ** 2 + d[1] ** 2 + d[2] ** 2
            if squared > cutoff**2:
                continue
            repulsion = math.exp(-squared)
            energy += repulsion
            force[i] += 2 * repulsion * d
            force[j] -= 2 * repulsion * d
    return force, energy


def oscillator(y: Array) -> Array:
    return np.array([y[1], 2 * (1 - y[0] ** 2) * y[1] - y[0]])


@PROGRAMS.add(lambda r, end: (np.array([2.0, 0.0]), float(end)), (200,), (1,))
def adaptive_steps(y: Array, end: float, tolerance: float = 1e-3) -> tuple[Array, int]:
    """Heun's method, with Euler's as the estimate of its error."""
    t, h, rejected = 0.0, 0.1, 0
    while t < end:
        h = min(h, end - t)
        slope = oscillator(y)
        correction = h / 2 * (oscillator(y + h * slope) - slope)
        error = np.abs(correction).max()
        if error <= tolerance:
            t, y = t + h, y + h * slope + correction
            if error < tolerance / 8:
                h *= 2
        else:
            h, rejected = h / 2, rejected + 1
    return y, rejected


class String:
    """A damped string, fixed at both ends."""

    def __init__(self, shape: Array) -> None:
        self.height, self.speed = shape, np.zeros_like(shape)
        self.time, self.dt = 0.0, 0.5

    def step(self) -> None:
        bend = self.height[2:] - 2 * self.height[1:-1] + self.height[:-2]
        self.speed[1:-1] += self.dt * (bend - 0.001 * self.speed[1:-1])
        self.height = self.height + self.dt * self.speed
        self.time += self.dt


@PROGRAMS.add(lambda r, n, steps: (String(r.random(n)), steps), (5000, 5000), (21, 25))
def plucked_string(string: String, steps: int) -> Array:
    heard = []
    for _ in range(steps):
        string.step()
        heard.append(string.height[10])
    return np.array(heard)


@PROGRAMS.add(lambda r, n: (6 * r.random(n), 0.9 * r.random(n)), (50_000,), (23,))
def kepler(mean_anomaly: Array, eccentricity: Array) -> Array:
    out = np.empty_like(mean_anomaly)
    for k in range(len(out)):
        m, e = mean_anomaly[k], eccentricity[k]
        angle = m if e < 0.8 else math.pi
        while True:
            step = (angle - e * math.sin(angle) - m) / (1 - e * math.cos(angle))
            angle -= step
            if abs(step) < 1e-6:
                break
        out[k] = angle
    return out


@PROGRAMS.add(
    lambda r, n: (np.add.outer(np.linspace(-1.2, 1.2, n) * 1j, np.linspace(-1.6, 1.6, n)), 60),
    (400,),
    (9,),
)
def julia_by_masks(z: Array, limit: int) -> Array:
    z, counts = z.copy(), np.zeros(z.shape, np.int64)
    for n in range(limit):
        inside = np.abs(z) < 2
        counts[inside] = n
        z[inside] = z[inside] ** 2 + (-0.4 + 0.6j)
    return counts


@PROGRAMS.add(lambda r, n: (r.standard_normal(n).cumsum(),), (10_000,), (23,))
def kalman(readings: Array) -> Array:
    advance = np.array([[1.0, 0.1], [0.0, 1.0]])
    state, spread = np.zeros(2), np.eye(2)
    track = np.empty((len(readings), 2))
    for t, reading in enumerate(readings):
        state = advance @ state
        spread = advance @ spread @ advance.T + 0.01 * np.eye(2)
        gain = spread[:, 0] / (spread[0, 0] + 0.5)
        state = state + gain * (reading - state[0])
        spread = spread - np.outer(gain, spread[0])
        track[t] = state
    return track


@PROGRAMS.add(lambda r, n, k: (r.standard_normal((n, 4)), k), (10_000, 8), (40, 3))
def k_means(points: Array, k: int) -> tuple[Array, Array]:
    centres, labels = points[:k].copy(), np.full(len(points), -1)
    for _ in range(30):
        nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        if (nearest == labels).all():
            break
        labels = nearest
        for c in range(k):
            members = labels == c
            if members.any():
                centres[c] = (points * members[:, None]).sum(axis=0) / members.sum()
    return centres, labels


@PROGRAMS.add(
    lambda r, n, batch: (r.standard_normal((n, 20), np.float32), r.random(n, np.float32), batch),
    (20_000, 32),
    (70, 4),
)
def minibatch_descent(x: Array, y: Array, batch: int) -> Array:
    weights = np.zeros(x.shape[1], np.float32)
    for epoch in range(10):
        rate = 0.5 / (1 + epoch)
        for start in range(0, len(x), batch):
            rows, wanted = x[start : start + batch], y[start : start + batch]
            guess = 1 / (1 + np.exp(-(rows @ weights)))
            weights -= rate * (rows.T @ (guess - wanted)) / len(rows)
    return weights
