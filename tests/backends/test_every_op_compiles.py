"""Source for a target that is not at hand, checked by clang with only that target's extensions."""

import shutil
import subprocess

import pytest
from all_dtypes import BF16, NAMES
from edges import applying, program
from op_checks import every_op

from castwise.backends.opencl import print_source
from castwise.dialects.target import TARGETS
from castwise.ir.dtypes import BOOL, F16, F64, I8, U64
from castwise.passes import pipeline

pytestmark = pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")

QUICK = (BOOL, I8, U64, BF16, F64)
CASES = [
    *(pytest.param("minimal", t, marks=() if t in QUICK else pytest.mark.long) for t in NAMES),
    ("mali", F16),
]


@pytest.mark.parametrize(("target", "dtype"), CASES, ids=str)
def test_every_call_has_one_overload(target, dtype):
    arguments, names = every_op(dtype)
    module = program(applying(names), arguments, TARGETS[target])
    pipeline.lower(module)
    extensions = "-all" + ",+cl_khr_fp16" * TARGETS[target].half
    command = ["clang", "-x", "cl", "-cl-std=CL1.2", "-target", "spir64", "-Werror"]
    command += ["-Xclang", f"-cl-ext={extensions}", "-fsyntax-only", "-"]
    done = subprocess.run(command, input=print_source(module), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]
