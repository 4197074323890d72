"""All sixteen dtypes, those of ml_dtypes among them, which castwise itself loads only on demand."""

from castwise.ir import dtypes

BY_NAME = {name: dtypes.named(name) for name in dtypes.NAMES}
NAMES = {dtype: name for name, dtype in BY_NAME.items()}
BF16, C32 = BY_NAME["bf16"], BY_NAME["c32"]
