"""The values that a command line names, and the files that results are saved in."""

from __future__ import annotations

import ast
import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from castwise.errors import ArgumentError
from castwise.ir import dtypes
from castwise.tools import diagnostics, files

_TYPE = re.compile(r"(\w+)\[((?:\s*\d+\s*,?)*+)\]")
_UNNAMED = re.compile(r"arr_\d+")
_MAGICS = (np.lib.format.MAGIC_PREFIX, b"PK")


Maker: TypeAlias = Callable[[list[int], Any], NDArray[Any]]
"""From a shape and a dtype. `np.zeros` suits tracing: pages that are not read take no memory."""


def sample(shape: list[int], dtype: Any) -> NDArray[Any]:
    """Data to run on: random floats from 0 to 1, or else 0 and 1, which are valid indices."""
    values = np.random.default_rng(0).random(shape, np.float32)
    return np.asarray(values if dtypes.is_inexact(dtype) else values < 0.5).astype(dtype)


class Arguments(NamedTuple):
    positional: list[Any]
    named: dict[str, Any]


def read_arguments(
    words: Sequence[str], names: Sequence[str], warn: Callable[[str], None], *, types: Maker | None
) -> Arguments:
    """Each word is a value or `name=value`. `types` makes the array for `f32[8,3]`.

    The arrays of an .npz file go by name if all their names are in `names`, and otherwise in order.
    """
    found = Arguments([], {})
    for word in words:
        name, equals, rest = word.partition("=")
        if equals and name.isidentifier() and not os.path.exists(word):
            found.named[name] = _read_value(rest, types)
        elif isinstance(value := _read_value(word, types), _Archive):
            if value.keys() <= set(names):
                found.named.update(value)
            else:
                _check_order(word, list(value), names, len(found.positional), warn)
                found.positional.extend(value.values())
        else:
            found.positional.append(value)
    for name, value in found.named.items():
        if isinstance(value, _Archive):
            found.named[name] = dict(value)
    return found


def _check_order(
    path: str, stored: list[str], names: Sequence[str], start: int, warn: Callable[[str], None]
) -> None:
    """The arrays `stored` in an .npz file are about to go to the parameters from `start` on."""
    moved = [(own, name) for own, name in zip_longest(stored, names[start:]) if own and own != name]
    strangers = ", ".join(repr(own) for own in stored if own not in names)
    for own, name in moved:
        if own in names:
            raise ArgumentError(
                f"the function has no parameter {strangers}, so the arrays of {path} would go in "
                f"order, and {own!r} to {repr(name) if name else 'no parameter'}; name every array "
                f"after one of ({', '.join(names)})"
            )
    renamed = [f"{own!r} to {name!r}" for own, name in moved if name and not _UNNAMED.match(own)]
    if renamed:
        warn(f"the arrays of {path} go in order: {', '.join(renamed)}")


class _Archive(dict[str, NDArray[Any]]):
    """The arrays of an .npz file."""


def _read_value(word: str, types: Maker | None) -> Any:
    if word.lower().endswith((".npy", ".npz")) or os.path.exists(word):
        return _load(word)
    if (written := _TYPE.fullmatch(word)) and (name := dtypes.short_name(written[1])):
        if not types:
            raise ArgumentError(f"{word} is only a type; to run, give an .npy file")
        return types([int(n) for n in re.findall(r"\d+", written[2])], dtypes.named(name))
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(word)
    with contextlib.suppress(ValueError):
        return float(word)  # inf and nan
    also = ", a type such as f32[8,3]" * bool(types)
    raise ArgumentError(f"{word!r} is not an .npy or .npz file{also} or a Python literal")


def _load(path: str) -> NDArray[Any] | _Archive:
    with open(path, "rb") as stream:
        if not stream.read(8).startswith(_MAGICS):
            raise ArgumentError(f"{path} is not an .npy or .npz file")
    try:
        # Mapped, so that a header that promises too much fails before anything is allocated.
        loaded = np.load(path, mmap_mode="c", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _typed(loaded)
        with loaded:
            return _Archive({name: _typed(loaded[name]) for name in loaded})
    except Exception as error:  # NumPy, zipfile and zlib each have their own
        cause = diagnostics.cause(error)
        cause = "it is shorter than its header says" if "mmap length" in cause else cause
        raise ArgumentError(f"cannot read {path}: {cause}") from None


def _typed(stored: Any) -> NDArray[Any]:
    array = np.asarray(stored)
    if array.dtype == np.dtype("V2"):  # how NumPy saves bfloat16
        return array.view(dtypes.named("bf16"))
    dtypes.supported(array.dtype)
    return array


def _leaves(result: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(result, Mapping | tuple | list):
        keys = getattr(result, "_fields", range(len(result)))
        for key, value in result.items() if isinstance(result, Mapping) else zip(keys, result):
            yield from _leaves(value, (*path, key))
    elif result is not None:
        array, name = np.asarray(result), ".".join(map(str, path or (0,)))
        if dtypes.is_complex32(array.dtype):  # NumPy would save it, but could not load it
            array = array.astype(dtypes.C64)
        yield f"arr_{name}" if name[:1].isdigit() else name, array


def save_result(result: Any, path: str | None) -> None:
    """One array as .npy, or any number as .npz. Without a path they are printed."""
    arrays: dict[str, Any] = dict(_leaves(result))
    if not arrays:
        raise ArgumentError("the function returns no array; return the ones to be saved")
    if path is None:
        for name, array in arrays.items():
            print(f"{name}: {array.dtype.name}{list(array.shape)}\n{array}")
        return
    archive = path.lower().endswith(".npz")
    if len(arrays) > 1 and not archive:
        raise ArgumentError(f"the function returns {len(arrays)} arrays; name an .npz file with -o")
    with files.replacing(path) as stream:
        if archive:
            np.savez(stream, allow_pickle=False, **arrays)
        else:
            np.save(stream, next(iter(arrays.values())), allow_pickle=False)
