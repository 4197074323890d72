"""Tables of text, lined up for a terminal or as HTML."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from castwise.api.explain.report import tag
from castwise.errors import printable

_WIDEST_CELL = 44


def aligned(rows: Sequence[Sequence[str]], text_columns: int) -> Iterator[str]:
    """The first `text_columns` columns go to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    for row in rows:
        cells = (
            cell.ljust(width) if number < text_columns else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths))
        )
        yield "  ".join(cells).rstrip()


class Table(NamedTuple):
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int

    def __str__(self) -> str:
        """Long cells are cut, but for the first of a row, which names it."""
        rows = [list(map(printable, row)) for row in (self.head, *self.rows)]
        for row in rows:
            row[1:] = (
                c if len(c) <= _WIDEST_CELL else c[: _WIDEST_CELL - 3] + "..." for c in row[1:]
            )
        return "\n  ".join([self.title, *aligned(rows, self.text_columns)])

    def html(self) -> str:
        def line(name: str, row: Sequence[str]) -> str:
            sides = ("left" if k < self.text_columns else "right" for k in range(len(row)))
            return f"<tr>{''.join(tag(name, cell, side) for cell, side in zip(row, sides))}</tr>"

        body = (line("td", row) for row in self.rows)
        return "\n".join(
            [tag("h4", self.title), "<table>", line("th", self.head), *body, "</table>"]
        )
