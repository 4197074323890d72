"""Says what has changed since a function was traced: in its arguments, or in what it has read."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from castwise.errors import Place
from castwise.frontend.arguments import (
    ArrayKind,
    DescribedCall,
    OfType,
    Static,
    leaf_names,
    parts_of_key,
)
from castwise.frontend.python.equality import shown
from castwise.frontend.state.records import Path, name_of
from castwise.frontend.tracing.tape import Slot, Tape

_MOST_NAMED = 8


def _described(kind: Any) -> str:
    """What a leaf of a call is."""
    if isinstance(kind, tuple):
        array = ArrayKind(*kind)
        form = "a list" if array.listed else "a cw.Array" if array.device else "an array"
        return f"{form} of {array.dtype.name} with shape {array.shape}"
    if isinstance(kind, Static):
        return shown(kind.value)
    return f"type {(kind.kind if isinstance(kind, OfType) else kind).__name__}"


def _aspects(array: ArrayKind) -> dict[str, Any]:
    layout = f"axis order {array.order}" if array.order else "C order"
    return {
        "dtype": array.dtype.name,
        "shape": array.shape,
        "place": array.device.name if array.device else "the host",
        "layout": f"strides {array.strides}" if array.strides else layout,
        "byte order": "swapped" if array.swapped else "native",
        "form": "a list" if array.listed else "a scalar" if array.scalar else "an array",
        "labels": array.labels,
    }


def kind_change(old: Any, new: Any) -> str:
    """Such as `changed its shape from (3,) to (4,)`."""
    if not (isinstance(old, tuple) and isinstance(new, tuple)):
        before, now = _described(old), _described(new)
        return f"changed from {before} to {now}" if before != now else f"is another object, {now}"
    return f"changed {' and '.join(_array_changes(old, new)) or 'its queue'}"


def _array_changes(old: Any, new: Any) -> list[str]:
    pairs = zip(_aspects(ArrayKind(*old)).items(), _aspects(ArrayKind(*new)).values())
    return [f"its {aspect} from {was} to {now}" for (aspect, was), now in pairs if was != now]


def _distance(old: Any, new: Any) -> int:
    """It is 0 only for equal kinds."""
    arrays = isinstance(old, tuple), isinstance(new, tuple)
    if arrays[0] == arrays[1] and old == new:
        return 0
    return 1 + (len(_array_changes(old, new)) if all(arrays) else 1)


def _listed(parts: Sequence[str], separator: str) -> str:
    rest = len(parts) - _MOST_NAMED
    return separator.join([*parts[:_MOST_NAMED], *[f"and {rest} more"] * (rest > 0)])


def in_signature(
    function: Callable[..., Any], call: DescribedCall, known: Iterable[Hashable]
) -> str:
    """How `call` differs from the nearest of the `known` keys. The last of equals counts."""

    def distance(key: Hashable) -> tuple[bool, int]:
        structure, kinds = parts_of_key(key)
        return structure != call.structure, sum(map(_distance, kinds, call.kinds))

    structure, kinds = parts_of_key(min(reversed(list(known)), key=distance))
    before, names = leaf_names(function, structure), leaf_names(function, call.structure)
    if before != names:
        return f"its arguments changed from ({_listed(before, ', ')}) to ({_listed(names, ', ')})"
    changes = [
        f"argument {name!r} {kind_change(old, new)}"
        for name, old, new in zip(names, kinds, call.kinds)
        if _distance(old, new)
    ]
    return _listed(changes, "; ") or "its arguments are passed by keyword, or nested, differently"


def _line(place: Place) -> str:
    source = linecache.getline(place.file, place.line).strip()
    return f"{place} `{source}`" if source else str(place)


def _title(path: Path) -> str:
    name = name_of(path)
    return repr(name) if "." in name else f"the global or captured variable {name!r}"


def _sources(tape: Tape, slot: Slot, arguments: Sequence[str], seen: set[Slot]) -> Iterator[str]:
    """The arguments and the named values that the value in `slot` is, or is computed from."""
    if slot in seen:
        return
    seen.add(slot)
    if slot < len(arguments):
        yield f"argument {arguments[slot]!r}"
    elif any(type(label) is str for label in tape.paths.get(slot, ())):
        yield _title(tape.paths[slot])
    else:
        function, operands = tape.origin(slot)
        if function is None and operands and hasattr(operands[0], "__code__"):
            yield f"the function {operands[0].__qualname__!r}"
        for operand in operands:
            if type(operand) is Slot:
                yield from _sources(tape, operand, arguments, seen)


def in_tape(function: Callable[..., Any], call: DescribedCall, tape: Tape) -> str | None:
    """What the trace assumed that does not hold for `call`, if there is such a thing."""
    if (failure := tape.failure(call.given)) is None:
        return None
    arguments, seen = leaf_names(function, call.structure), set[Slot]()
    names = [name for slot in failure.slots for name in _sources(tape, slot, arguments, seen)]
    if not names:
        return f"something that it reads {failure.change}"
    subject = _listed(names, " and ")
    if not all(slot < len(arguments) or slot in tape.paths for slot in failure.slots):
        subject = f"a value that comes from {subject}"
    places = [tape.needed_at[slot] for slot in failure.slots if slot in tape.needed_at]
    need = f", and Python needs it at {_line(places[0])}" if places else ""
    return f"{subject} {failure.change}{need}"


def unchecked(tape: Tape) -> str:
    """Why a volatile trace serves only one call."""
    assert tape.unchecked is not None
    place, cause = tape.unchecked
    return f"every call is traced, because {_line(place)} {cause}"
