"""A value that the data may make None, a text or a member of an enum, as a search's result is."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any, NoReturn

from castwise.errors import TraceError
from castwise.frontend.numbers.nodes import fail_where
from castwise.frontend.python.stand_ins import StandIn
from castwise.frontend.state.records import MISSING

_USES = "it can only be tested with `is`, `==` or `if`, assigned, returned and passed to a helper"


def is_label(value: Any) -> bool:
    kind = type(value)
    return value is None or kind is str or (issubclass(kind, enum.Enum) and _is_pure_enum(kind))


def _is_pure_enum(kind: Any) -> bool:
    """Its members equal nothing else."""
    return kind.__eq__ is object.__eq__ and not issubclass(kind, enum.Flag)


class Choice(StandIn):
    """It is the label whose number is `tag`, which is traced. Where that is 0, it is `value`."""

    def __init__(self, tag: Any, labels: Mapping[Any, int], value: Any) -> None:
        self.tag, self.labels, self.value = tag, labels, value
        """`value` is `MISSING` if it is always a label."""

    @property
    def known(self) -> bool:
        return False

    @property
    def imitated(self) -> type:
        self.forced()

    @property
    def _names(self) -> str:
        return " or ".join(map(repr, self.labels))

    def is_(self, label: Any) -> Any:
        return label in self.labels and self.tag == self.labels[label]

    def used(self) -> Any:
        """`value`, for code that has no other way. The call fails if it is a label here."""
        if self.value is MISSING:
            self.forced()
        message = f"the data has made this value {self._names}, so {_USES}"
        fail_where(self.tag != 0, TypeError, message, retry=True)
        return self.value

    def forced(self, *_: Any, **__: Any) -> NoReturn:
        raise TraceError(f"the data decides whether this value is {self._names}, so {_USES}")

    __array__ = __eq__ = __lt__ = __gt__ = __bool__ = __hash__ = __index__ = __repr__ = forced
    __len__ = __iter__ = __float__ = __format__ = forced


def used(value: Any) -> Any:
    return value.used() if type(value) is Choice else value


def against_label(left: Any, right: Any) -> Any:
    """Whether the two are the same, if one is a `Choice` and the other a label. Otherwise None."""
    for choice, other in ((left, right), (right, left)):
        if type(choice) is Choice and is_label(other):
            return choice.is_(other)
    return None


def picked(tag: int, labels: Mapping[Any, int], value: Any) -> Any:
    """What a `Choice` is when the kernels have run."""
    return next((label for label, number in labels.items() if number == tag), value)
