"""One use or more of each function of the array API standard, as source that takes `xp`."""

# ruff: noqa: E501

import itertools
import linecache

import numpy as np

_UNARY = """
    abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan log
    log10 log1p log2 negative positive reciprocal round sign signbit sin sinh sqrt square tan tanh
    trunc
"""
_BINARY = """
    add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
    logaddexp maximum minimum multiply nextafter not_equal pow remainder subtract
"""
_BITWISE = "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor"

_GROUPS = {
    "elementwise": [
        *(f"xp.{name}(a)" for name in _UNARY.split()),
        *(f"xp.{name}(a, b)" for name in _BINARY.split()),
        *(f"xp.{name}(i, n)" for name in _BITWISE.split()),
        *(f"xp.logical_{name}(m, a > 0)" for name in ("and", "or", "xor")),
        """
        xp.logical_not(m), xp.bitwise_invert(i), xp.real(z), xp.imag(z), xp.conj(z), xp.real(a)
        xp.add(a, 1), xp.subtract(0.5, a), xp.multiply(a, 2j), xp.floor_divide(i, 3)
        xp.clip(a, -2, b), xp.clip(i, max=1000), xp.clip(a)
        xp.where(m, a, 0), xp.where(m, i, n), xp.astype(i, xp.float32), xp.astype(a, xp.bool)
        """,
    ],
    "making": """
        xp.zeros((2, 3), dtype=xp.int8), xp.ones(2, dtype=xp.complex64), xp.full((2,), True)
        xp.empty((0, 3), dtype=xp.float32), xp.empty_like(a[:0, :]), xp.full((), 7, device=a.device)
        xp.zeros_like(i), xp.ones_like(a, dtype=xp.bool), xp.full_like(a, 0.1)
        xp.eye(2, 4, k=1, dtype=xp.float32), xp.tril(a, k=-1), xp.triu(t)
        xp.arange(5), xp.arange(9, 2, -3, dtype=xp.int8), xp.arange(0, 1, 0.3, dtype=xp.float32)
        xp.linspace(0, 1, 4, endpoint=False, dtype=xp.float32), xp.meshgrid(v, w, indexing="ij")
        xp.asarray([[1, 2]]), xp.asarray(a, copy=True), xp.asarray(0.1, dtype=xp.float32)
        xp.from_dlpack(a), a.to_device(b.device)
    """,
    "moving": """
        xp.broadcast_arrays(a, v), xp.broadcast_to(v, (2, 5)), xp.concat([a, b], axis=1)
        xp.stack((a, b), axis=-1), xp.unstack(t), xp.expand_dims(a, (0, -1)), xp.squeeze(t[:1, ...], 0)
        xp.flip(a, axis=1), xp.moveaxis(t, 0, -1), xp.permute_dims(t, (1, 0, 2)), xp.reshape(a, (2, -1))
        xp.roll(a, 2, axis=1), xp.tile(w, (2, 2)), xp.repeat(w, 2), xp.matrix_transpose(t), a.T, t.mT
        xp.take(v, k), xp.take_along_axis(a, xp.reshape(k, (4, 1))), xp.linalg.matrix_transpose(a)
    """,
    "reducing": """
        xp.sum(i, axis=0), xp.prod(a, axis=0), xp.max(a, axis=0), xp.min(a, axis=0, keepdims=True)
        xp.mean(a, axis=0), xp.std(a, axis=0), xp.var(a, axis=0, correction=1), xp.all(m, axis=0)
        xp.any(m, axis=0), xp.count_nonzero(m, axis=0), xp.argmax(a, axis=0), xp.argmin(a, axis=0)
        xp.cumulative_sum(v, include_initial=True), xp.cumulative_prod(v), xp.diff(v, prepend=w)
    """,
    "sorting": """
        xp.sort(v, descending=True), xp.argsort(k, descending=True), xp.isin(k, 3)
        xp.searchsorted(v, w, side="right", sorter=xp.argsort(v))
    """,
    "counting": """
        xp.unique_all(k), xp.unique_counts(k), xp.unique_inverse(k), xp.unique_values(k[:1])
        xp.nonzero(m), a[m], xp.repeat(k, xp.abs(k))
    """,
    "products": """
        xp.matmul(a, v), xp.tensordot(a, v, axes=1), xp.vecdot(z, z), xp.linalg.outer(v, w)
        xp.linalg.matmul(a, v), xp.linalg.tensordot(a, v, axes=1), xp.linalg.vecdot(a, b)
        xp.linalg.cross(w, v[:3]), xp.linalg.diagonal(a, offset=1), xp.linalg.trace(a, offset=1)
        xp.linalg.matrix_norm(a), xp.linalg.vector_norm(a, axis=0, ord=1), xp.linalg.matrix_power(s, 2)
    """,
    "solving": """
        xp.linalg.cholesky(s, upper=True), xp.linalg.det(s), xp.linalg.slogdet(s), xp.linalg.inv(s)
        xp.linalg.solve(s, w[:2]), xp.linalg.qr(s)
    """,
    "spectra": """
        xp.linalg.eigvalsh(s), xp.abs(xp.linalg.eigh(s).eigenvectors), xp.linalg.svdvals(s)
        xp.abs(xp.linalg.svd(s).Vh), xp.linalg.pinv(s), xp.linalg.matrix_rank(s)
    """,
    "general eigenvalues": """
        xp.sort(xp.abs(xp.linalg.eigvals(s))), xp.sum(xp.abs(xp.linalg.eig(s).eigenvectors), axis=1)
    """,
    "fft": """
        xp.fft.fft(z), xp.fft.ifft(z, norm="ortho"), xp.fft.rfft(a), xp.fft.irfft(z, n=5)
        xp.fft.hfft(z, n=5), xp.fft.ihfft(a), xp.fft.fftn(z, axes=(1,)), xp.fft.ifftn(z, axes=(1,))
        xp.fft.rfftn(a, s=(5,), axes=(1,)), xp.fft.irfftn(z, s=(5,), axes=(1,))
        xp.fft.fftshift(a), xp.fft.ifftshift(a, axes=1)
        xp.fft.fftfreq(5, d=0.1, dtype=xp.float32), xp.fft.rfftfreq(6, dtype=xp.float32)
    """,
    "asking": """
        xp.broadcast_shapes((2, 1), (3,)), xp.can_cast(i, xp.int64), xp.can_cast(xp.int8, xp.float32)
        xp.result_type(i, n, 1) == xp.int16, xp.isdtype(a.dtype, ("bool", "real floating"))
        xp.finfo(z).eps, xp.iinfo(i).min, xp.__array_namespace_info__().capabilities()["max dimensions"]
    """,
}
GROUPS = {
    name: [
        line.strip()
        for text in ([texts] if isinstance(texts, str) else texts)
        for line in text.strip().splitlines()
    ]
    for name, texts in _GROUPS.items()
}


def _arrays():
    random = np.random.default_rng(0)

    def floats(*shape):
        return random.uniform(-2, 2, shape).astype(np.float32)

    return {
        **{"a": floats(4, 5), "b": floats(4, 5), "t": floats(2, 4, 5), "v": floats(5)},
        **{"w": floats(3), "z": floats(4, 5) + 1j * floats(4, 5), "m": floats(4, 5) > 0},
        "s": np.float32([[3, 1], [1, 2]]),
        "i": random.integers(-100, 100, (4, 5), np.int8),
        "n": random.integers(0, 7, (4, 5), np.uint8),
        "k": np.array([3, 0, -1, 3]),
    }


ARRAYS = _arrays()
_COUNTER = itertools.count()


def function_of(lines):
    """It takes `xp` and then `ARRAYS`, and has source, so that a trace follows it."""
    text = f"def case(xp, {', '.join(ARRAYS)}): return [{', '.join(f'({x})' for x in lines)}]"
    file, names = f"<standard case {next(_COUNTER)}>", {}
    linecache.cache[file] = len(text), None, [text], file
    exec(compile(text, file, "exec"), names)
    return names["case"]
