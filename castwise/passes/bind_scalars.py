"""`bind-scalars`: the host converts Python numbers, so that no kernel sees their double."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import array, function
from castwise.dialects.function import Port
from castwise.dialects.promotion import check_fits
from castwise.errors import IRError
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, DType
from castwise.ir.op import Op
from castwise.ir.types import Tensor, type_of
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.rewriter import Rewriter


def _converted(data: str, before: Tensor, after: Tensor) -> str:
    if not data or before == after:
        return data
    if len(data) != 2 * before.dtype.itemsize:
        raise IRError(f"a port's data is not one {before}")
    number = np.frombuffer(bytes.fromhex(data), before.dtype)
    check_fits(number.item(), after.dtype)
    return dtypes.cast(number, after.dtype).tobytes().hex()


class _Binder(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.ports: list[Port] = []
        self.converted: dict[tuple[SSAValue, DType], Value] = {}

    def arguments(self, old: Block) -> list[Value]:
        first: list[Value] = []
        for position, (argument, port) in enumerate(
            zip(old.args, function.argument_ports(self.function))
        ):
            types = [tensor := type_of(argument)]
            if tensor.weak:
                casts = (use.operation for use in argument.uses)
                wanted = {op.type.dtype for op in casts if isinstance(op, array.CastOp)}
                # An unused number stays, as the one type that every value converts to.
                types = [Tensor(dtype) for dtype in sorted(wanted or {BOOL}, key=str)]
                port = dataclasses.replace(port, scalar=True)
            for tensor in types:
                moved = len(self.ports) != position
                data = _converted(port.data, type_of(argument), tensor)
                source = position if moved and port.source is None else port.source
                self.ports.append(dataclasses.replace(port, source=source, data=data))
                made = self.converted[argument, tensor.dtype] = self.argument(tensor)
                made.ssa.name_hint = argument.name_hint
            first.append(made)
        return first

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, array.CastOp) and (op.source, op.type.dtype) in self.converted:
            return [self.converted[op.source, op.type.dtype]]
        return super().rewrite(op, operands)


@dataclasses.dataclass(frozen=True)
class BindScalars(FunctionPass):
    """Replaces each weak argument by one by-value argument for each dtype that it is cast to.

    Before: `%rate: weak f64`, and `array.cast %rate : f32`
    After:  `%rate: f32`, with the port `scalar = true`
    """

    name = "bind-scalars"

    def has_work(self, func: FuncOp) -> bool:
        return needs.BOUND_SCALARS.offender(func) is not None

    def run(self, func: FuncOp) -> None:
        binder = _Binder(func)
        binder.run()
        function.set_ports(func, binder.ports, function.result_ports(func))
