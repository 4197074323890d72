"""Nested tuples, lists and dicts, as a flat list of leaves and a hashable structure."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

Structure: TypeAlias = "tuple[type, tuple[Any, ...], tuple[Structure, ...]] | None"
"""A container's type, its keys if it has any, and its items. None is a leaf."""


def _never(tree: Any) -> bool:
    return False


def flatten(
    tree: Any, is_leaf: Callable[[Any], bool] = _never, mutable: list[Any] | None = None
) -> tuple[list[Any], Structure]:
    """`mutable` gets the lists and dicts, each after those inside it."""
    leaves: list[Any] = []
    return leaves, _visit(tree, is_leaf, leaves, [] if mutable is None else mutable)


def _visit(
    item: Any, is_leaf: Callable[[Any], bool], leaves: list[Any], mutable: list[Any]
) -> Structure:
    kind = type(item)
    keyed = kind is dict or kind is OrderedDict or kind is defaultdict
    fixed = kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))
    if not (keyed or fixed or kind is list) or is_leaf(item):
        leaves.append(item)
        return None
    items = item.values() if keyed else item
    children = tuple([_visit(each, is_leaf, leaves, mutable) for each in items])
    if not fixed:
        mutable.append(item)
    return dict if kind is defaultdict else kind, tuple(item) if keyed else (), children


def unflatten(
    structure: Structure, leaves: Iterable[Any], adopt: Callable[[Any], Any] | None = None
) -> Any:
    """`adopt` may replace each list and dict. It gets them in the order of `flatten`."""
    return _build(structure, iter(leaves), adopt)


def _build(structure: Structure, leaves: Iterator[Any], adopt: Callable[[Any], Any] | None) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves, adopt) for child in children]
    make: Any = getattr(kind, "_make", kind)
    made = make(zip(keys, items) if issubclass(kind, dict) else items)
    return made if adopt is None or issubclass(kind, tuple) else adopt(made)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(function, leaves))


def leaf_names(structure: Structure, name: str) -> list[str]:
    """A name for each leaf: `params_w`, `layers_0`."""
    if structure is None:
        return [name]
    _, keys, children = structure
    labels = keys or range(len(children))
    return [each for k, child in zip(labels, children) for each in leaf_names(child, f"{name}_{k}")]
