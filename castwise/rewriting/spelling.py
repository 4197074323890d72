"""The elementwise ops that OpenCL C can spell, and for which dtypes. All others have a formula."""

from __future__ import annotations

from castwise.ir import dtypes
from castwise.ir.dtypes import F16, DType

_SAME_NAME = """
    cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma fmax fmin fmod hypot isfinite
    isinf isnan log log10 log1p log2 native_log2 nextafter rint signbit sin sinh sqrt tan tanh trunc
"""

SPELLINGS: dict[str, dict[str, str]] = {
    **{name: {"f": name} for name in _SAME_NAME.split()},
    **{f"arc{name}": {"f": f"a{name}"} for name in ("cos", "sin", "tan", "tan2")},
    **{f"arc{name}": {"f": f"a{name}"} for name in ("cosh", "sinh", "tanh")},
    "add": {"iufh": "+"},
    "subtract": {"iufh": "-"},
    "multiply": {"iufh": "*"},
    "negative": {"iufh": "-"},
    "divide": {"f": "/"},
    "equal": {"iufh": "=="},
    "not_equal": {"iufh": "!="},
    "less": {"iufh": "<"},
    "less_equal": {"iufh": "<="},
    "greater": {"iufh": ">"},
    "greater_equal": {"iufh": ">="},
    "bitwise_and": {"biu": "&"},
    "bitwise_or": {"biu": "|"},
    "bitwise_xor": {"biu": "^"},
    "invert": {"biu": "~"},
    "bitwise_count": {"u": "popcount"},
    "c_divide": {"iu": "/"},
    "multiply_high": {"u": "mul_hi"},
    "c_shift_left": {"iu": "<<"},
    "c_shift_right": {"iu": ">>"},
    "where": {"biufh": "select"},
    "maximum": {"iu": "max"},
    "minimum": {"iu": "min"},
    "absolute": {"f": "fabs"},
    "power": {"f": "pow"},
    "gammaln": {"f": "lgamma"},
    "ldexp": {"i": "ldexp"},
    "unlikely": {"b": "unlikely"},
    "encode_f16": {"f": "vstore_half"},
    "encode_bf16": {"f": "bfloat"},
    "decode_f16": {"u": "vload_half"},
}
"""For each op, its operator or built-in by the kind of its last operand. `h` is native float16."""

_ONE_INSTRUCTION = frozenset(
    """
    + - * == != < <= > >= & | ^ ~ << >> select max min fabs fmax fmin fma copysign isnan isinf
    isfinite signbit floor ceil trunc rint vload_half vstore_half bfloat
    """.split()  # noqa: SIM905
)


def spelling_of(name: str, dtype: DType) -> str | None:
    """How OpenCL C writes the op `name` whose last operand has this dtype."""
    if dtypes.is_bfloat16(dtype) or (name == "ldexp" and dtype != dtypes.I32):
        return None
    kind = "h" if dtype == F16 else dtypes.kind(dtype)
    return next((text for kinds, text in SPELLINGS.get(name, {}).items() if kind in kinds), None)


def is_one_instruction(name: str, dtype: DType) -> bool:
    return spelling_of(name, dtype) in _ONE_INSTRUCTION
