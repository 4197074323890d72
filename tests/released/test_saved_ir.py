"""IR of each level, as the release wrote it, is still read and still computes the same."""

import pytest
from release import SAVED, assert_computes, every, function_of

import castwise as cw
from castwise.dialects import text
from castwise.dialects.function import functions, level_of

EVERY_FILE = pytest.mark.parametrize("name", every("ir/*.mlir"))


def saved(name):
    return (SAVED / "ir" / name).read_text(encoding="utf-8")


@EVERY_FILE
def test_it_is_read_at_its_level(name):
    assert [level_of(each) for each in functions(text.parse(saved(name)))] == [name.split(".")[1]]


@EVERY_FILE
def test_it_gives_numpys_results(name, device):
    assert_computes(cw.compile(saved(name), device=device), function_of(name))
