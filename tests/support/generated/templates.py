"""The statements that programs are made of. `writer.py` says what fills each `{hole}`.

NumPy itself decides which fillings are valid: a statement that it refuses is drawn again.
"""


def calls(names, arguments):
    return [f"np.{name}({arguments})" for name in names.split()]


def operators(signs):
    return [f"{{a}} {sign} {{x}}" for sign in signs.split()] + [
        f"{{number}} {sign} {{a}}" for sign in signs.split()[:2]
    ]


EXACT_ARITHMETIC = [
    *operators("- * + < <= > >= == !=") * 2,
    *operators("& | ^ << >>"),
    *calls("negative absolute sign floor ceil rint trunc square invert logical_not", "{a}"),
    *calls("isnan isinf isfinite bitwise_count", "{a}"),
    *calls("maximum minimum fmax fmin logical_and logical_or logical_xor gcd lcm", "{a}, {b}"),
    *calls("fmod heaviside", "{a}, {b}"),
    "{integer} // {x}",
    "{a} % {x}",
    "np.clip({a}, {number}, {x})",
    "np.frexp({a})[{bit}]",
    "np.modf({a})[{bit}]",
    "np.ldexp({a}, {small})",
    "np.multiply({a}, {b}, dtype={dtype})",
    *["np.where({a} > {number}, {b}, {x})", "np.where({b}, {x}, {plain})"] * 3,
    *["{cast}"] * 12,
    "{integer}.view({same_width})",
    "np.random.default_rng({count}).integers(-3, 9, {a}.shape, i8, {flag}) * {a}",
    "np.random.default_rng({count}).integers(1 + ({a} > 0) * 1000, size=(1, *{a}.shape))",
    "np.random.default_rng({count}).random({a}.shape, f32) < {a}",
    "np.random.default_rng({count}).permutation({a}, {axis})",
    "np.convolve({integer}.ravel()[:6000], {a}.ravel()[:2100])",
]

ROUNDED_ARITHMETIC = [
    *operators("/ ** //") * 3,
    *["{a} ** {power}"] * 3,
    *calls("sqrt cbrt exp exp2 expm1 log log2 log10 log1p deg2rad rad2deg", "{a}"),
    *calls("sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh", "{a}"),
    *calls("exp sin tanh conj fabs", "{a}"),
    *calls("real imag angle sinc", "{plain}"),
    "np.reciprocal({a} + 0.5)",
    *calls("copysign arctan2 hypot logaddexp logaddexp2 float_power", "{a}, {b}"),
    "np.divmod({a}, {x})[{bit}]",
    "np.round({plain} + 0.25, {small})",
    "np.isclose({a}, {b})",
    "np.nan_to_num({plain}, posinf=9, neginf=-9)",
    "np.select([{a} > 1, {b} < 0], [{a}, {b}], 3)",
    "{a} * 1j + {b}",
    "np.random.default_rng({count}).normal({plain}, 2, (1, *{a}.shape))",
    "np.random.default_rng({count}).uniform(-1, 2, {a}.shape) + {a}",
    "np.random.default_rng({count}).exponential(1 + ({a} > 0), (1, *{a}.shape))",
    "np.random.default_rng({count}).standard_normal({a}.shape, f32) * {a}",
    *(f"special.{name}({{a}}.real.astype(f32))" for name in ("ndtr", "erfinv", "gamma", "i1e")),
    "special.log_ndtr({a}.real.astype(f64))",
    "stats.norm.ppf({a}.real.astype(f64), scale=2)",
]

SIZED_BY_DATA = [
    "{a}[{a} > {number}][::-1]",
    "{a}[..., {a}.reshape(-1, {a}.shape[-1])[0] > 0]",
    "np.argwhere({a} < {number})",
    *calls("nonzero where", "{a} < {number}"),
    "np.flatnonzero({a})",
    "np.compress({a}.ravel() > 0, {a})",
    *calls("union1d intersect1d setdiff1d setxor1d", "{integer}, {integer} // 2"),
    "np.repeat({a}, ({a} > 0).ravel() * 2)",
    "np.unique({integer}, return_inverse=True)[{bit}]",
    "np.unique({integer}, return_counts=True)[{bit}]",
    "np.bincount({integer}.ravel() & 7, minlength={count})",
]
"""They are resized, since what follows is drawn for the shape that they had on one set of data."""

EXACT_REDUCTIONS = [
    *calls("min max any all count_nonzero", "{a}, axis={axes}, keepdims={flag}"),
    *calls("argmin argmax", "{a}, axis={axis}, keepdims={flag}"),
    *calls("argmax nanmax ptp", "{a}"),
    *calls("sum prod", "{integer}, axis={axes}"),
    *calls("cumsum cumprod", "{integer}, axis={axis}"),
    *calls("maximum.accumulate minimum.accumulate bitwise_xor.accumulate", "{a}, axis={axis}"),
    *calls("bitwise_or.reduce logical_xor.reduce fmin.reduce", "{a}, axis={axis}"),
    "np.max({a}, axis={axes}, initial=1, where={a} != 1)",
    "{a} - np.max({a}, axis={axes}, keepdims=True)",
    *(f"np.resize({each}, {{a}}.shape)" for each in SIZED_BY_DATA),
    "np.unpackbits(np.packbits({integer}, axis={axis}), axis={axis})",
    "np.ravel_multi_index(({integer} % 5, {small}), (3, 4), mode='wrap')",
    "np.piecewise({a}, [{a} > 1], [np.abs, 2])",
    "np.maximum.reduceat({a}, np.abs({positions}) // 2)",
    "np.histogram({integer}, {count}, (-8, 8))[0]",
    "np.histogramdd({integer}.reshape(-1, 1), [[-9, 0, 1, 9]])[0]",
    *calls("sort argsort", "{a}, axis={axis}, stable=True"),
    "np.sort({integer}, axis=None)[: {count}]",
    "np.lexsort(({a}, {a} > {number}), axis={axis})",
    "np.partition({integer}, 0)[..., 0]",
    "np.take_along_axis({integer}, np.argpartition({integer}, -1)[..., -1:], -1)",
    *calls("quantile nanpercentile", "{integer}, [0.3, 1], axis={axes}, method='lower'"),
    "np.isin({a}, {b})",
    "np.histogram2d({integer}.ravel(), {integer}.ravel() % 3, [[-9, 0, 2, 9], [0, 1, 3]])[0]",
]

LINEAR_ALGEBRA = [
    *calls("linalg.inv linalg.det linalg.cholesky linalg.eigvalsh", "{square}"),
    *calls("linalg.pinv linalg.svdvals", "{square}[:3, :2]"),
    "np.linalg.slogdet({square})[1]",
    "np.linalg.qr({square}[:, :2])[{bit}]",
    "np.linalg.solve({square}, {square}[0])",
    "np.linalg.lstsq({square}[:, :2], {square}[-1])[0]",
    "linalg.solve_triangular({square}, {square}, lower={flag})",
    "linalg.cho_solve(linalg.cho_factor({square}), {square}[0])",
    "linalg.solve_banded((1, 1), {square}[[0, 0, 0]] + f32.type([[0], [99], [0]]), {square})",
    "linalg.lapack.dgtsv({square}[0, 1:], {square}[0] + 9, {square}[1:, 0], {square})[3]",
]

ROUNDED_REDUCTIONS = [
    *LINEAR_ALGEBRA,
    *calls("sum sum sum prod", "{a}, axis={axes}, keepdims={flag}"),
    *calls("mean mean", "{tame}, axis={axes}, keepdims={flag}"),
    *calls("var std nansum nanmean nanvar", "{plain}, axis={axes}"),
    *calls("cumsum cumsum cumprod", "{a}, axis={axis}"),
    "np.sum({a})",
    "np.sum({a} * {b}, axis=-1)",
    "np.sum({a}, axis={axes}, where={a} > 0)",
    "np.sum({integer}, axis={axes}, dtype={dtype})",
    "np.var({plain}, axis={axis}, ddof=1, keepdims=True)",
    "np.linalg.norm({plain}, axis={axis})",
    "np.average({plain}, axis={axis})",
    "np.logaddexp.reduce({a}, axis={axis})",
    "special.logsumexp(np.tanh({a}.real.astype(f32)), axis={axes}, keepdims={flag})",
    "ndimage.median_filter({integer}.astype(i16), 3, axes=[{axis}], mode='mirror')",
    "ndimage.uniform_filter1d({integer}.astype(u8), 4, {axis}, mode='wrap')",
    "ndimage.gaussian_filter1d(np.tanh({a}.real.astype(f32)), 0.5, {axis})",
    "ndimage.sobel({integer}.astype(i16), {axis}, mode='nearest')",
    "{a} - np.mean({tame}, axis={axes}, keepdims=True)",
    "{a} / np.sum(np.abs({a}), axis={axis}, keepdims=True)",
    "{plain} @ {any}",
    "{plain}.T @ {b}",
    "np.vecdot({plain}, {b})",
    "np.einsum('...i,...i->...', {plain}, {b})",
    "np.trace({a})",
    *calls("fft.fft fft.rfft fft.ifft fft.ihfft", "{plain}, axis={axis}"),
    *calls("fft.fftn fft.rfftn fft.ifft2", "{plain}, norm='ortho'"),
    "fft.hfft({plain}, {count} + 35, {axis})",
    "fft.dct({plain}, {count} + 1, axis={axis})",
    "signal.fftconvolve({plain}, {a}[..., :3], 'same', axes=-1)",
    "np.correlate({plain}.ravel()[:6000], {a}.ravel()[:2100], 'same')",
    "np.fft.irfft({plain}, {count} + 5, {axis}, norm='forward')",
    "np.add.reduceat({a}, np.abs({positions}) // 2)",
    *calls("median nanmedian", "{plain}, axis={axes}, keepdims={flag}"),
    *calls("percentile nanquantile", "{plain}, 0.375, axis={axis}"),
    "np.histogram({integer}, [-9, 0, 2, 99], weights={plain})[0]",
]

VIEWS = [
    *["{a}[{index}]"] * 8,
    *["{a}.T", "{a}.transpose({permutation})", "{a}.reshape({reshaped})"] * 2,
    "{a}.ravel()",
    "{a}.copy()",
    "np.moveaxis({a}, {axis}, 0)",
    "np.flip({a}, {axes})",
    "np.squeeze({a})",
    "np.diagonal({a}, {small})",
    "np.broadcast_to({a}, (3, *{a}.shape))",
    "np.lib.stride_tricks.sliding_window_view({a}, {count}, axis={axis})",
    "np.concatenate([{a}, {b}], axis={axis})",
    "np.stack([{a}, {b}], axis={axis})",
    "np.array_split({a}, {count}, axis={axis})[-1]",
    "np.roll({a}, {small}, axis={axis})",
    "np.pad({a}, {count}, mode={padding})",
    "np.tile({a}, {count})",
    "np.repeat({a}, {count}, axis={axis})",
    "np.diff({a}, axis={axis})",
    "np.triu({matrix}, {small})",
    "np.subtract.outer({a}, {any})",
    "np.take({a}, {positions})",
    "{a}[{positions}]",
    "np.take_along_axis({a}, np.argmax({a}, axis=-1, keepdims=True), -1)",
    "{a}[1:] - {a}[:-1]",
    "{a}[..., 2:] + {a}[..., :-2]",
    "np.zeros_like({a})",
    "np.full({a}.shape, 2, {dtype})",
]

MUTATIONS = [
    *(f"{{a}} {sign}= {{x}}" for sign in "+-*^"),
    *["{a}[{index}] = {number}", "{a}[{index}] += {number}"] * 2,
    "{a}[{index}] = {a}[{index}]",
    "{a}[{index}] -= {b}[{index}]",
    "{a}[1:] = {a}[:-1]",
    "{a}[..., :-1] += {a}[..., 1:]",
    "{a}[...] = {a}[::-1]",
    "{a}[{a} > {number}] = {number}",
    "{a}[{b} < {number}] *= {number}",
    "{a}[{a} > 0] = {a}[{a} > 0][::-1]",
    "{a}[{positions}] = {a}[{positions}][::-1]",
    "np.maximum.at({a}, {positions}, {a}[{positions}][::-1])",
    "np.add.at({integer}, {positions}, 3)",
    "np.add({a}, {b}, out={a})",
    "np.subtract({a}, {b}, out={a}, where={b} > 0)",
]

DIFFERENTIABLE = [
    *operators("- * +") * 4,
    *calls("sin cos tanh arctan arcsinh square negative conj real", "{a}"),
    *calls("sqrt log log2 cbrt reciprocal", "1 + np.abs({a}) ** 2"),
    *calls("maximum minimum logaddexp", "{a}, {b}"),
    *calls("sum mean max min", "{a}, axis={axes}, keepdims={flag}"),
    *calls("var", "{plain}, axis={axes}"),
    "np.exp({a} / (1 + np.abs({a}) ** 2))",
    "{a} / (1 + np.abs({b}) ** 2)",
    "(2 + np.tanh({a}.real)) ** np.sin({b}.real)",
    "np.hypot({a}, 1)",
    "special.ndtr({a}.real)",
    "np.fft.irfft(np.fft.fft({plain}, axis={axis}), 6, axis={axis}, norm='forward')",
    "np.random.default_rng({count}).normal({plain}.real, 1 + np.abs({a}), (1, *{a}.shape))",
    "np.clip({a}, -0.7, 1.3)",
    "np.where({a} > 0.3, {b}, {x})",
    "np.cumsum({a}, axis={axis})",
    "np.prod(np.cos({a}.real), axis={axis})",
    *calls("sort median", "{plain}.real, axis={axis}"),
    "{plain} @ {any}",
    "{a} - np.mean({a}, axis={axes}, keepdims=True)",
]

FLAVOURS = {
    "exact": {"arithmetic": EXACT_ARITHMETIC, "reduction": EXACT_REDUCTIONS},
    "rounded": {
        "arithmetic": EXACT_ARITHMETIC + ROUNDED_ARITHMETIC * 2,
        "reduction": EXACT_REDUCTIONS + ROUNDED_REDUCTIONS * 2,
    },
    "gradient": {"arithmetic": DIFFERENTIABLE, "reduction": DIFFERENTIABLE + LINEAR_ALGEBRA},
}
"""An `exact` program has one right answer, to the bit. All kinds take views and mutate."""
