"""A schedule: how the points of a launch are shared out, as a value that IR can hold."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.parser import AttrParser, Parser
from xdsl.utils.exceptions import ParseError

from castwise.errors import ArgumentError
from castwise.ir.attributes import IntegerAttr, Readable, read_name


@dataclass(frozen=True)
class Schedule:
    """The name of a strategy and its knobs, written `rows(lanes = 4, team = 64)`."""

    strategy: str = ""
    knobs: tuple[tuple[str, int], ...] = ()
    """Sorted by name. One that is 0 is left out, unless a request asks for it."""

    @staticmethod
    def of(strategy: str, **knobs: int) -> Schedule:
        return Schedule(strategy, tuple(sorted((k, int(v)) for k, v in knobs.items() if v)))

    def with_knobs(self, **knobs: int) -> Schedule:
        return Schedule.of(self.strategy, **(dict(self.knobs) | knobs))

    def __getitem__(self, knob: str) -> int:
        return dict(self.knobs).get(knob, 0)

    def __bool__(self) -> bool:
        return bool(self.strategy)

    def __str__(self) -> str:
        knobs = ", ".join(f"{name} = {value}" for name, value in self.knobs)
        return f"{self.strategy}({knobs})" if knobs else self.strategy

    def meets(self, request: Schedule) -> bool:
        """A request may leave knobs open."""
        return self.strategy == request.strategy and all(self[k] == v for k, v in request.knobs)


class ScheduleAttr(Readable[Schedule]):
    name = "array.schedule"

    @classmethod
    def read(cls, parser: AttrParser) -> Schedule:
        def knob() -> tuple[str, int]:
            name = read_name(parser)
            parser.parse_punctuation("=")
            return name, IntegerAttr.read(parser)

        strategy = read_name(parser)
        knobs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, knob) or ()
        return Schedule(strategy, tuple(sorted(dict(knobs).items())))


def parse_schedule(text: str) -> Schedule:
    try:
        schedule = ScheduleAttr.read(parser := Parser(Context(), text))
        if parser.pos < len(text.rstrip()):
            parser.raise_error("expected nothing more")
    except ParseError as error:
        example = "write one like rows(team = 64)"
        raise ArgumentError(f"cannot read the schedule {text!r}: {error.msg}; {example}") from None
    return schedule
