"""The tables in docs/types.md say what the code does. As a script, this prints them afresh."""

from pathlib import Path

import pytest
from all_dtypes import NAMES

from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode, working_float
from castwise.errors import DTypeError
from castwise.ir.types import WEAK_DTYPES, Tensor
from castwise.testing.real import ULPS

PAGE = Path(__file__).parents[2] / "docs" / "types.md"
ARRAYS = {name: Tensor(dtype) for dtype, name in NAMES.items()}
NUMBERS = {f"`{number!r}`": Tensor(WEAK_DTYPES[type(number)], weak=True) for number in (1, 1.0, 1j)}


def cell(name, *operands):
    """The stable result, with NumPy's in brackets where that differs."""
    working = working_float(operand.dtype for operand in operands if not operand.weak)
    try:
        stable, numpy = (
            NAMES[OPS[name].resolve(list(operands), mode).output]
            for mode in (Mode("stable", working), Mode())
        )
    except DTypeError:
        return "error"
    return stable if stable == numpy else f"**{stable}** ({numpy})"


def table(head, rows):
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) + "\n"


def sums():
    rows = [
        [label, *(cell("add", left, right) for right in ARRAYS.values())]
        for label, left in (ARRAYS | NUMBERS).items()
    ]
    return table(["`+`", *ARRAYS], rows)


def functions():
    rows = [
        [label, cell("sqrt", x), cell("divide", x, x), cell("absolute", x), cell("erf", x)]
        for label, x in ARRAYS.items()
    ]
    return table(["`x`", "`np.sqrt(x)`", "`x / x`", "`abs(x)`", "`erf(x)`"], rows)


def limits():
    rows = [
        [f"{limit:g}", ", ".join(sorted(name for name in ULPS if ULPS[name] == limit))]
        for limit in sorted(set(ULPS.values()))
    ]
    return table(["ulp", "Functions"], rows)


TABLES = (sums, functions, limits)


@pytest.mark.parametrize("make", TABLES)
def test_the_page_has_the_table(make):
    assert make() in PAGE.read_text(encoding="utf-8"), f"paste it from `python {__file__}`"


if __name__ == "__main__":
    print(*(make() for make in TABLES), sep="\n")
