"""Whatever the text, it is refused with a diagnostic, or every pass keeps it valid."""

import random
import re

import pytest
from ir_mutations import mutate
from release import SAVED
from written_ir import function_of, written

from castwise.backends.opencl import Manifest
from castwise.dialects import text
from castwise.dialects.target import TARGETS
from castwise.dialects.verify import verify
from castwise.errors import Error
from castwise.passes.pipeline import OpenclPipeline

CRASHES = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError)


def originals(level):
    if level == "control":
        return [
            text.render(function_of(file, name))
            for file in ("through_control", "lift_reductions")
            for name in re.findall(r"func.func @(\w+)", written(file))
        ]
    paths = sorted(SAVED.glob(f"ir/*.{level}.mlir"))
    return [text.render(text.parse(path.read_text(encoding="utf-8"))) for path in paths]


def compile_or_refuse(source, target):
    """The OpenCL C, or None after a diagnostic."""
    try:
        module = text.parse(source, "mutant.mlir")
    except Error as error:
        assert error.place and "\n" not in error.message
        # Python's own exceptions mean that a verifier crashed, and that its message is no help.
        assert not isinstance(error.__cause__, CRASHES)
        return None
    printed = text.render(module)
    assert text.render(text.parse(printed)) == printed
    try:
        OpenclPipeline(target).apply(text.context(), module)
    except Error:
        return None
    try:
        verify(module)
    except Error as error:  # only an absurd extent may make a pass's output invalid
        assert "does not fit in 64 bits" in error.message
        return None
    try:
        return Manifest.of(module).source
    except Error:
        return None


@pytest.mark.parametrize("count", [50, pytest.param(10_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("level", ["array", "control", "kernel", "ocl"])
def test_mutants_compile_or_get_a_diagnostic(level, count):
    sources, compiled = originals(level), 0
    for seed in range(count):
        rng = random.Random(seed)
        source = rng.choice(sources)
        for _ in range(rng.choice([1, 1, 2])):
            source = mutate(source, rng)
        target = rng.choice([*TARGETS, None, None, None]) if level in ("array", "control") else None
        try:
            compiled += compile_or_refuse(source, target) is not None
        except Exception as error:
            error.add_note(f"seed {seed}, target {target}:\n{source}")
            raise
    assert count // 10 < compiled < count
