"""One step of a loop as formulas: what each buffer holds afterwards, at any position."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

from xdsl.ir import SSAValue

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Condition
from castwise.ir.traits import is_pure
from castwise.ir.types import Tensor, type_of
from castwise.passes.map_loops.stencils.grid import NoStencil

_MOST_TERMS = 3000


@dataclass(frozen=True, eq=False)
class Content:
    """What a buffer holds: what `store` wrote over `before`, or else what it had at the start."""

    buffer: SSAValue
    store: kernel.StoreOp | None = None
    before: Content | None = None


@dataclass(frozen=True, eq=False)
class Formula:
    """What `op` gives for other operands, and with other fields."""

    op: Op
    fields: Mapping[str, Any]
    operands: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class Choice:
    conditions: tuple[Condition, ...]
    then: Term
    otherwise: Term


@dataclass(frozen=True, eq=False)
class Read:
    content: Content
    position: Shape


Term: TypeAlias = Formula | Choice | Read | None
"""None is an element that has no content."""

_Term = TypeVar("_Term", bound=Formula | Choice | Read)


class _Placement(NamedTuple):
    """The point of a launch that writes some position, if the conditions hold."""

    names: dict[str, Index]
    conditions: list[Condition]


def _placement(store: kernel.StoreOp, position: Shape) -> _Placement:
    launch = store.parent_op()
    assert isinstance(launch, kernel.LaunchOp)
    bounds, found = dict(launch.over.data), _Placement({}, [])
    for own, wanted in zip(store.position.data, position):
        match sorted(extents.names(own) & bounds.keys()):
            case []:
                found.conditions.append(Condition(wanted, "==", own))
            case [name] if extents.coefficient(own, name) == 1 and name not in found.names:
                found.names[name] = index = wanted - own + extents.symbol(name)
                found.conditions.append(Condition(index, ">=", 0))
                found.conditions.append(Condition(index, "<", bounds[name]))
            case _:
                raise NoStencil
    if found.names.keys() != bounds.keys() or not extents.names(*bounds.values()).isdisjoint(
        bounds
    ):
        raise NoStencil
    found.conditions.extend(each.substitute(found.names) for each in store.when.data)
    return found


def _has_position(op: kernel.LoadOp | kernel.StoreOp) -> bool:
    plain = not op.offset if isinstance(op, kernel.LoadOp) else not op.once.data
    return plain and len(op.position.data) == len(type_of(op.buffer).shape)


def _computes(store: kernel.StoreOp) -> bool:
    """Otherwise it copies, as to a border, and its readers had better go to the source."""
    return not isinstance(store.value.owner, kernel.LoadOp | array.ConstantOp)


class Step:
    """Follows the launches and moves of a step, each launch with all its points at once."""

    def __init__(self, ops: Sequence[Op]) -> None:
        inner = [each for op in ops for each in op.walk()]
        stored = [op.buffer for op in inner if isinstance(op, kernel.StoreOp)]
        moved = [buffer for op in ops if isinstance(op, kernel.MoveOp) for buffer in op.operands]
        local = {op.buffer for op in ops if isinstance(op, kernel.AllocOp)}
        self.start = {b: Content(b) for b in (*stored, *moved) if b not in local}
        self.end: dict[SSAValue, Content | None] = {**self.start, **dict.fromkeys(local)}
        self._seen: dict[Op, Content | None] = {}
        """What each load of a changing buffer finds in it."""
        for op in ops:
            if isinstance(op, kernel.MoveOp):
                self.end[op.target], self.end[op.source] = self.end[op.source], None
            elif isinstance(op, kernel.LaunchOp) and not (op.group.data or op.team.data):
                self._follow(op)
            elif not isinstance(op, kernel.AllocOp):
                raise NoStencil
        self.terms: dict[Hashable, Formula | Choice | Read] = {}
        """Each once, and after those that it is made of."""
        self._copies: dict[Hashable, dict[SSAValue, Term]] = {}
        self.on_grid: set[Tensor] = set()
        """A buffer of another type is no field. What is read from it is computed on the spot."""

    def _follow(self, launch: kernel.LaunchOp) -> None:
        for op in ops_of(launch.block()):
            if op.regions or any(tensor.shape for tensor in op.types):
                raise NoStencil
            if isinstance(op, kernel.LoadOp | kernel.StoreOp):
                if op.buffer not in self.end:
                    continue
                if not _has_position(op):
                    raise NoStencil
                if isinstance(op, kernel.StoreOp):
                    self.end[op.buffer] = Content(op.buffer, op, self.end[op.buffer])
                else:
                    self._seen[op] = self.end[op.buffer]
            elif not is_pure(type(op)):
                raise NoStencil

    def _once(self, key: Hashable, term: _Term) -> Term:
        if len(self.terms) > _MOST_TERMS:
            raise NoStencil
        return self.terms.setdefault(key, term)

    def _choice(self, conditions: Sequence[Condition], then: Term, otherwise: Term) -> Term:
        parts = tuple(conditions), then, otherwise
        return self._once(parts, Choice(*parts)) if conditions else then

    def _read(self, content: Content | None, position: Shape) -> Term:
        if content is None:
            return None
        if content.store is None or (
            type_of(content.buffer) in self.on_grid and _computes(content.store)
        ):
            return self._once((content, position), Read(content, position))
        return self.element(content, position)

    def element(self, content: Content, position: Shape) -> Term:
        """In terms of earlier contents."""
        if (store := content.store) is None:
            return self._read(content, position)
        names, conditions = _placement(store, position)
        written = self._value(store, names)
        return self._choice(conditions, written, self._read(content.before, position))

    def _value(self, store: kernel.StoreOp, names: dict[str, Index]) -> Term:
        """What it stores at one point of its launch."""
        assert store.parent is not None
        values = self._copies.setdefault((store.parent, frozenset(names.items())), {})
        for op in ops_of(store.parent):
            if op is store:
                break
            if op.results and op.results[0] not in values:
                fields = op.map_indices(op.settings, lambda i: extents.substitute(i, names))
                values[op.results[0]] = self._term(op, fields, values)
        return values[store.value]

    def _term(self, op: Op, fields: dict[str, Any], values: Mapping[SSAValue, Term]) -> Term:
        position = fields.pop("position", ())
        if op in self._seen:
            return self._read(self._seen[op], position)
        buffers = op.operands[: isinstance(op, kernel.LoadOp)]
        operands = tuple(values[operand] for operand in op.operands[len(buffers) :])
        if isinstance(op, array.ElementwiseOp) and op.row.name == "where":
            test = operands[0]
            if isinstance(test, Formula) and isinstance(test.op, kernel.TestOp):
                return self._choice(test.fields["conditions"], operands[1], operands[2])
        key = type(op), op.type, frozenset(fields.items()), tuple(buffers), operands
        return self._once(key, Formula(op, fields, operands))
