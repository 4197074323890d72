"""The `// expected-error {{text}}` comments that `--verify-diagnostics` checks, as in mlir-opt."""

from __future__ import annotations

import re
from collections.abc import Iterator

from castwise.errors import Error, IRError, Place

_COMMENT = re.compile(r"//\s*expected-error\s*(?:@([+-]\d+|above|below))?\s*\{\{(.*)\}\}")


def has_expectations(source: str) -> bool:
    return _COMMENT.search(source) is not None


def mismatches(source: str, start: Place, error: Error | None) -> Iterator[Error]:
    """Each expected error that did not come, and `error` if no comment expects it."""
    for number, line in enumerate(source.split("\n"), start.line):
        if not (comment := _COMMENT.search(line)):
            continue
        where, wanted = comment.groups()
        expected = number + int({None: 0, "above": -1, "below": 1}.get(where, where))
        if error and error.place and error.place.line == expected and wanted in error.message:
            error = None
        else:
            place = Place(start.file, number, comment.start() + 1)
            yield IRError(f'expected error "{wanted}" was not produced', place)
    if error:
        yield IRError(f"unexpected error: {error.message}", error.place)
