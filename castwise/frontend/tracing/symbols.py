"""The named sizes of one trace, and what the traced code has required of them.

Every shape is traced afresh, so a choice made here is always right for the call at hand. The names
exist so that the graphs of different shapes come out equal, and share their kernels.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from castwise.errors import ArgumentError
from castwise.frontend.python import frames
from castwise.frontend.tracing.moving import MovingNames, undecided
from castwise.frontend.tracing.moving import Undecided as Undecided
from castwise.frontend.tracing.tape import Slot
from castwise.ir import extents, ranges
from castwise.ir.extents import Expr, Index, Shape
from castwise.ir.sizes import Condition

_MAX_EXTRAS = 8
_LARGEST_CONSTANT = 8
"""An int up to this is more likely the counter of a short loop, which is unrolled, than a size."""
_NEAR = 4
_TYPICAL_MOST = 1021


class Symbols:
    """An extent is named only if it is at least 2, so broadcasting never depends on a name.

    An extent that moves may be 0 or 1, and never broadcasts. What asks for its value, or for an
    answer that differs between steps, raises `Undecided`.
    """

    def __init__(self, fail_unless_equal: Callable[[Index, Index], None]) -> None:
        self._names = MovingNames()
        self.moving, self.memo = self._names.limits, self._names.memo
        self._fail_unless_equal = fail_unless_equal
        self.given: dict[Slot, Index] = {}
        """What each int of the host's has become: a name, or its negative."""
        self.evaluated: set[str] = set()
        """The names whose very value may have decided something. Of others, `assumed` says all."""
        self.values: dict[str, int] = {}
        self.assumed: dict[Condition, None] = {}
        self.read: dict[Index, int] = {}
        """The extents that the traced code has seen as ints."""
        self._extras: dict[int, Index] = {}
        self._solved: list[tuple[str, Index]] = []
        self._resolved: dict[Expr, tuple[int, Index]] = {}

    def fresh(self, value: int, prefix: str = "s") -> Index:
        return value if value < 2 else self.named(value, prefix)

    def named(self, value: int, prefix: str) -> Expr:
        name = f"{prefix}{len(self.values)}"
        self.values[name] = value
        return extents.symbol(name)

    def enter(self, prefix: str, limit: Index) -> Expr:
        """A new moving name, which runs from 0 to below `limit`."""
        return self._names.enter(prefix, limit)

    def moves(self, *indices: Index) -> bool:
        return bool(self.moving) and not extents.names(*indices).isdisjoint(self.moving)

    @contextlib.contextmanager
    def scope(self, conditions: Iterable[Condition] = ()) -> Iterator[None]:
        """A region, in which `conditions` hold. What is learnt in it ends with it."""
        with self._names.scope():
            self.assume(conditions)
            yield

    def assume(self, conditions: Iterable[Condition]) -> None:
        """They hold from here to the end of the scope."""
        self._names.assume(conditions)

    def mark(self) -> Any:
        return self._names.mark()

    def rewind(self, mark: Any) -> None:
        """Forgets the moving names and the facts that have come since `mark`."""
        self._names.rewind(mark)

    def decide(self, condition: Condition, *, by_sizes: bool = True) -> bool | None:
        """The answer, if it is the same at every step.

        Without `by_sizes`, an answer about what moves must also be the same for all sizes.
        """
        if not self.moves(condition.left, condition.right):
            return self.holds(*condition)
        gap = self.resolve(condition.left - condition.right)
        if not self.moves(gap):
            return self.holds(gap, condition.relation, 0)
        answer = self._names.decide(gap, condition.relation, self.resolve, extents.is_nonnegative)
        if answer is None and by_sizes:
            return self._names.decide(gap, condition.relation, self.resolve, self._relies_on)
        return answer

    def proves(self, left: Index, relation: str, right: Index) -> bool:
        return self.decide(Condition(left, relation, right)) is True

    def _relies_on(self, gap: Index) -> bool:
        return extents.evaluate(gap, self.values) >= 0 and self.holds(gap, ">=", 0)

    def greatest(self, index: Index) -> Index | None:
        limits = {name: self.resolve(limit) for name, limit in self.moving.items()}
        return ranges.greatest(self.resolve(index), limits)

    def value(self, index: Index) -> int:
        if self.moves(index):
            raise undecided()
        if self.given:
            self.evaluated |= extents.names(index)
        return extents.evaluate(index, self.values)

    def typical(self, shape: Shape) -> tuple[int, ...]:
        """The extents at a middle step, for choices that change no result."""
        if not self.moves(*shape):
            return self.concrete(shape)
        values = dict(self.values)
        for name, limit in self.moving.items():
            values[name] = min(max(extents.evaluate(limit, values), 0) // 2, _TYPICAL_MOST)
        return tuple(max(extents.evaluate(n, values), 2 * self.moves(n)) for n in shape)

    def concrete(self, shape: Shape) -> tuple[int, ...]:
        return tuple(map(self.value, shape))

    def shown(self, shape: Shape) -> str:
        """For a message."""
        texts = ["?" if self.moves(extent) else str(self.value(extent)) for extent in shape]
        return f"({', '.join(texts)}{',' * (len(texts) == 1)})"

    def reveal(self, shape: Shape) -> tuple[int, ...]:
        """The ints for the traced code, which may now depend on them in ways that nobody sees."""
        values = self.concrete(shape)
        self.read.update((e, value) for e, value in zip(shape, values) if isinstance(e, Expr))
        return values

    def resolve(self, index: Index) -> Index:
        """`index` without the names that were found to equal something else."""
        if isinstance(index, int):
            return index
        done, result = self._resolved.get(index, (0, index))
        if done < len(self._solved):
            # One at a time, so that it makes no difference when an expression is resolved.
            for name, solution in self._solved[done:]:
                if isinstance(result, Expr) and name in result.names:
                    result = extents.substitute(result, {name: solution})
            self._resolved[index] = len(self._solved), result
        return result

    def resolve_all(self, shape: Sequence[Index]) -> Shape:
        return tuple(map(self.resolve, shape) if self._solved else shape)

    def holds(self, left: Index, relation: str, right: Index) -> bool:
        """Answers from the sizes at hand, and records that the program depends on the answer."""
        condition = Condition(self.resolve(left), relation, self.resolve(right))
        if self.moves(left, right):
            if (decided := self.decide(condition)) is None:
                raise undecided()
            return decided
        answer = condition.holds(self.values)
        if isinstance(condition.left, Expr) or isinstance(condition.right, Expr):
            self.assumed[condition if answer else condition.negated()] = None
        return answer

    def smaller(self, left: Index, right: Index) -> Index:
        if not self.moves(left, right):
            return right if self.holds(left, ">=", right) else left
        if self.proves(left, ">=", right):
            return right
        return left if self.proves(right, ">=", left) else extents.minimum(left, right)

    def larger(self, left: Index, right: Index) -> Index:
        if (ordered := self.decide(Condition(left, ">=", right))) is not None:
            return left if ordered else right
        return right if self.proves(right, ">=", left) else extents.maximum(left, right)

    def settle(self, shape: Sequence[Index]) -> Shape:
        """`shape`, with each extent that is 0 or 1 here made that constant."""
        settled = []
        for extent in self.resolve_all(shape):
            named = isinstance(extent, Expr) and not self.moves(extent)
            if named and (value := self.value(extent)) < 2:
                self.holds(extent, "==", value)
                extent = value
            settled.append(extent)
        return tuple(settled)

    def unify(self, left: Index, right: Index) -> bool:
        """Whether two extents are equal. If so, the program requires it from now on.

        If they move apart, that is checked at each step.
        """
        left, right = self.resolve(left), self.resolve(right)
        if left == right:
            return True
        gap = left - right
        if self.moves(gap):
            if self._unify_sizes_in(left, right):
                return True
            if (equal := self.decide(Condition(left, "==", right))) is None:
                self._fail_unless_equal(left, right)
                self.assume([Condition(left, "==", right)])
            return equal is not False
        if self.value(gap):
            return False
        extras = extents.names(gap) & extents.names(*self._extras.values(), *self.given.values())
        # A caller's extent must stay free of extra names, which no argument's shape would give.
        for name in sorted(extras or extents.names(gap), key=lambda n: -int(n[1:])):
            if (step := extents.coefficient(gap, name)) in (1, -1):
                self._solved.append((name, extents.substitute(gap, {name: 0}) * -step))
                break
        return self.holds(left, "==", right)

    def _unify_sizes_in(self, left: Index, right: Index) -> bool:
        """Whether two extents that move differ only in the names of two equal sizes."""
        ours, theirs = extents.names(left), extents.names(right)
        if len(differing := sorted(ours ^ theirs)) != 2 or self.moving.keys() & differing:
            return False
        first, second = map(extents.symbol, differing)
        renamed = extents.substitute(left - right, {differing[0]: second})
        return renamed == 0 and self.unify(first, second)

    def pin(self, extent: Index) -> int:
        value = self.value(extent)
        self.unify(extent, value)
        return value

    def broadcast(self, shapes: Sequence[Shape]) -> Shape:
        result: list[Index] = []
        for axis in range(-max(map(len, shapes), default=0), 0):
            found = [s[axis] for s in shapes if len(s) >= -axis and s[axis] != 1] or [1]
            found.sort(key=self.moves)
            if not all(self.unify(found[0], other) for other in found[1:]):
                listed = " and ".join(map(self.shown, shapes))
                raise ArgumentError(f"shapes {listed} cannot be broadcast together")
            result.append(found[0])
        return self.resolve_all(result)

    def lift_shape(self, shape: tuple[int, ...]) -> Shape:
        """Extents that are equal by chance are taken to come in the order they were read in."""
        lifted: list[Index] = []
        for number in shape:
            same = (self.resolve(extent) for extent, value in self.read.items() if value == number)
            lifted.append(self.lift(number, next((e for e in same if e not in lifted), 0)))
        return tuple(lifted)

    def lift(self, number: int, likely: Index = 0) -> Index:
        """The expression that an int in a shape or an index most probably came from."""
        if not self.read or abs(number) < 2 or frames.is_written_out(number):
            return number
        sign, number = (1, number) if number > 0 else (-1, -number)
        return self.resolve(self._explanation(number, likely) or self._extra(number)) * sign

    def _explanation(self, number: int, likely: Index) -> Index | None:
        reach = _NEAR if number > _NEAR else 0
        near = [(extent, number - value) for extent, value in self.read.items()]
        near = [pair for pair in near if abs(pair[1]) <= reach]
        near.sort(key=lambda pair: (self.resolve(pair[0]) != likely, abs(pair[1])))
        return near[0][0] + near[0][1] if near else None

    def _extra(self, number: int) -> Index:
        if (
            number > _LARGEST_CONSTANT
            and number not in self._extras
            and len(self._extras) < _MAX_EXTRAS
        ):
            self._extras[number] = self.fresh(number, "k")
        return self._extras.get(number, number)

    def sizes(self) -> dict[str, int]:
        """The values of the names that remain."""
        solved = dict(self._solved)
        return {name: value for name, value in self.values.items() if name not in solved}

    def conditions(self) -> list[Condition]:
        """What was assumed, with only the strongest lower bound of each expression."""
        others: dict[Condition, None] = {}
        bounds: dict[Index, int] = {}
        for left, relation, right in self.assumed:
            condition = Condition(self.resolve(left), relation, self.resolve(right))
            if condition.decide() is not None:
                continue
            if relation in ("==", "!="):
                others[condition] = None
                continue
            gap = condition.left - condition.right
            gap = gap if relation == ">=" else -gap - 1
            least = -extents.constant_term(gap)
            bounds[gap + least] = max(least, bounds.get(gap + least, least))
        return [*others, *(Condition(index, ">=", least) for index, least in bounds.items())]
