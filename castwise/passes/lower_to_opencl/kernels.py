"""One `kernel.launch` as an `ocl.kernel`: its parameters, its work-item ids and its accesses."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from castwise.dialects import array, function, kernel, ocl
from castwise.dialects.array import ElementwiseOp
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, F16, F64, U8, U32, DType
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.op import Op, YieldOp, place_of
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of
from castwise.passes.lower_to_opencl.combine import Combiner
from castwise.passes.lower_to_opencl.control import Control
from castwise.passes.lower_to_opencl.indices import Variables, marked
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import remove_dead_code


def _in_memory(dtype: DType) -> DType:
    return U8 if dtype == BOOL else dtype


def _as_moved(tensor: Tensor) -> Tensor:
    """The type of an aligned access. NVIDIA splits one of narrow elements into many."""
    words, left = divmod(tensor.dtype.itemsize * kernel.lanes_of(tensor), 4)
    if tensor.dtype.itemsize >= 4 or left:
        return tensor
    return Tensor(U32, (words,) if words > 1 else ())


class KernelLowerer(Control):
    def __init__(self, func: FuncOp, sizes: Sizes, launch: kernel.LaunchOp) -> None:
        super().__init__(func, sizes)
        self.launched, self.wide, self.root = launch, launch.wide.data, self.scope
        self.parameters: dict[tuple[SSAValue, int | None], Value] = {}
        """By the host's value, and for one passed by value, the element."""
        self.written: set[SSAValue] = set()
        self.ports = function.argument_ports(func)
        self.names = marked(self.size_names)
        buffers = {
            op.buffer for op in launch.walk() if isinstance(op, kernel.LoadOp | kernel.StoreOp)
        }
        self.values.update((buffer, Value(self, buffer)) for buffer in buffers)
        used = extents.names(*(extent for b in buffers for extent in type_of(b).shape))
        room = self.target.max_argument_bytes // 8 - len(buffers) - len(used) - 8
        self.variables = Variables(self, self.size_names, room)

    def lower(self, symbol: str) -> ocl.KernelOp:
        launch, self.location = self.launched, self.launched.location
        shape, gid = self.extents_of(launch.over.data), extents.symbol("gid")
        self.emit(ocl.IdOp, (), (), variable="gid")
        items = extents.product(shape)
        spare = [] if items % launch.group.data == 0 else [Condition(gid, "<", items)]
        if any(isinstance(op, kernel.CombineOp) for op in launch.block().ops):
            self.emit(ocl.IdOp, (), (), variable="lid")
            whole = Condition(
                extents.product(n for _, n in launch.over.data) % launch.group.data, "==", 0
            )
            self.sizes.require(whole, "kernel.combine needs whole work-groups", place_of(launch))
            spare = []
        position = [self.variables.let(self.variables.spell(i)) for i in unflatten(gid, shape)]
        self.branch(spare, lambda: self.body_at(launch, position))
        self.emit(YieldOp, (), ())
        remove_dead_code(self.root.block)
        exchanges = any(isinstance(op, ocl.ExchangeOp) for op in self.root.block.ops)
        fields = {
            "symbol": symbol,
            "group": launch.group.data,
            "sizes": len(self.variables.parameters),
            "writes": tuple(k for k, (v, _) in enumerate(self.parameters) if v in self.written),
            "wide": launch.wide.data,
            "subgroup": self.target.subgroup if exchanges else 0,
            "contract": function.options_of(self.function).fast_math,
        }
        return ocl.KernelOp.make((), (), fields, (self.root.block,), launch.location)

    def _parameter(self, host: Value, element: int | None = None) -> Value:
        if (host.ssa, element) not in self.parameters:
            dtype = _in_memory(host.dtype)
            with self.inside(self.root):
                tensor = ocl.pointer_to(dtype) if element is None else Tensor(dtype)
                self.parameters[host.ssa, element] = self.argument(tensor)
        return self.parameters[host.ssa, element]

    def _check_legal(self, op: Op) -> None:
        for dtype in {tensor.dtype for tensor in op.types}:
            lacking = {F64: not self.target.double, F16: not self.target.half}
            if lacking.get(dtype, _in_memory(dtype) not in ocl.C_NAMES):
                raise op.error(
                    f"gives {dtypes.name_of(dtype)}, which the target {self.target.name} lacks; "
                    "run the legalize passes before fuse"
                )

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        self._check_legal(op)
        match op:
            case ElementwiseOp():
                return [self.lower_elementwise(op, operands)]
            case array.ConstantOp():
                number = array.constant_of(op.results[0])
                assert number is not None
                return [self.literal(number, op.type.dtype, op.type.shape)]
            case array.CastOp():
                return [self.lower_cast(operands[0], type_of(op.source).dtype, op.type.dtype)]
            case array.BitcastOp():
                return [self.reinterpret(operands[0], op.type)]
            case array.BroadcastOp():
                return [self.lower_splat(operands[0], op.type)]
            case kernel.ShuffleOp():
                return [self.lower_shuffle(operands, op.pick.data, op.type.dtype)]
            case kernel.LoadOp():
                loaded = self._load(op, *operands)
                return [self.lower_cast(loaded, loaded.dtype, op.type.dtype)]
            case kernel.StoreOp():
                self._store(op, *operands)
                return []
            case kernel.CombineOp():
                return Combiner(self, op, self.launched.group.data).run(operands)
        return super().rewrite(op, operands)

    def _load(self, op: kernel.LoadOp, buffer: Value, *offset: Value) -> Value:
        at, tensor = self.renamed(op.at.data), op.type._replace(dtype=_in_memory(op.type.dtype))
        size, lanes = self.renamed(extents.product(buffer.shape)), kernel.lanes_of(tensor)
        if isinstance(buffer.ssa, BlockArgument) and self.ports[buffer.ssa.index].scalar:
            return self._by_value(op, buffer, at, size)
        pointer = self._parameter(buffer)

        def inside(first: Index, count: int) -> tuple[Condition, ...]:
            tests = (Condition(first, ">=", 0), Condition(first + count - 1, "<", size))
            return self.variables.spell_all(tests if op.guarded.data else ())

        def read(tensor: Tensor, at: Index, when: tuple[Condition, ...], *offset: Value) -> Value:
            aligned = op.aligned.data and bool(tensor.shape)
            fields = {"at": self.variables.spell(at), "when": when, "aligned": aligned}
            moved = _as_moved(tensor) if aligned else tensor
            return self.reinterpret(
                self.one(ocl.LoadOp, (pointer, *offset), moved, **fields), tensor
            )

        if op.guarded.data and offset:
            op.expect(not tensor.shape, "cannot guard a vector that has an offset")
            total = self.wrapping("+", self.index(at, offset[0].dtype), offset[0])
            low = self.call("max", total, self.literal(0, total.dtype))
            clamped = self.call("min", low, self.index(size - 1, total.dtype))
            return read(tensor, 0, (), clamped)
        if not op.guarded.data or lanes == 1:
            return read(tensor, at, inside(at, lanes), *offset)

        def each_lane() -> list[Value]:
            parts = [read(Tensor(tensor.dtype), at + k, inside(at + k, 1)) for k in range(lanes)]
            return [self.one(ocl.VectorOp, parts, tensor)]

        arms = self.region([], lambda: [read(tensor, at, ())]), self.region([], each_lane)
        return self.emit(ocl.IfOp, (), [tensor], arms, conditions=inside(at, lanes))[0]

    def _by_value(self, op: kernel.LoadOp, buffer: Value, at: Index, size: Index) -> Value:
        op.expect(not op.type.shape and isinstance(size, int), "reads a vector from a scalar")
        assert isinstance(size, int)
        if isinstance(at, int) or size == 1:
            return self._parameter(buffer, at % size if isinstance(at, int) else 0)
        value = self._parameter(buffer, 0)
        for k in range(1, size):
            value = self.select(
                self.test([Condition(at, "==", k)]), self._parameter(buffer, k), value
            )
        return value

    def _store(self, op: kernel.StoreOp, value: Value, buffer: Value) -> None:
        settings, pointer = self.settings(op), self._parameter(buffer)
        self.written.add(buffer.ssa)
        aligned = op.aligned.data and bool(value.shape)

        def write() -> None:
            stored = self.lower_cast(value, buffer.dtype, pointer.dtype)
            moved = self.reinterpret(stored, _as_moved(stored.type)) if aligned else stored
            at = self.variables.spell(settings["at"])
            self.emit(ocl.StoreOp, (moved, pointer), (), at=at, aligned=aligned)

        self.branch(settings.get("when", ()), write)
