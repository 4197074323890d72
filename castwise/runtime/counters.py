"""What a compiled function has cost so far, for `cache_info()` and for the logger `castwise`."""

import logging
from dataclasses import dataclass, field

from castwise.errors import printable

_LOGGER = logging.getLogger("castwise")


@dataclass
class Counters:
    traces: int = 0
    builds: int = 0
    """The programs for which a driver compiled any kernel from source."""
    warned: set[str] = field(default_factory=set, repr=False, compare=False)
    """The `PrecisionWarning`s that a function has given."""
    subject: str = field(default="a function of IR", repr=False, compare=False)
    """What the log calls it."""
    level: int = field(default=logging.INFO, repr=False, compare=False)

    @property
    def is_logged(self) -> bool:
        return _LOGGER.isEnabledFor(self.level)

    def log(self, event: str) -> None:
        _LOGGER.log(self.level, "%s", printable(f"{self.subject} {event}"))
