"""The word in which kernels note the first check that failed, for the host to raise."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.ir.dtypes import I32
from castwise.ir.interfaces import host_ops
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import LoopBuilder


class Status:
    def __init__(self, out: LoopBuilder, func: FuncOp) -> None:
        self._out, self._top = out, out.scope
        checks = (op for op in host_ops(func.body.block) if isinstance(op, kernel.CheckOp))
        self._errors = list(dict.fromkeys(line for op in checks for line in _lines(op)))
        self._word: Value | None = None
        self.unread = False
        """A kernel may have written it since the host last looked."""

    def prepare(self, *, by_kernel: bool = False) -> bool:
        """Before a kernel that may fail. Tells whether that kernel has to `clear` it.

        `by_kernel` says that it could, since it has one point and runs only once.
        """
        out, first = self._out, self._word is None
        if first:
            with out.inside(self._top):
                self._word = out.one(kernel.AllocOp, (), Tensor(I32))
                if not by_kernel:
                    out.launch((), self.clear, why="it clears the record of failed checks")
        return first and by_kernel

    def clear(self) -> None:
        assert self._word is not None
        self._out.store(self._out.constant(0, I32), self._word, 0)

    def note(self, check: kernel.CheckOp, flag: Value | None) -> None:
        assert self._word is not None
        out = self._out
        codes = [self._errors.index(line) + 1 for line in _lines(check)]
        code = out.constant(codes[0], I32)
        for number, other in enumerate(codes[1:], 2):
            assert flag is not None
            code = fn.where(flag == number, other, code)
        out.store(code, self._word, 0, once=True)
        self.unread = True

    @property
    def is_unread(self) -> bool:
        return self.unread and self._word is not None

    def report(self) -> None:
        """On the host: raises the error, if there may be one."""
        if self.unread and self._word is not None:
            self._out.emit(kernel.CheckOp, (self._word,), (), raises="\n".join(self._errors))


def _lines(check: kernel.CheckOp) -> list[str]:
    return check.raises.data.split("\n")
