"""The stand-in for a pandas or xarray object: a tracer with labels."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from castwise.errors import TraceError
from castwise.frontend.numpy.labelled import labels as host
from castwise.frontend.numpy.labelled.labels import Labels
from castwise.frontend.python import trees
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._library()[LabelledTracer](
        self, name, *args, **kwargs
    )


class LabelledTracer(Tracer):
    """The trace's library has the rules. Under this class it has those of the methods."""

    __slots__ = ("labels",)
    labels: Labels

    sum, prod, mean = _method("sum"), _method("prod"), _method("mean")
    std, var, min, max = _method("std"), _method("var"), _method("min"), _method("max")
    any, all = _method("any"), _method("all")
    argmin, argmax = _method("argmin"), _method("argmax")
    cumsum, cumprod, dot = _method("cumsum"), _method("cumprod"), _method("dot")

    @property
    def imitated(self) -> type:
        kind: type = getattr(
            sys.modules["xarray" if self.labels.by_name else "pandas"], self.labels.kind
        )
        return kind

    @property
    def values(self) -> Tracer:
        view: Tracer = plain(self)
        return view

    @property
    def data(self) -> Tracer:
        return self.values if self.labels.by_name else self.__getattr__("data")

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Tracer:
        return self.values.astype(self.dtype if dtype is None else dtype, copy=copy)

    def copy(self, order: Any = "C") -> Tracer:
        copy: Tracer = labelled(plain(self).copy(order), self.labels)
        return copy

    def __iter__(self) -> Iterator[Any]:
        if self.labels.kind == "DataFrame":
            columns = self.labels.axes[1]
            if not columns.picks:
                names: tuple[Any, ...] = host.asked(tuple, columns.index)
                return iter(names)
            raise TraceError("the labels of these columns depend on the data; use x.values")
        return super().__iter__() if self.labels.by_name else iter(self.values)

    def __contains__(self, value: Any) -> bool:
        if self.labels.kind in ("Series", "DataFrame"):
            raise TraceError(
                f"`in` looks among the labels of a {self.labels.kind}, and cannot be compiled; "
                "to look among its values, write `in x.values`"
            )
        return value in self.values


def _recast(tracer: Tracer, kind: type[Tracer]) -> Any:
    """The same memory, under another class."""
    other = object.__new__(kind)
    for name in Tracer.__slots__:
        setattr(other, name, getattr(tracer, name))
    return other


def labelled(value: Any, labels: Labels | None) -> Any:
    """`value` with these labels. Something without axes needs none."""
    if labels is None or not labels.axes:
        return value
    result = _recast(value, LabelledTracer)
    result.labels = labels
    return result


def derived(view: Any, labels: Labels | None) -> Any:
    """Like `labelled`, for what is a view in NumPy. pandas 3 lets no write through to its base."""
    copies = labels is not None and not labels.by_name and not host.is_pandas_2()
    return labelled(view.copy("K") if copies else view, labels)


def labels_of(value: Any) -> Labels | None:
    return value.labels if type(value) is LabelledTracer else None


def labelled_like(model: Any, value: Any) -> Any:
    """`value`, with the labels of `model` if that has any."""
    return labelled(value, labels_of(model))


def plain(value: Any) -> Any:
    return _recast(value, Tracer) if type(value) is LabelledTracer else value


def without_labels(tree: Any) -> Any:
    return trees.map_leaves(plain, tree)


def argument(tracer: Tracer, slot: Slot, signature: tuple[str, tuple[Hashable, ...]] | None) -> Any:
    """The stand-in for the argument in `slot`."""
    bare = plain(tracer)
    return bare if signature is None else labelled(bare, host.read(slot, *signature))


def lifted(value: Any) -> Any:
    """A pandas or xarray object from outside the function gets a stand-in, as an argument does."""
    signature = host.signature(value)
    if signature is None:
        return value
    return labelled(primitives.asarray(value), host.read(value, *signature))
