"""The launches of an `array.draw`: work-items that each follow the stream through a run of words.

A first launch counts the draws that begin in each run. It cannot know where the first one begins,
so it starts some words early: two readers of one stream soon fall into step. Sums of the counts
then say where each run's draws go, and a last step copies them there or makes them again.

A run that does not end where the next one begins, or that is the last, goes on alone until all the
draws are made. So bad luck costs time, and never changes a result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from castwise.dialects import array
from castwise.dialects.array.draws import INTEGER_BITS, head_of
from castwise.dialects.function import float64_form
from castwise.ir import extents, pcg64
from castwise.ir.dtypes import F32, I32, I64, U64
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.draws import bounded
from castwise.passes.expand_routines.draws.source import KEPT, Source, repeat_while, variable
from castwise.passes.expand_routines.draws.ziggurat import Ziggurat
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value, fn

_ALONE_ON_CPU, _ALONE_ON_GPU = 2**15, 128
"""One work-item makes so few draws sooner than several launches would."""
_CPU_RUN = 2**13
_GPU_RUNS = ((2**21, 32), (2**23, 64), (2**25, 128))
"""Up to so many draws, a run has about so many. Beyond them it has twice as many as the last."""
_LEAD = 16
"""The words by which a ziggurat's reader starts early. Once in 10^12 runs, they are too few."""
_FAN, _TOP = 32, 128
"""The counts are summed in blocks of the first size, until there are at most the second."""
_IN_ONE_LAUNCH = 2**11
"""Of the draws that a GPU must make one after another. Drivers limit a work-item's time."""
_KEPT_ON_GPU = 2**20
"""Of more draws, a copy costs less than a second run whose work-items each store far apart."""
_COPIERS = 8
"""So many share a run in that copy. A warp then uses whole sectors of memory on both sides."""
_GROUP = 128
_WHY = "it draws random numbers, of which some are rejected"


def expand(out: Writer, op: array.DrawOp) -> None:
    draws = _Draws(out, op)
    if out.sizes.at_most(op.count, _ALONE_ON_CPU if out.target.cpu else _ALONE_ON_GPU):
        draws.alone()
    elif not draws.has_own_bounds:
        _Runs(draws).emit()
    elif out.target.cpu:
        draws.alone()
    else:
        draws.in_turns()


class _Draws:
    def __init__(self, out: Writer, op: array.DrawOp) -> None:
        self.out, self.kind, self.form, self.count = out, op.kind.data, op.form.data, op.count
        (self.state, self.parameter), (self.result,) = out.operands, out.results
        self.is_bounded = self.kind == "integers"
        self.bits = INTEGER_BITS.get(self.form, 32 if self.form == "f32" else 64)
        self.has_own_bounds = self.is_bounded and bool(self.parameter.shape)
        """Where each draw begins then depends on all those before it."""

    def launch(self, points: Index, body: Callable[[Index], object]) -> None:
        """With a group, no loop takes it into its own kernel.

        It is a full one even for one point. Rusticl pads a smaller one with lanes that load zeros,
        and those would reject draws until the driver cut every loop short.
        """
        out = self.out
        group = 1 if out.target.cpu else min(_GROUP, out.target.max_group)
        out.launch([points], body, why=_WHY, group=group, strategy="draws")

    def start(self) -> list[Value]:
        given = [self.state.compute(k) for k in range(pcg64.STATE_WORDS)]
        return [*given, self.out.constant(0, U64)]

    def drawing(self, source: Source) -> Callable[[Index], Value]:
        """What makes the draw at a position."""
        out = self.out
        if not self.is_bounded:
            doubles = out.target.double and float64_form(out.function) == "native"
            ziggurat = Ziggurat(source, self.kind, self.form, self.parameter, doubles)
            return lambda _: ziggurat.draw()
        threshold = None
        if not self.has_own_bounds:
            threshold = bounded.rejected(self.bits, self.parameter.compute())

        def draw(position: Index) -> Value:
            largest = self.parameter.compute(*[position] * self.has_own_bounds)
            value = variable(out, largest)
            out.branch_on(
                largest > 0,
                lambda: value.store(bounded.draw(source, self.bits, largest, threshold)),
            )
            return value.load().astype(self.result.dtype)

        return draw

    def store(self, source: Source, first: Index, count: Index) -> None:
        draw, head = self.drawing(source), head_of(self.form)
        self.out.for_each(count, lambda k: self.result.store(draw(first + k), head + first + k))

    def leave(self, words: Sequence[Value]) -> None:
        """Fills the head."""
        parts, dtype = list(words[: pcg64.STATE_WORDS]), self.result.dtype
        if dtype != U64:
            parts = [half.astype(dtype) for word in parts for half in (word, word >> 32)]
        for k in range(head_of(self.form)):
            self.result.store(parts[k] if k < len(parts) else parts[0].like(0), k)

    def alone(self) -> None:
        def body(*_: Index) -> None:
            source = Source(self.out, self.start())
            self.store(source, 0, self.count)
            self.leave(source.words())

        if self.out.target.max_iterations:  # a loop's fuel would not pay for the rejections
            self.launch(1, body)
        else:
            self.out.launch([], body, why=_WHY)

    def in_turns(self) -> None:
        out, kept = self.out, self.out.temporary(U64, KEPT)

        def keep(words: Sequence[Value]) -> None:
            for k, word in enumerate(words):
                kept.store(word, k)
            self.leave(words)

        def turn(first: Index, _: Index) -> None:
            source = Source(out, [kept.load(k) for k in range(KEPT)])
            self.store(source, first, extents.minimum(_IN_ONE_LAUNCH, self.count - first))
            keep(source.words())

        self.launch(1, lambda _: keep(self.start()))
        out.steps(
            extents.ceil_div(self.count, _IN_ONE_LAUNCH),
            lambda k: self.launch(1, functools.partial(turn, k * _IN_ONE_LAUNCH)),
        )


class _Runs:
    """Run `r` has the draws that begin from `r * length + lead` words on. The first has no lead."""

    def __init__(self, draws: _Draws) -> None:
        self.draws, self.out, self.count = draws, draws.out, draws.count
        out, count, each_word = self.out, self.count, 64 // draws.bits
        wanted = (length for most, length in _GPU_RUNS if out.sizes.at_most(count, most))
        made = _CPU_RUN if out.target.cpu else next(wanted, 2 * _GPU_RUNS[-1][1])
        self.lead = 1 if draws.is_bounded else _LEAD // each_word
        self.length = max(made // each_word, 2)
        # At worst, half of all integers are rejected. A ziggurat takes under 1.034 words a draw.
        candidates = 2 * count + count // 32 if draws.is_bounded else count + count // 24
        self.runs = candidates // (each_word * self.length) + 2
        self.starts = out.temporary(U64, KEPT, self.runs)
        self.entries, self.exits, self.counts = (out.temporary(I32, self.runs) for _ in range(3))
        self.kept: Held | None = None
        """The draws of each run. A ziggurat's are copied sooner than they are made again."""
        self.room = made + _LEAD + 1
        self.places: Held | None = None
        """On a GPU, where each run's kept draws go, and how many they are."""
        if not draws.is_bounded and (out.target.cpu or out.sizes.exceeds(count, _KEPT_ON_GPU)):
            self.kept = out.temporary(draws.result.dtype, *self._at(self.runs, self.room))
            self.places = None if out.target.cpu else out.temporary(I64, 2, self.runs)
        self.sums: list[Held] = []
        """For each level of blocks: the draws before each member of a block, within that block."""
        self.total: Callable[[Index], Value] = self._share
        """The draws of a block of the last level."""

    def emit(self) -> None:
        out, members = self.out, self.runs
        self.draws.launch(self.runs, self._count)
        while not out.sizes.at_most(members, _TOP):
            members = self._sum(members)
        self.draws.launch(self.runs, self._store)
        if self.kept is not None and self.places is not None:
            self._copy_across(self.kept, self.places)

    def _at(self, run: Index, slot: Index) -> tuple[Index, Index]:
        return (run, slot) if self.out.target.cpu else (slot, run)

    def _copy_across(self, kept: Held, places: Held) -> None:
        out, draws = self.out, self.draws

        def body(point: Index) -> None:
            run, member = point // _COPIERS, point % _COPIERS
            start = head_of(draws.form) + out.named(places.load(0, run), self.count)
            length = out.named(places.load(1, run), self.room)

            def copy(turn: Index) -> None:
                slot = turn * _COPIERS + member
                draws.result.store(kept.load(slot, run), start + slot)

            out.for_each((length + _COPIERS - 1 - member) // _COPIERS, copy)

        draws.launch(self.runs * _COPIERS, body)

    def _is_needed(self, run: Index) -> Value:
        """Only now is it known how many integers will be rejected."""
        out, draws = self.out, self.draws
        largest = draws.parameter.compute()
        kept = 1 - bounded.rejected(draws.bits, largest).astype(F32) * 2.0**-64
        units = fn.where(bounded.takes_words(draws.bits, largest), kept.like(1), 2)
        units = units if draws.bits == 64 else kept.like(64 // draws.bits)
        before = out.index(run - 1, I64).astype(F32) * (self.length * 63 / 64) * units * kept
        return before <= out.index(self.count, I64).astype(F32)

    def _count(self, run: Index) -> None:
        out, draws = self.out, self.draws
        is_first, words = out.test([Condition(run, "==", 0)]), draws.start()
        keeps_spare = out.test([]) if draws.bits == 64 else is_first
        if draws.is_bounded:
            keeps_spare = is_first | bounded.takes_words(draws.bits, draws.parameter.compute())
        words[4] = fn.where(keeps_spare, words[4], 0)
        source, made = Source(out, words), variable(out, out.constant(0, I32))
        draw = draws.drawing(source)

        def until(end: Value) -> None:
            def step() -> Value:
                value = draw(0)
                if self.kept is not None:
                    self.kept.store(value, *self._at(run, out.named(made.load(), self.room)))
                made.store(made.load() + 1)
                return source.taken.load() < end

            repeat_while(out, step, source.taken.load() < end)

        def enter() -> None:
            for k, word in enumerate(source.words()):
                self.starts.store(word, k, run)
            self.entries.store(source.place(0), run)
            made.store(out.constant(0, I32))

        def stage(k: Index) -> None:
            """A loop of two stages needs the code of a draw only once."""
            is_lead, lead = out.test([Condition(k, "==", 0)]), out.constant(self.lead, I32)
            until(fn.where(is_lead, fn.where(is_first, 0, lead), lead + self.length))
            out.branch_on(is_lead, enter)

        def follow() -> None:
            source.skip(out.index(run, I64), self.length)
            out.for_each(2, stage)
            self.exits.store(source.place(self.length), run)
            self.counts.store(made.load(), run)

        if not draws.is_bounded:
            return follow()
        is_zero = draws.parameter.compute() == 0
        return out.branch_on(
            ~is_zero & self._is_needed(run), follow, lambda: self._stand(run, is_zero)
        )

    def _stand(self, run: Index, is_zero: Value) -> None:
        """A run that takes no words. If none does, as for a bound of 0, they share the zeros."""
        out, draws = self.out, self.draws
        for k, word in enumerate(draws.start()):
            self.starts.store(word, k, run)
        self.entries.store(out.constant(-1, I32), run)
        self.exits.store(fn.where(is_zero, out.constant(-1, I32), -2), run)
        self.counts.store(out.constant(self.length * (64 // draws.bits), I32), run)

    def _share(self, run: Index) -> Value:
        """How many draws a run is to make, at most."""
        out, last = self.out, self.runs - 1
        follows = self.exits.load(run) == self.entries.load(extents.minimum(run + 1, last))
        follows = follows & out.test([Condition(run, "<", last)])
        return fn.where(follows, self.counts.load(run).astype(I64), out.index(self.count + 1, I64))

    def _sum(self, members: Index) -> Index:
        out, blocks, total = self.out, extents.ceil_div(members, _FAN), self.total
        sums, totals = out.temporary(I64, members), out.temporary(I64, blocks)

        def block(number: Index) -> None:
            def add(k: Index, state: list[Value]) -> list[Value]:
                sums.store(state[0], number * _FAN + k)
                return [state[0] + total(number * _FAN + k)]

            length = extents.minimum(_FAN, members - number * _FAN)
            totals.store(out.count(length, [out.constant(0, I64)], add)[0], number)

        self.draws.launch(blocks, block)
        self.sums.append(sums)
        self.total = totals.load
        return blocks

    def _store(self, run: Index) -> None:
        out, draws, count = self.out, self.draws, self.out.index(self.count, I64)
        first, top = out.constant(0, I64), run // _FAN ** len(self.sums)
        for level, sums in enumerate(self.sums):
            first = first + sums.load(run // _FAN**level)
        (first,) = out.count(top, [first], lambda k, state: [state[0] + self.total(k)])
        end = first + self._share(run)

        if self.places is not None:
            self.places.store(first, 0, run)
            self.places.store(fn.where(end < count, end - first, 0), 1, run)

        def copy(kept: Held) -> None:
            start = head_of(draws.form) + out.named(first, self.count)
            length = out.named(self.counts.load(run), self.room)
            out.for_each(length, lambda k: draws.result.store(kept.load(run, k), start + k))

        def make() -> None:
            source = Source(out, [self.starts.load(k, run) for k in range(KEPT)])
            amounts = first, fn.minimum(end, count) - first
            draws.store(source, *(out.named(each, self.count + 1) for each in amounts))
            out.branch_on(end >= count, lambda: draws.leave(source.words()))

        def store() -> None:
            if self.kept is None:
                return make()
            if self.places is not None:
                return out.branch_on(end >= count, make)
            return out.branch_on(end < count, functools.partial(copy, self.kept), make)

        with out.assuming():
            out.branch_on((first < count) | out.test([Condition(run, "==", 0)]), store)
