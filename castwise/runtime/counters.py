"""What a compiled function has cost so far, as `cache_info()` reports it."""

from dataclasses import dataclass, field


@dataclass
class Counters:
    traces: int = 0
    builds: int = 0
    """The programs for which a driver compiled any kernel from source."""
    warned: set[str] = field(default_factory=set, repr=False, compare=False)
    """The `PrecisionWarning`s that a function has given."""
