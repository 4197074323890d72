"""`vmap` within a trace: the function runs once, on one item, into an `array.vmap`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from castwise.errors import ArgumentError, AxisError, DTypeError, TraceError
from castwise.frontend.flow.trials import Trial, kin_of
from castwise.frontend.gradients import call, is_numeric, with_fields
from castwise.frontend.numpy import views
from castwise.frontend.python import trees
from castwise.frontend.python.captures import Captures
from castwise.frontend.python.trees import Structure
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.node import Region
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.frontend.transforms.ragged import Padded, differs_by_item
from castwise.ir.extents import Expr, Index, axis_symbols
from castwise.ir.index_maps import replaced


class _Leaf(NamedTuple):
    name: str
    value: Any
    axis: int | None


def _described(structure: Structure) -> str:
    if structure is None:
        return "a single value"
    kind, keys, children = structure
    return f"a {kind.__name__} " + (
        f"with the keys {list(keys)}" if keys else f"of {len(children)}"
    )


def _one_level(tree: Any) -> tuple[list[Any], Structure]:
    """The items of a container or of a dataclass."""
    tree = with_fields(tree, deep=False)
    return trees.flatten(tree, lambda item: item is not tree)


def _with_axes(tree: Any, axes: Any, name: str, option: str) -> tuple[list[_Leaf], Structure]:
    """`axes` is an int, None, or the top of `tree` with those in it. None leaves a part whole."""
    if axes is None:
        return [_Leaf(name, tree, None)], None
    (items, structure), (given, form) = _one_level(tree), _one_level(axes)
    if structure is None and form is None:
        return [_Leaf(name, tree, None if tree is None else int(axes))], None
    if structure is None or (
        form and (set(form[1]), len(given)) != (set(structure[1]), len(items))
    ):
        raise ArgumentError(
            f"vmap: {option} has {_described(form)} for {name}, which is {_described(structure)}"
        )
    kind, keys, _ = structure
    given = given * len(items) if form is None else [axes[key] for key in keys] or given
    labels = (f"{name}[{key!r}]" for key in keys or range(len(items)))
    parts = [_with_axes(*each, option) for each in zip(items, given, labels)]
    return [leaf for leaves, _ in parts for leaf in leaves], (
        kind,
        keys,
        tuple(s for _, s in parts),
    )


def _axis_in(leaf: _Leaf, rank: int, option: str) -> int:
    assert leaf.axis is not None
    if not -rank <= leaf.axis < rank:
        remedy = "; give None for what all items share" * (option == "in_axes")
        raise AxisError(f"vmap: {option} is {leaf.axis} for {leaf.name}, of {rank} axes{remedy}")
    return leaf.axis % rank


def _as_array(leaf: _Leaf, option: str) -> Tracer:
    if not is_numeric(leaf.value):
        raise DTypeError(
            f"vmap: {leaf.name} is a {leaf.value.__class__.__name__}, which has no axis for the "
            f"batch; give None for it in {option}"
        )
    return primitives.asarray(leaf.value)


class _Mapped:
    """An argument's array that has an axis for the batch."""

    def __init__(self, leaf: _Leaf) -> None:
        self.leaf, self.whole = leaf, _as_array(leaf, "in_axes")
        self.axis = _axis_in(leaf, self.whole.ndim, "in_axes")
        self.count = self.whole.dims[self.axis]

    def item(self, counter: Index) -> Tracer:
        shape = replaced(self.whole.dims, self.axis)
        at = list(axis_symbols(len(shape)))
        at.insert(self.axis, counter)
        if self.count == 0:
            # No view is valid. Unlike a constant, this is never computed, so it raises no error.
            unknown = primitives.cast(primitives.index(counter) < 0, self.whole.dtype)
            item = primitives.full(shape, unknown, self.whole.dtype)
        else:
            item = primitives.view(self.whole, at, shape).copy("K")
        item.scalar, item.writable = not shape, self.whole.writable
        return item


def _common_count(mapped: Sequence[_Mapped]) -> Index:
    if not mapped:
        raise ArgumentError("vmap needs an array to map over, but in_axes gives None for all")
    sizes, first = primitives.sizes(), mapped[0]
    for other in mapped[1:]:
        if not sizes.unify(first.count, other.count):
            shown = (
                f"axis {each.axis} of {each.leaf.name}, of shape {sizes.shown(each.whole.dims)}"
                for each in (first, other)
            )
            raise ArgumentError(f"vmap needs axes of one size, but got {', and '.join(shown)}")
    return sizes.resolve(first.count)


@contextlib.contextmanager
def _without_effects(roots: Sequence[Any]) -> Iterator[Region]:
    """A region whose code may change nothing older, since it stands for many calls."""
    trace = current()
    follower = trace.follower or trace.paused_follower
    # Called from code without source, the function runs with no hooks, and its writes are real.
    unfollowed = Captures(() if trace.follower else roots)
    draws, streams = follower.outside.generators, unfollowed.stream_states()
    trial, unchecked = Trial(trace, follower.course.heap_of(roots)), trace.tape.unchecked
    trial.scope.transform, trace.tape.unchecked = "cw.vmap", None
    try:
        try:
            yield trial.region
        finally:
            trial.end()
            varies, trace.tape.unchecked = trace.volatile, unchecked or trace.tape.unchecked
        if (
            varies
            or streams != unfollowed.stream_states()
            or any(map(draws.keeps_state_in, trial.cells))
        ):
            raise TraceError(
                "a function under cw.vmap cannot make this random draw, or call what may vary; "
                "draw for the whole batch outside, and pass that as an argument"
            )
        if trial.cells or trial.spots or trial.refusal:
            place = next((state.written_at for state in trial.cells.values()), None)
            what = next((spot.label for spot in trial.spots), "a list" if trial.refusal else "")
            raise TraceError(
                f"a function under cw.vmap changes {what or 'an array'}, which all items share; "
                "return the new value instead",
                place,
            )
        if not unfollowed.unchanged():
            raise TraceError(
                "a function under cw.vmap changes what all items share; "
                "return the new value instead"
            )
    except BaseException:
        trial.discard()
        raise


def _refuse_aliases(written: _Mapped, mapped: Sequence[_Mapped], since: int) -> None:
    """One item's write would be seen by the next, if that could read the array in another way."""
    cells = kin_of(written.whole)
    twice = any(other is not written and other.whole.cell in cells for other in mapped)
    if (
        twice
        or not isinstance(written.leaf.value, Tracer)
        or any(c.last_read > since for c in cells)
    ):
        raise TraceError(
            f"a function under cw.vmap writes to {written.leaf.name}, which it may also reach "
            "under another name; write to a copy"
        )


def _settle(arrays: Sequence[Tracer]) -> None:
    """After a loop that swaps two arrays, the device tells which content each has."""
    contents = {x.cell: x.cell.final_content() for x in arrays if x.cell.stale}
    for cell, node in contents.items():
        cell.change(cell.state._replace(node=node, stale=False))


def _is_traced(leaf: _Leaf) -> bool:
    return (
        leaf.axis is not None or isinstance(leaf.value, Tracer) or type(leaf.value) is DeviceNumber
    )


def _shared_results(leaves: Sequence[_Leaf]) -> tuple[list[_Leaf], Structure]:
    """Each part that has None in `out_axes`, taken apart into its own leaves."""
    parts = [(leaf, *trees.flatten(with_fields(leaf.value))) for leaf in leaves]
    found = [leaf._replace(value=value) for leaf, values, _ in parts for value in values]
    return found, (tuple, (), tuple(structure for _, _, structure in parts))


def _expect_shared(leaf: _Leaf, result: Tracer, counter: Expr) -> None:
    if differs_by_item(result, counter):
        raise ArgumentError(f"vmap: out_axes is None for {leaf.name}, but it differs by item")


def _placed(leaf: _Leaf, stack: Tracer) -> Tracer:
    if leaf.axis is not None:
        return views.moveaxis(stack, 0, _axis_in(leaf, stack.ndim, "out_axes")).copy()
    primitives.require(stack.dims[0], ">=", 1, "vmap: None in out_axes needs at least one item")
    first = primitives.view(stack, (0, *axis_symbols(stack.ndim - 1)), stack.dims[1:]).copy()
    first.scalar = not first.ndim
    return first


def vmap(
    function: Callable[..., Any], in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Keyword arguments are mapped along their first axes."""
    trace = current()
    positional, of_args = _with_axes(args, in_axes, "args", "in_axes")
    named, of_kwargs = _with_axes(kwargs, 0, "kwargs", "in_axes")
    leaves = [*positional, *named]
    mapped = {k: _Mapped(leaf) for k, leaf in enumerate(leaves) if leaf.axis is not None}
    count = _common_count(list(mapped.values()))
    with _without_effects([function, args, kwargs]) as region:
        counter = regions.counter_for(count)
        items = {k: each.item(counter) for k, each in mapped.items()}
        since, trace.ops = trace.ops, trace.ops + 1
        given = (items.get(k, leaf.value) for k, leaf in enumerate(leaves))
        own_args, own_kwargs = trees.unflatten((tuple, (), (of_args, of_kwargs)), given)
        returned = call(function, *own_args, **own_kwargs)
        parts, nesting = _with_axes(returned, out_axes, "the result", "out_axes")
        results, of_parts = _shared_results(parts)
        outputs = {k: _as_array(r, "out_axes") for k, r in enumerate(results) if _is_traced(r)}
        _settle([*outputs.values(), *items.values()])
        for k, output in outputs.items():
            if results[k].axis is None:
                _expect_shared(results[k], output, counter)
        written = [k for k, item in items.items() if item.cell.first_write is not None]
        for k in written:
            _refuse_aliases(mapped[k], list(mapped.values()), since)
        padded = {k: Padded(output, counter) for k, output in outputs.items()}
        yielded = [part for each in padded.values() for part in each.parts]
        rows = regions.rows_of([*(items[k] for k in written), *yielded])
    stacks = iter(regions.stacked(region, counter, rows))
    for k, stack in zip(written, stacks):
        primitives.assign(mapped[k].whole, views.moveaxis(stack, 0, mapped[k].axis))
    placed = {
        k: _placed(results[k], each.trimmed(*itertools.islice(stacks, len(each.parts))))
        for k, each in padded.items()
    }
    values = (placed.get(k, leaf.value) for k, leaf in enumerate(results))
    return trees.unflatten(nesting, trees.unflatten(of_parts, values))
