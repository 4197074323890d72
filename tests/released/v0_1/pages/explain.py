import numpy as np
import castwise as cw

def loss(gain, done):
    alive = 1 - done
    return np.sum(gain * alive)

gain, done = np.ones(2**20, np.float32), np.zeros(2**20, bool)
print(cw.explain(loss, gain, done, target="nvidia"))


report = str(cw.explain(loss, gain, done, target="apple-m", promotion="numpy", fp64="require"))
assert "multiply(float32, int64) -> float64: NumPy's common dtype of float32 and int64" in report
