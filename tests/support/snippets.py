"""The Python blocks of a Markdown page as one program. As a script, it prints that program."""

import re
import sys
from pathlib import Path


def program_of(page):
    """Every other line is left blank, so that line numbers are the page's own."""
    lines, language, indent = [], None, 0
    for line in Path(page).read_text(encoding="utf-8").splitlines():
        fence = re.fullmatch(r"(\s*)```(\w*)\s*", line)
        if fence:
            language, indent = (fence[2], len(fence[1])) if language is None else (None, 0)
        lines.append(line[indent:] if language == "python" and not fence else "")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(program_of(sys.argv[1]))
