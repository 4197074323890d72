"""Judges one elementwise op's results against NumPy: exactly, or within the op's ulp limit."""

import warnings

import numpy as np
from edges import applying, edge_values, grid, ops_on, program

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.dialects.elementwise import OPS
from castwise.dialects.target import TARGETS
from castwise.dialects.verify import verify
from castwise.ir import dtypes
from castwise.testing.real import ULPS

COMPLEX_ULPS = 8
_EITHER_ZERO = ("maximum", "minimum", "fmax", "fmin", "clip")
"""Which of 0.0 and -0.0 these give depends on the processor, in NumPy too."""
_ROUNDED_IF_COMPLEX = ("multiply", "square", "absolute", "sign", "float_power", *ULPS)


def after(passes, module, arguments):
    """The results of `module` once it has been through these passes."""
    for each in passes:
        each().apply(text.context(), module)
        verify(module)
    return evaluate(module, arguments)


def on(device):
    """Runs a module on the device, in the form that `check_ops` takes."""

    def run(module, arguments):
        with warnings.catch_warnings(action="ignore", category=cw.PrecisionWarning):
            results = cw.compile(module, device=device)(*arguments)
        return results if isinstance(results, tuple) else (results,)

    return run


def every_op(dtype, *, subnormals=True):
    """A grid of three operands, and the ops for it. A unary op sees every edge value."""
    values = edge_values(dtype, subnormals=subnormals)
    second = values[::7] if dtypes.is_complex(dtype) else values
    x, y = grid(values, second)
    arguments = [x, y, np.random.default_rng(0).choice(values, len(x))]
    return arguments, [name for arity in (1, 2, 3) for name in ops_on(dtype, arity)]


def check_ops(run, names, arguments, target=TARGETS["nvidia"]):
    """`run(module, arguments)` must give NumPy's answers, as far as the target can."""
    results = run(program(applying(names), arguments, target), arguments)
    failures = [
        describe(name, arguments[: OPS[name].arity], np.asarray(result), target)
        for name, result in zip(names, results, strict=True)
    ]
    assert not any(failures), "\n".join(filter(None, failures))


def describe(name, operands, got, target):
    """The first few wrong elements, or the empty string."""
    with np.errstate(all="ignore"):
        want = OPS[name].evaluate(operands, got.dtype)
        if not dtypes.is_inexact(got.dtype):
            right = got == want
        elif dtypes.is_complex(operands[0].dtype):
            right = _complex_is_right(name, operands, got, want)
        else:
            right = _real_is_right(name, operands, got, want, target)
        if not target.subnormals:
            right |= np.any([_is_subnormal(each) for each in (*operands, want)], axis=0)
    wrong = np.flatnonzero(~right)
    cases = (
        f"({', '.join(str(each[k]) for each in operands)}) is {got[k]!s}, not {want[k]!s}"
        for k in wrong[:: 1 + len(wrong) // 3]
    )
    return f"{name}, {len(wrong)} wrong: {'; '.join(cases)}" if len(wrong) else ""


def _is_subnormal(values):
    """As float32: every float16 is normal there."""
    if not dtypes.is_inexact(values.dtype):
        return np.zeros(values.shape, bool)
    parts = abs(values.astype(np.complex128).view(np.float64).reshape(-1, 2))
    return ((parts > 0) & (parts < np.finfo(np.float32).smallest_normal)).any(axis=1)


def _same(got, want, signs=True):
    equal = (got == want) & ((np.signbit(got) == np.signbit(want)) | (not signs))
    return equal | (np.isnan(got) & np.isnan(want))


def ulp_of(size, dtype):
    info = dtypes.finfo(dtype)
    exponent = np.frexp(np.maximum(abs(size), float(info.smallest_normal)))[1]
    return np.ldexp(np.longdouble(1), exponent - 1 - info.nmant)


def _near(got, exact, tolerance, dtype):
    """An infinity counts as the power of two after the largest number. A zero needs its sign."""
    beyond = np.ldexp(np.longdouble(1), dtypes.finfo(dtype).maxexp)
    gap = abs(np.clip(got, -beyond, beyond) - np.clip(exact, -beyond, beyond))
    special = ~np.isfinite(exact) | ((exact == 0) & (got == 0))
    return np.where(special, _same(got, exact), gap <= tolerance)


def _widest(values):
    if dtypes.is_complex(values.dtype):
        return values.astype(np.complex128).astype(np.clongdouble)
    return values.astype(np.float64).astype(np.longdouble)


def _real_is_right(name, operands, got, want, target):
    if dtypes.is_complex(got.dtype):  # made from its parts
        return _same(_widest(got).real, _widest(operands[0])) & _same(
            _widest(got).imag, _widest(operands[1])
        )
    dtype, name = got.dtype, name.replace("float_power", "power")
    # NumPy's releases differ in which of two zeros float16's nextafter gives.
    either_zero = name in _EITHER_ZERO or (name == "nextafter" and dtype == dtypes.F16)
    same = _same(_widest(got), _widest(want), not either_zero)
    if name == "power":  # NumPy takes a root if the exponent is one number, as it may be here
        same |= (operands[1] == 0.5) & _same(_widest(got), _widest(np.sqrt(operands[0])))
    exact_division = target.exact_division or dtype == dtypes.F64
    if name not in ULPS or (name in ("divide", "reciprocal", "sqrt") and exact_division):
        return same
    wide = [_widest(each) for each in operands]
    size = exact = OPS[name].reference(*wide)
    if name.startswith("logaddexp"):  # a sum, which may cancel
        size = np.fmax(abs(exact), abs(np.maximum(*wide)))
    if name == "gammaln":  # OpenCL sets no limit, and near its zeros no driver keeps one
        size = np.fmax(abs(exact), 1)
    if name == "psi":  # left of zero, two terms cancel at each of its zeros
        size = np.fmax(abs(exact), np.log(3 - np.fmin(wide[0], 0)))
    tolerance = ULPS[name] * ulp_of(size, dtypes.wide(dtype))
    if dtype.itemsize == 2:
        tolerance = 0.55 * ulp_of(size, dtype)
    if not target.subnormals:  # a step on the way may be flushed
        tolerance = np.maximum(tolerance, np.finfo(np.float32).smallest_normal)
    return same | _near(_widest(got), exact, tolerance, dtype)


def _complex_is_right(name, operands, got, want):
    dtype, name = got.dtype, name.replace("float_power", "power")
    got, want, wide = _widest(got), _widest(want), [_widest(each) for each in operands]
    same = _same(got.real, want.real) & _same(got.imag, want.imag)
    if name not in _ROUNDED_IF_COMPLEX:
        return same
    z, w = wide[0], wide[-1]
    exact, ulps = OPS[name].reference(*wide), COMPLEX_ULPS
    if name == "log1p":  # NumPy's adds 1 first
        exact = np.where(abs(z) < 1e-4, z * (1 - z / 2 + z * z / 3 - z**3 / 4), exact)
        exact = np.where(z == 0, want, exact)
    if name in ("power", "exp2"):  # the angle is a rounded product
        ulps = ulps * (1 + np.nan_to_num(abs(w * np.log(z) if name == "power" else z.imag)))
        same |= ulps > 1e5
        # C99 leaves the signs open in exp(-inf + nan * 1j).
        same |= (got == 0) & (want == 0) & ~(np.isfinite(z) & np.isfinite(w))
    if name == "expm1":  # NumPy's multiplies an overflow by the zero
        exact = np.where((z.real > 1e4) & np.isfinite(z), np.exp(z), exact)
    if name in ("multiply", "square"):  # whether inf - inf happens depends on NumPy's use of fma
        same |= _largest_finite(z) * _largest_finite(w) > float(
            dtypes.finfo(dtypes.wide(dtype)).max
        )
    size = np.hypot(*(np.nan_to_num(part, posinf=0, neginf=0) for part in (exact.real, exact.imag)))
    tolerance = ulps * ulp_of(size, dtypes.wide(dtype))
    if dtypes.real_of(dtype) == dtypes.F16:
        tolerance = tolerance + ulp_of(size, dtype) / 2
    near = [
        _near(part(got), part(exact), tolerance, dtype) | _same(part(got), part(want))
        for part in (np.real, np.imag)
    ]
    return same | (near[0] & near[1])


def _largest_finite(z):
    return np.maximum(*(np.where(np.isfinite(part), abs(part), 0) for part in (z.real, z.imag)))
