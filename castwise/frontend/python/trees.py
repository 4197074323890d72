"""Nested tuples, lists and dicts, as a flat list of leaves and a hashable structure."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

Structure: TypeAlias = "tuple[type, tuple[Any, ...], tuple[Structure, ...]] | None"
"""A container's type, its keys if it has any, and its items. None is a leaf."""


def _never(tree: Any) -> bool:
    return False


def flatten(tree: Any, is_leaf: Callable[[Any], bool] = _never) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _visit(tree, is_leaf, leaves)


def _visit(item: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Structure:
    kind = type(item)
    if kind is dict or kind is OrderedDict:
        return kind, tuple(item), tuple([_visit(each, is_leaf, leaves) for each in item.values()])
    if kind is defaultdict:
        return _visit(dict(item), is_leaf, leaves)
    named = issubclass(kind, tuple) and hasattr(kind, "_make")
    if (kind is tuple or kind is list or named) and not is_leaf(item):
        return kind, (), tuple([_visit(each, is_leaf, leaves) for each in item])
    leaves.append(item)
    return None


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if issubclass(kind, dict):
        return kind(zip(keys, items))
    make: Any = getattr(kind, "_make", kind)
    return make(items)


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
