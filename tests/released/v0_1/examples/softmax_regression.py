"""A softmax classifier that trains in float16. Its sums and products accumulate in float32."""

import numpy as np

import castwise as cw


def log_probabilities(model, x):
    scores = x @ model["weights"] + model["bias"]
    scores = scores - np.max(scores, axis=1, keepdims=True)
    return scores - np.log(np.sum(np.exp(scores), axis=1, keepdims=True))


def loss(model, x, labels):
    return -np.mean(np.take_along_axis(log_probabilities(model, x), labels[:, None], axis=1))


def gradient_by_hand(model, x, labels):
    """What plain NumPy needs in place of `cw.grad(loss)`."""
    error = np.exp(log_probabilities(model, x)) - (labels[:, None] == np.arange(len(model["bias"])))
    return {"weights": x.T @ error / len(x), "bias": np.mean(error, axis=0)}


def run(jit=cw.jit, gradient=None, count=600, steps=40):
    """The loss before and after training, and the share of labels that it then gets right."""
    gradient = gradient or cw.grad(loss)

    def step(model, x, labels, rate):
        slopes = gradient(model, x, labels)
        return {name: value - rate * slopes[name] for name, value in model.items()}

    random = np.random.default_rng(0)
    labels = random.integers(0, 4, count)
    x = (random.normal(size=(4, 16))[labels] + random.normal(size=(count, 16))).astype(np.float16)
    model = {"weights": np.zeros((16, 4), np.float16), "bias": np.zeros(4, np.float16)}
    before, advance = loss(model, x, labels), jit(step)
    for _ in range(steps):
        model = advance(model, x, labels, 0.25)
    accuracy = np.mean(np.argmax(log_probabilities(model, x), axis=1) == labels)
    return before, loss(model, x, labels), accuracy


if __name__ == "__main__":
    print("Loss {:.3f} -> {:.3f}, accuracy {:.1%}".format(*run()))
