"""Decides which lists are `Stored`, and makes them.

A list is known by the expression that made it. A trace that finds a plain list in the way of a
loop notes that expression in the `Plan`, and starts again.
"""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from castwise.errors import TraceError
from castwise.frontend.flow import forms
from castwise.frontend.flow.forms import Array, Form, Mismatch, are_equal
from castwise.frontend.flow.joining import item_form
from castwise.frontend.flow.stored import (
    ROWS,
    ItemType,
    Leaf,
    Retrace,
    Stored,
    blank,
    is_item,
    refuse,
    samples_of,
)
from castwise.frontend.flow.variables import GARBAGE
from castwise.frontend.numbers.functions import is_computed
from castwise.frontend.python import frames
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.runs import GrownList, Run, is_stored, stored_in
from castwise.frontend.tracing import indices
from castwise.frontend.tracing.context import TooManyOps
from castwise.frontend.tracing.moving import Undecided, undecided
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Index, Shape

_MAX_TRACES = 32
_MAX_COLUMNS = 32
"""A loop keeps each item of a plain row in an array of its own, so longer rows are stored."""
_MAX_PLAIN_USES, _MAX_TRACED_USES = 20_000, 8
"""So often, unrolled loops may use a plain list: on numbers that Python knows, and on others."""


class Plan:
    """What the traces of one call have found."""

    def __init__(self) -> None:
        self.sites: set[Hashable] = set()
        """The expressions whose lists are stored."""
        self.wanted: set[Hashable] = set()
        """Those whose lists have met a traced index."""
        self.types: dict[Hashable, list[Leaf]] = {}
        self.failure: BaseException | None = None
        """Why all lists are plain after all."""
        self._traces = 0

    def revise(self, error: BaseException) -> bool:
        """A trace has ended in `error`. Says whether another might not."""
        self._traces += 1
        if self.failure is not None or not (self.sites or self.wanted):
            return False
        if self._traces < _MAX_TRACES and (type(error) is Retrace or self.wanted - self.sites):
            self.sites |= set() if type(error) is Retrace else self.wanted
        else:
            self.failure, self.sites = error, set()
        return True

    def blamed(self, error: BaseException) -> BaseException:
        """What to tell the user. A plain list's refusal hides why it was not stored."""
        if type(error) is Retrace:
            return TraceError(
                "the items of a list change their type, and the function has had an effect that "
                "cannot be undone, such as a random draw; make the list with items of that type"
            )
        hides = isinstance(error, Undecided | TooManyOps)
        telling = TraceError | IndexError | NameError | ValueError
        return self.failure if hides and isinstance(self.failure, telling) else error


class Lists:
    def __init__(self, outside: Outside, plan: Plan) -> None:
        self._outside, self._trace, self.plan = outside, outside.trace, plan
        self._made: dict[int, tuple[list[Any], set[Hashable]]] = {}
        """By a plain list's id: it, and the expressions that made it and its parts."""
        self._counts = collections.Counter[Hashable]()
        self._ops = self._plain_uses = self._traced_uses = 0

    def site(self) -> Hashable:
        """The running expression, with the calls that have led to it."""
        frame, calls = sys._getframe(1), []
        while frame is not self._trace.root and frame.f_back is not None:
            calls += [(frame.f_code, frame.f_lasti)] * frames.is_users(frame)
            frame = frame.f_back
        return tuple(calls)

    # Plain lists

    def note(self, made: Any, site: Hashable, *parts: Any) -> Any:
        """The expression `site` has made this list of `parts`."""
        items = _own(made)
        first = _own(items[0]) if type(items) is list and items else None
        if is_item(first) or type(first) in (list, Run):
            self._made.setdefault(id(items), (items, {site, *self._sites_of(*parts)} - {None}))
        return made

    def _sites_of(self, *lists: Any) -> set[Hashable]:
        found = (self._made.get(id(_own(each))) for each in lists)
        return {site for each in found if each for site in each[1]}

    def want(self, items: Any, *, now: bool) -> None:
        """It is a plain list that had better be stored, and so had its rows."""
        first = _own(items)[:1] if type(_own(items)) is list else ()
        self._want(self._sites_of(items, *first), now=now or any(map(is_stored, first)))

    def insist(self) -> None:
        """Unrolling has become costly, so the lists that may be the cause are stored."""
        self._want(self.plan.wanted, now=True)

    def _want(self, sites: set[Hashable], *, now: bool) -> None:
        if sites - self.plan.sites and self.plan.failure is None and not self._outside.gave_up:
            self.plan.wanted |= sites
            if now:
                self.plan.sites |= sites
                raise Retrace

    def mind_write(self, items: Any, key: Any, value: Any) -> None:
        """Python itself runs a loop on numbers that it knows, so that the results are known."""
        if type(items) is GrownList or (type(key) is slice and is_stored(value)):
            self.want(items, now=True)
        elif is_computed(key) and not key.known:
            self.want(items, now=indices.is_from_data(key) or type(value) is Tracer)
            raise undecided()
        elif self.plan.wanted and not self.plan.wanted.isdisjoint(self._sites_of(items)):
            self._plain_uses += 1
            self._traced_uses += self._ops != self._trace.ops
            self._ops = self._trace.ops
            too_many = self._plain_uses > _MAX_PLAIN_USES or self._traced_uses > _MAX_TRACED_USES
            self.want(items, now=too_many)

    # The expressions that make lists. `plain` gives what Python does.

    def repeated(self, items: Any, count: Any, plain: Callable[[], Any]) -> Any:
        site = self.site()
        if site in self.plan.sites and type(items) is list and len(items) == 1:
            samples, length = samples_of(items), indices.as_index(count)
            if self._trace.symbols.moves(length) or self._trace.symbols.holds(length, ">=", 1):
                return self._new(site, samples, (length,), [(length, items[0])])
        return self.made(plain())

    def added(self, left: Any, right: Any, plain: Callable[[], Any]) -> Any:
        if not (is_stored(left) or is_stored(right)):
            return self.made(plain(), left, right)
        pieces, samples = [], list[Any]()
        for each in (left, right):
            if (stored := stored_in(each)) is not None and not stored.record:
                pieces.append((stored.length, stored))
                samples += stored.samples
            elif items := list(each):
                pieces.append((indices.as_index(len(items)), items))
                samples += samples_of(items)
        return self._new(self.site(), samples, (sum(n for n, _ in pieces),), pieces)

    def made(self, items: Any, *parts: Any) -> Any:
        """What the code gets for a list that the running expression has just made."""
        if type(items) is not list or not items or type(items[0]) is Run:
            return self.note(items, self.site(), *parts)
        if (site := self.site()) not in self.plan.sites:
            return self.note(items, site, *parts)
        taker = _Taker(self)
        return self._filled(site, list(map(taker.take, items)), taker.samples)

    def listed(self, fill: Callable[[Callable[[Any], Any]], list[Any]]) -> Any:
        """A comprehension. `fill` appends what its argument gives for each element."""
        site, taker, depth = self.site(), _Taker(self), len(self._trace.regions)
        if site in self.plan.sites:
            return self._filled(site, fill(taker.take), taker.samples)

        def seen(row: Any) -> Any:
            in_loop = len(self._trace.regions) > depth
            if is_stored(row) or (in_loop and self._sites_of(row) and _is_long_row(row)):
                self._want({site, *self._sites_of(row)}, now=True)
            return row

        return self.note(fill(seen), site)

    # Stored lists

    def _filled(self, site: Hashable, items: list[Any], samples: list[Any]) -> Any:
        """`items` have been taken, and a loop may have made a `Run` of them."""
        if not items:
            return items
        if all(map(is_item, items)):
            length = indices.as_index(len(items))
            return self._new(site, samples_of(items), (length,), [(length, items)])
        pieces, widths = [], []
        for each in items:
            if type(each) is Run:
                pieces.append((each.length, each))
                widths.append(each.columns[0].rows.dims[1:])
            else:
                pieces.append((1, each[0] if type(each) is list else each))
                widths.append((each[0].length,) if type(each) is list else ())
        if not all(len(w) == len(widths[0]) and all(map(are_equal, w, widths[0])) for w in widths):
            refuse(ROWS)
        shape = sum(n for n, _ in pieces), *widths[0]
        return self._new(site, samples_of(samples), shape, pieces)

    def _new(
        self, site: Hashable, samples: list[Any], shape: Shape, pieces: Sequence[tuple[Index, Any]]
    ) -> list[Stored]:
        trace = self._trace
        if trace.symbols.moves(*shape):
            refuse("its length cannot follow the data or a loop's index")
        self._counts[site, trace.graph.region] += 1  # a repeated expression may give other types
        key = site, len(trace.regions), self._counts[site, trace.graph.region]
        type_ = ItemType(self.plan.types.setdefault(key, [item_form(samples)]), samples)
        for each in samples:
            type_.admit(each)
        self._outside.has_runs = True
        return [Stored.of(type_, shape, pieces)]

    def join(self, left: Any, right: Any, join: Callable[[Any, Any], Form]) -> Form:
        """For two values of which one is a stored list. `join` is for their arrays."""
        given = [each for each in (left, right) if each is not GARBAGE]
        if not all(map(is_stored, given)):
            for each in given:
                self.want(each, now=True)
            raise Mismatch("it is not always a list of numbers that the function has made")
        first, last = stored_in(given[0]).type, stored_in(given[-1]).type
        pairs = [(first, last), (last, first)]
        for one, other in pairs[::-1] if type(first.leaf) is Array else pairs:
            one.admit(blank(other.leaf))
        if first.leaf != last.leaf:
            raise Mismatch("the type of its items changes")
        arrays = join(*map(forms.arrays_of, (left, right)))
        return forms.Listed(first.leaf, arrays, lambda both: [Stored(first, *both)])


class _Taker:
    """Takes the elements of a list that is being made. A loop's trial does not undo that."""

    def __init__(self, lists: Lists) -> None:
        self._lists, self.samples = lists, list[Any]()

    def take(self, element: Any) -> Any:
        if (row := stored_in(element)) is not None:
            self.samples += row.samples
            return [row.moved()]
        self._lists.want(element, now=True)
        self.samples += samples_of([element])
        return element


def _is_long_row(row: Any) -> bool:
    is_long = type(row) is list and len(row) > _MAX_COLUMNS and all(map(is_item, row))
    return is_long and len({item_form([each]) for each in samples_of(row)}) == 1


def _own(items: Any) -> Any:
    return items.items if type(items) is GrownList else items
