"""`share-kernels`: an unrolled loop's steps that differ only in their offsets become one kernel.

A driver's time grows with the number of kernels, and a loop over a list has one for each item.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from castwise.dialects import function, ocl
from castwise.ir import extents
from castwise.ir.attributes import BoundsAttr, ConditionsAttr, IndexAttr
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Atom, Expr, Index, Monomial
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor
from castwise.rewriting.fingerprints import fingerprint
from castwise.rewriting.function_pass import FunctionPass

_FEWEST_KERNELS = 3
"""Fewer than this keep their constants, which a driver can fold."""
_LARGEST_DIFFERENCE = 2**30


class _Amount(NamedTuple):
    """A coefficient of an index, or its offset: a part that the host can work out."""

    value: Index
    role: Hashable
    """What it multiplies."""
    fixed: bool = False


_Visit: TypeAlias = Callable[[_Amount], Index]
"""Gives the value to use in place of an amount."""


def _is_size(atom: Atom) -> bool:
    return isinstance(atom, str) and atom.startswith("n")


def _forms(monomial: Monomial) -> tuple[str, ...]:
    return tuple(atom if isinstance(atom, str) else atom.function for atom in monomial)


def _visit_atom(atom: Atom, visit: _Visit) -> Index:
    if isinstance(atom, str):
        return extents.symbol(atom)
    # Reading IR simplifies a dividend as if no name were negative, and a difference may be.
    fixed = atom.function == "floordiv"
    left = _visit_index(atom.left, lambda a: visit(a._replace(fixed=a.fixed or fixed)))
    return extents.call(atom.function, left, _visit_index(atom.right, visit))


def _visit_index(index: Index, visit: _Visit, role: Hashable = None) -> Index:
    amounts: dict[Monomial, Index] = {(): 0}
    for monomial, factor in extents.terms(index).items():
        moving = tuple(atom for atom in monomial if not _is_size(atom))
        sizes = extents.product(extents.symbol(str(a)) for a in monomial if _is_size(a))
        amounts[moving] = amounts.get(moving, 0) + factor * sizes
    total: Index = 0
    for moving in sorted(amounts, key=_forms):
        amount = visit(_Amount(amounts[moving], (role, len(amounts), _forms(moving))))
        total += extents.product([amount, *(_visit_atom(atom, visit) for atom in moving)])
    return total


def _is_count(op: Operation) -> bool:
    """Whether it is a constant that an index could stand for, such as a loop's counter."""
    return isinstance(op, ocl.ConstantOp) and op.type in (Tensor(I32), Tensor(I64))


def _holds_amounts(op: Operation, name: str) -> bool:
    indices = isinstance(op.properties[name], IndexAttr | ConditionsAttr | BoundsAttr)
    return indices or _is_count(op) or (isinstance(op, ocl.KernelOp) and name == "sizes")


def _visit_fields(op: Op, visit: _Visit) -> dict[str, Any]:
    """The fields of `op` that hold amounts, with those replaced."""
    if isinstance(op, ocl.ConstantOp) and _is_count(op):
        return {"value": visit(_Amount(int(op.value.data.number.real), None))}
    fields: dict[str, Any] = {}
    for name, field in op.properties.items():
        if isinstance(field, IndexAttr):
            fields[name] = _visit_index(field.data, visit)
        elif isinstance(field, BoundsAttr):
            role = len(field.data)
            fields[name] = tuple((v, _visit_index(n, visit, (role, v))) for v, n in field.data)
        elif isinstance(field, ConditionsAttr):
            role = len(field.data)
            fields[name] = tuple(
                Condition(_visit_index(a, visit, (role, rule)), rule, _visit_index(b, visit))
                for a, rule, b in field.data
            )
    return fields


def _inner_ops(kernel: ocl.KernelOp) -> list[Op]:
    return [op for op in kernel.block().walk() if isinstance(op, Op)]


def _binds_a_size(op: Op) -> bool:
    bounds = (field.data for field in op.properties.values() if isinstance(field, BoundsAttr))
    return any(_is_size(name) for pairs in bounds for name, _ in pairs)


def _amounts(kernel: ocl.KernelOp) -> list[_Amount]:
    found: list[_Amount] = []

    def note(amount: _Amount) -> Index:
        found.append(amount)
        return 0

    for op in _inner_ops(kernel):
        _visit_fields(op, note)
    return found


class _Member(NamedTuple):
    launch: ocl.LaunchOp
    kernel: ocl.KernelOp
    values: list[Index]
    """Its kernel's amounts, in the function's sizes."""


def _families(
    kernels: Sequence[ocl.KernelOp], launches: Mapping[str, Sequence[ocl.LaunchOp]]
) -> list[list[_Member]]:
    """The launches of kernels with one fingerprint, sorted by the form of their indices."""
    families: dict[Hashable, list[_Member]] = defaultdict(list)
    for kernel in kernels:
        amounts = _amounts(kernel)
        roles = tuple(amount.role for amount in amounts)
        for launch in launches[kernel.symbol.data]:
            given = {f"n{k}": size for k, size in enumerate(launch.sizes.data)}
            values = [extents.substitute(amount.value, given) for amount in amounts]
            fixed = tuple(value for value, amount in zip(values, amounts) if amount.fixed)
            families[roles, fixed].append(_Member(launch, kernel, values))
    return list(families.values())


def _fits(differences: Sequence[Index], sizes: Sizes) -> bool:
    """Whether each suits a 32-bit parameter. One question about sizes covers them all."""
    largest: dict[Monomial, int] = {}
    for difference in differences:
        for monomial, factor in extents.terms(difference).items():
            largest[monomial] = max(largest.get(monomial, 0), abs(factor))
    bound = sum(Expr({m: factor}) if m else factor for m, factor in largest.items())
    return sizes.at_most(bound, _LARGEST_DIFFERENCE)


def _generalized(kernel: ocl.KernelOp, shifts: Sequence[Index]) -> ocl.KernelOp:
    """A copy of `kernel`, with each amount moved by its shift."""
    copy, pending = kernel.clone(), iter(shifts)
    for op in _inner_ops(copy):
        fields = _visit_fields(op, lambda amount: amount.value + next(pending))
        if not _is_count(op):
            op.set(**fields)
        elif isinstance(fields["value"], Expr):
            index, block = ocl.IndexOp.make((), op.types, fields, (), op.location), op.parent
            assert block is not None
            block.insert_op_before(index, op)
            op.results[0].replace_all_uses_with(index.results[0])
            block.erase_op(op)
    return copy


def _share(steps: Sequence[_Member], func: FuncOp, sizes: Sizes, symbol: str) -> None:
    """Points the steps at one kernel: the first's, which is also told how each differs from it."""
    launch, first, values = steps[0]
    columns = [tuple(step.values[k] - value for step in steps) for k, value in enumerate(values)]
    varying = list(dict.fromkeys(c for c in columns if any(each != 0 for each in c)))
    count = first.sizes.data + len(varying)
    room = min(function.target_of(func).max_argument_bytes // 8, 1023) - len(first.parameters)
    if count > room or not _fits([each for column in varying for each in column], sizes):
        return
    names = {column: extents.symbol(f"n{first.sizes.data + k}") for k, column in enumerate(varying)}
    shared = _generalized(first, [names.get(column, 0) for column in columns])
    shared.set(symbol=symbol, sizes=count)
    assert first.parent is not None
    first.parent.insert_op_before(shared, first)
    own = launch.sizes.data
    for k, step in enumerate(steps):
        step.launch.set(kernel=symbol, sizes=(*own, *(column[k] for column in varying)))


def _launches(func: FuncOp) -> list[ocl.LaunchOp]:
    return [op for op in host_ops(func.body.block) if isinstance(op, ocl.LaunchOp)]


@dataclass(frozen=True)
class ShareKernels(FunctionPass):
    """Replaces kernels that differ only in the integers of their indices by one that takes those.

    Before: three kernels that load `at i0`, `at i0 + n0` and `at i0 + 2 * n0`
    After:  one that loads `at i0 + n1`, launched with 0, `n` and `2 * n`
    """

    name = "share-kernels"
    level = "ocl"

    def run(self, func: FuncOp) -> None:
        launches: dict[str, list[ocl.LaunchOp]] = defaultdict(list)
        sizes = function.sizes_of(func)
        for launch in _launches(func):
            if not sizes.moves(*launch.sizes.data):  # another launch might not see those names
                launches[launch.kernel.data].append(launch)
        module = func.parent
        if len(launches) < _FEWEST_KERNELS or module is None:
            return
        kernels = [op for op in module.ops if isinstance(op, ocl.KernelOp)]
        alike: dict[Hashable, list[ocl.KernelOp]] = defaultdict(list)
        for kernel in kernels:
            if kernel.symbol.data in launches and not any(map(_binds_a_size, _inner_ops(kernel))):
                alike[fingerprint(kernel, ignores=_holds_amounts)].append(kernel)
        number = 1 + max(int(kernel.symbol.data.rpartition("_k")[2]) for kernel in kernels)
        for group in (group for group in alike.values() if len(group) >= _FEWEST_KERNELS):
            for steps in _families(group, launches):
                if len({step.kernel for step in steps}) >= _FEWEST_KERNELS:
                    stem = steps[0].kernel.symbol.data.rpartition("_k")[0]
                    _share(steps, func, sizes, f"{stem}_k{number}")
                    number += 1
        function.set_sizes(func, sizes)
        used = {
            op.kernel.data
            for each in module.ops
            if isinstance(each, FuncOp)
            for op in _launches(each)
        }
        for kernel in kernels:
            if kernel.symbol.data in launches and kernel.symbol.data not in used:
                module.erase_op(kernel)
