"""The report as plain text and as HTML."""

from __future__ import annotations

import html
import linecache
import os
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
    return f"{os.path.basename(place.file)}:{place.line}" if place else "?"


def source_at(place: Place | None) -> str:
    return linecache.getline(place.file, place.line).strip() if place else ""


def _tag(name: str, text: str) -> str:
    return f'<{name} style="text-align: left">{html.escape(printable(text))}</{name}>'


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
        parts = [_tag("p", line) for line in self.summary]
        for title, entries in self.sections.items():
            parts += [_tag("h4", title), "<table>"]
            for entry in entries:
                heading = f'<td style="text-align: left">{_tag("code", entry.heading)}</td>'
                parts.append(f"<tr>{_tag('th', entry.label)}{heading}</tr>")
                parts += [
                    f"<tr>{_tag('td', n.topic)}{_tag('td', n.text)}</tr>" for n in entry.notes
                ]
            parts.append("</table>")
        return "\n".join(parts)
