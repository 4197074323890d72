import numpy as np
import castwise as cw

best = cw.devices()[0]
print(best.platform, best.name, best.target.double)


a = cw.asarray(np.arange(12, dtype=np.float32).reshape(3, 4))
a[0] = 1
totals = np.sum(a * 2, axis=1)
assert np.asarray(totals).tolist() == [8, 44, 76]


theirs = a.to_pyopencl()
ours = cw.asarray(theirs)
ours += 1
assert theirs.get()[0, 0] == 2
