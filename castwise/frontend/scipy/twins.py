"""Keeps a traced sparse matrix in step with SciPy's own object, which is made only on demand."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from castwise.frontend.scipy.compressed import Stored


@dataclass
class Family:
    """Matrices that are derived from one another, and may share their arrays."""

    members: list[weakref.ref[Twin]] = field(default_factory=list)
    """Each comes after the one that it is derived from."""
    has_lent_arrays: bool = False
    """The traced code holds one of their arrays, which would miss what SciPy writes."""


class Twin:
    """`make` gives SciPy's object, from that of `parent` if there is one."""

    def __init__(
        self, stored: Any, make: Callable[..., Any] | None = None, parent: Twin | None = None
    ) -> None:
        self._stored, self._make, self._parent = stored, make, parent
        self.made: Any = None
        """SciPy's object. Once it exists, it alone holds the matrix."""
        self.family: Family = Family() if parent is None else parent.family
        self.family.members.append(weakref.ref(self))

    @staticmethod
    def of(matrix: Any) -> Twin:
        twin = Twin(None)
        twin.made = matrix
        return twin

    @property
    def stored(self) -> Stored:
        return self._stored if self.made is None else Stored.of(self.made)

    @property
    def has_scipys_arrays(self) -> bool:
        """Whether the traced arrays stand for the very attributes of SciPy's object."""
        return self.made is None and not self._stored.is_converted

    def _is_written(self) -> bool:
        own = any(each.cell.first_write is not None for each in self._stored.arrays.values())
        return own or (self._parent is not None and self._parent._is_written())

    @property
    def can_be_made(self) -> bool:
        if self.made is not None:
            return True
        if self._make is None or not (self._parent is None or self._parent.can_be_made):
            return False
        known = all(each.known for each in self._stored.arrays.values())
        return known and (self.has_scipys_arrays or not self._is_written())

    def matrix(self) -> Any:
        if self.made is None:
            self._make_family()
        return self.made

    def _make_family(self) -> None:
        """All at once, before SciPy can change one. Then they get what the code has written."""
        alive = (member() for member in self.family.members)
        twins = [each for each in alive if each is not None and each.can_be_made]
        written = [
            (twin, name, array.forced())
            for twin in filter(Twin._is_written, twins)
            for name, array in twin._stored.arrays.items()
        ]
        for twin in twins:
            assert twin._make is not None
            twin.made = twin._make() if twin._parent is None else twin._make(twin._parent.made)
        for twin, name, values in written:
            getattr(twin.made, name)[...] = values
