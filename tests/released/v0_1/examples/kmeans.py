"""Lloyd's k-means. The array of offsets from every point to every centre is never stored."""

import numpy as np

import castwise as cw


def step(points, centres):
    distances = np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
    labels = np.argmin(distances, axis=1)
    members = labels[:, None] == np.arange(len(centres))
    counts = np.sum(members, axis=0)[:, None]
    means = (members.T @ points) / np.maximum(counts, 1).astype(points.dtype)
    return np.where(counts > 0, means, centres), labels


def run(jit=cw.jit, count=6000, steps=10):
    random = np.random.default_rng(0)
    sources = np.array([[-4, 0], [4, 1], [0, 5]])
    points = (sources[np.arange(count) % 3] + random.normal(size=(count, 2))).astype(np.float32)
    centres, advance = points[:3], jit(step)
    for _ in range(steps):
        centres, _ = advance(points, centres)
    return centres


if __name__ == "__main__":
    print("Centres:", run().round(2), sep="\n")
