"""One work-item's own copy of a PCG64 generator, from which it takes words in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from castwise.dialects import kernel
from castwise.ir import pcg64
from castwise.ir.dtypes import BOOL, I32, U64
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value, fn

Wide = Sequence[Value]
"""The low and the high word of a 128-bit number."""
KEPT = pcg64.STATE_WORDS + 1
"""The words of the state, and one for the bits that a draw of small integers has left over."""
_HALF = 2**32 - 1


def _times(a: Wide, b: Wide) -> Wide:
    return a[0] * b[0], fn.multiply_high(a[0], b[0]) + a[0] * b[1] + a[1] * b[0]


def _plus(a: Wide, b: Wide) -> Wide:
    low = a[0] + b[0]
    return low, a[1] + b[1] + (low < b[0]).astype(U64)


def variable(out: Writer, value: Value) -> Held:
    held = out.private(value.dtype)
    held.store(value)
    return held


def repeat_while(out: Writer, step: Callable[[], Value], enters: Value | None = None) -> None:
    """`step` gives whether to go on. Without `enters`, it runs at least once."""
    enters = out.constant(True, BOOL) if enters is None else enters
    with out.assuming():
        out.emit(kernel.WhileOp, (enters,), (), (out.region([], lambda: [step()]),))


class Source:
    def __init__(self, out: Writer, words: Sequence[Value]) -> None:
        self.out, self._held = out, [variable(out, word) for word in words]
        self._position, self._difference = self._held[:2], self._held[2:4]
        self._spare, self._rest = self._held[4:]
        """The second has the count of unused bits in its high half, and them in its low half."""
        self.taken = variable(out, out.constant(0, I32))
        """How many words."""

    def words(self) -> list[Value]:
        return _read(self._held)

    def place(self, origin: int) -> Value:
        """A number that tells where it is, counted from `origin` words after its start."""
        unused = (self._spare.load() & pcg64.HAS_SPARE) >> 27 | self._rest.load() >> 32
        return (self.taken.load() - origin) * 64 + unused.astype(I32)

    def _constant(self, number: int) -> Wide:
        return [self.out.constant(word, U64) for word in pcg64.words_of(number)]

    def skip(self, times: Value, words: int) -> None:
        """Goes `times * words` words on, in a step for each bit of `times`."""
        out, left = self.out, variable(self.out, times)
        numbers = pcg64.stride(words), pow(pcg64.MULTIPLIER, words, pcg64.MODULUS)
        stride, power = ([variable(out, word) for word in self._constant(n)] for n in numbers)

        def jump() -> None:
            difference = _read(self._difference)
            _write(self._position, _plus(_read(self._position), _times(_read(stride), difference)))
            _write(self._difference, _times(difference, _read(power)))

        def step() -> Value:
            bits = left.load()
            out.branch_on((bits & 1) == 1, jump)
            factor = _read(power)
            _write(stride, _times(_read(stride), _plus(factor, self._constant(1))))
            _write(power, _times(factor, factor))
            left.store(bits >> 1)
            return bits > 1

        repeat_while(out, step, times > 0)

    def word(self) -> Value:
        difference = _read(self._difference)
        low, high = position = _plus(_read(self._position), difference)
        _write(self._position, position)
        _write(self._difference, _times(difference, self._constant(pcg64.MULTIPLIER)))
        self.taken.store(self.taken.load() + 1)
        mixed, turn = low ^ high, high >> 58
        return mixed >> turn | mixed << (-turn & 63)

    def half(self) -> Value:
        """32 bits, as u64. The low half of a word comes first."""
        spare = self._spare.load()
        taken = variable(self.out, spare & _HALF)
        self._spare.store(spare & _HALF)

        def split() -> None:
            word = self.word()
            taken.store(word & _HALF)
            self._spare.store(word >> 32 | pcg64.HAS_SPARE)

        self.out.branch_on(spare < pcg64.HAS_SPARE, split)
        return taken.load()

    def bits(self, count: int) -> Value:
        """A part of a half, from its low end on."""
        if count == 32:
            return self.half()
        rest = self._rest
        self.out.branch_on(rest.load() <= _HALF, lambda: rest.store(self.half() | 32 << 32))
        held = rest.load()
        rest.store(((held >> 32) - count) << 32 | (held & _HALF) >> count)
        return held & (1 << count) - 1


def _read(variables: Sequence[Held]) -> list[Value]:
    return [each.load() for each in variables]


def _write(variables: Sequence[Held], values: Sequence[Value]) -> None:
    for held, value in zip(variables, values, strict=True):
        held.store(value)
