"""`castwise devices --check`: a short test of a device, printed as a report for a bug tracker."""

from __future__ import annotations

import functools
import textwrap
import time
import traceback
from collections.abc import Callable, Iterable

from castwise.errors import printable
from castwise.runtime.selection import select_device
from castwise.tools import diagnostics
from castwise.tools.check import facts
from castwise.tools.check.conformance import checks_of
from castwise.tools.check.speed import SPEEDS
from castwise.tracebacks import keeps_tracebacks

_WIDTH, _LABEL, _TITLE = 100, 15, 46


def _wrapped(text: str, head: str) -> str:
    indent = " " * len(head)
    return textwrap.fill(printable(text), _WIDTH, initial_indent=head, subsequent_indent=indent)


def _print_facts(rows: Iterable[tuple[str, str]]) -> None:
    for label, text in rows:
        print(_wrapped(text.strip() or "none", f"{label:<{_LABEL}}"), flush=True)


def _passes(title: str, action: Callable[[], str | None]) -> bool:
    """The title comes first, so that it names the check in which a driver crashes or hangs."""
    print(f"  {title:<{_TITLE}}", end="", flush=True)
    try:
        print(action() or "passed", flush=True)
    except Exception as error:
        print(f"FAILED\n{_wrapped(diagnostics.cause(error), ' ' * 6)}", flush=True)
        if keeps_tracebacks():
            traceback.print_exception(error)
        return False
    return True


def run(choice: str | None) -> int:
    """Gives the exit status. A check that fails does not stop the others."""
    start = time.perf_counter()
    _print_facts(facts.of_software())
    device = select_device(choice)
    _print_facts(facts.of_device(device))
    print("\nChecks")
    outcomes, skipped = [], 0
    for title, action in checks_of(device):
        if action is None:
            print(f"  {title:<{_TITLE}}skipped: the device does not claim it")
            skipped += 1
        else:
            outcomes.append(_passes(title, action))
    print("\nSpeed")
    measured = [_passes(title, functools.partial(each, device)) for title, each in SPEEDS.items()]
    failed, seconds = [*outcomes, *measured].count(False), time.perf_counter() - start
    print(f"\n{sum(outcomes)} passed, {failed} failed, {skipped} skipped, in {seconds:.0f} s")
    return int(failed > 0)
