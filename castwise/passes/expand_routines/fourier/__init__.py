"""The launch of an `array.butterflies`, which reads and writes each number once."""

from __future__ import annotations

from castwise.dialects import array
from castwise.passes.expand_routines.fourier.groups import Groups
from castwise.passes.expand_routines.fourier.threads import Threads
from castwise.passes.expand_routines.writer import Writer


def expand(out: Writer, op: array.ButterfliesOp) -> None:
    (Groups if op.group.data else Threads)(out, op).emit()
