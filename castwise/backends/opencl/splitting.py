"""Cuts the printer's source into kernels, and joins any of them into source again."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

# The printer starts these at the margin, and indents all that is inside a kernel.
_PART = re.compile(r"^(?:#pragma OPENCL (\w+) .*\n|__kernel (?s:.*?)\n\}\n)", re.MULTILINE)
_NAME = re.compile(r"^void (\w+)\(", re.MULTILINE)
_COMMENT = re.compile(r"\n +//.*")


class KernelSource(NamedTuple):
    """One kernel's OpenCL C, with the pragmas that are in force there."""

    name: str
    text: str
    contraction: str = ""
    extensions: tuple[str, ...] = ()

    def renamed(self, name: str) -> KernelSource:
        return self._replace(name=name, text=self.text.replace(f" {self.name}(", f" {name}(", 1))

    def essence(self) -> str:
        """What decides the machine code: not the kernel's name, nor the lines that it came from.

        The extensions are those of the whole program, and change no kernel that builds without.
        """
        return self.contraction + _COMMENT.sub("", self.renamed("").text)


def split_source(source: str) -> list[KernelSource]:
    kernels: list[KernelSource] = []
    extensions: tuple[str, ...] = ()
    contraction = ""
    for part in _PART.finditer(source):
        if part[1] == "EXTENSION":
            extensions += (part[0],)
        elif part[1] == "FP_CONTRACT":
            contraction = part[0]
        else:
            name = _NAME.search(part[0])
            assert name is not None
            kernels.append(KernelSource(name[1], part[0], contraction, extensions))
    return kernels


def join_sources(kernels: Sequence[KernelSource]) -> str:
    parts = list(dict.fromkeys(pragma for kernel in kernels for pragma in kernel.extensions))
    contraction = ""
    for kernel in kernels:
        if kernel.contraction != contraction:
            contraction = kernel.contraction
            parts.append(contraction)
        parts += ["\n", kernel.text]
    return "".join(parts)
