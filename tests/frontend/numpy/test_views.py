"""Functions that rearrange axes, and the writes that pass through them."""

from against_numpy import Comparisons

AGREED = """
t.T, t.transpose(1, 2, 0), np.transpose(t, (-1, 0, 1)), t.mT, np.matrix_transpose(t), one.T
t.swapaxes(0, 2), np.moveaxis(t, 0, -1), np.moveaxis(t, (0, 1), (2, 0)), np.rollaxis(t, 2, 1)
t.reshape(-1), t.reshape(8, 5), t.reshape(5, -1, 2), t.reshape(4, 10, order="F"), one.reshape(1, 1)
f.reshape(2, 10, order="A"), f.ravel("K"), f.ravel("A"), a.ravel("F"), f.ravel(), f.flatten()
empty.reshape(3, 0), empty.ravel(), empty.T, np.flip(empty), a[::2].ravel(), a.reshape(len(a), -1)
a[None, :, None].squeeze(), np.squeeze(a[None, :, None], 2), np.expand_dims(a, (0, -1))
np.atleast_1d(one), np.atleast_2d(v, a), np.atleast_3d(one, v, a, t)
np.flip(t), np.flip(t, (0, 2)), np.flipud(a), np.fliplr(a), [np.rot90(t, by) for by in range(-1, 4)]
np.broadcast_to(w, (2, 3)), np.broadcast_to(one, 4), np.broadcast_arrays(v[:, None], w, one)
[a.diagonal(by) for by in (-5, -1, 0, 1, 2, 6)], t.diagonal(1, 2, 0), np.linalg.diagonal(t)
windows(v, 3), windows(a, (2, 3)), windows(a, (2, 2), (1, 1)), windows(v, 7), windows(v, two)[::2]
np.unstack(a, axis=1), np.unstack(w)
a.T[0] = 1; a.reshape(-1)[::3] = 2; np.flip(a, 1)[2, :2] = 3; a.ravel()[1] = 4; a
a.T.reshape(-1)[0] = 9; a[:, 0].ravel()[1] = 9; a.flatten()[2] = 9; f.ravel("F")[1] = 9; a, f
np.einsum("ii->i", s)[:] = 0; np.split(v, [2])[1][0] = 5; np.atleast_2d(v)[0, 0] = 6; s, v
"""
REFUSED = """
a.transpose(0)
a.transpose(0, 0)
a.reshape(3, -1)
a.reshape(-1, -1)
a.reshape(7, 3)
a.T.reshape(-1, copy=False)
a.squeeze(0)
a.ravel("X")
np.swapaxes(a, 0, 2)
np.expand_dims(a, 4)
np.broadcast_to(a, (4, 6))
np.broadcast_to(one, (-1,))
np.diagonal(v)
windows(v, 8)
windows(a, 2)
np.broadcast_to(w, (2, 3))[0] = 1; w
a.diagonal()[0] = 1; a
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
