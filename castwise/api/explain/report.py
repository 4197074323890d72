"""The report as plain text and as HTML."""

from __future__ import annotations

import html
import linecache
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from castwise.errors import Place, printable


class Note(NamedTuple):
    topic: str
    text: str


class Entry(NamedTuple):
    """One source line, or one kernel."""

    label: str
    heading: str
    notes: Sequence[Note]


def label_of(place: Place | None) -> str:
    return f"{_file_label(place.file)}:{place.line}" if place else "?"


def _file_label(file: str) -> str:
    """A notebook's cell goes by its number, as in a traceback. Its file's name is a hash."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name_cell = shell and getattr(shell.compile, "format_code_name", None)  # since IPython 8
    cell = name_cell and name_cell(file)
    return f"{cell[0]} {cell[1]}" if cell else os.path.basename(file)


def source_at(place: Place | None) -> str:
    return linecache.getline(place.file, place.line).strip() if place else ""


def tag(name: str, text: str, align: str = "left") -> str:
    """Without these classes, a notebook sets the text between two dollar signs as a formula."""
    attributes = f'style="text-align: {align}" class="tex2jax_ignore mathjax_ignore"'
    return f"<{name} {attributes}>{html.escape(printable(text))}</{name}>"


@dataclass(frozen=True, repr=False)
class Report:
    summary: Sequence[str]
    sections: Mapping[str, Sequence[Entry]]

    def __str__(self) -> str:
        lines = list(self.summary)
        for title, entries in self.sections.items():
            lines += ["", title]
            for entry in entries:
                lines.append(f"  {entry.label}  {entry.heading}".rstrip())
                lines += [f"      {note.topic:<8}{note.text}" for note in entry.notes]
        return "\n".join(map(printable, lines))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [tag("p", line) for line in self.summary]
        for title, entries in self.sections.items():
            parts += [tag("h4", title), "<table>"]
            for entry in entries:
                heading = f'<td style="text-align: left">{tag("code", entry.heading)}</td>'
                parts.append(f"<tr>{tag('th', entry.label)}{heading}</tr>")
                parts += [f"<tr>{tag('td', n.topic)}{tag('td', n.text)}</tr>" for n in entry.notes]
            parts.append("</table>")
        return "\n".join(parts)
