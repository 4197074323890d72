"""One `kernel.launch` as an `ocl.kernel`: its work-item ids, and who lowers each of its ops."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function, kernel, ocl
from castwise.dialects.array import ElementwiseOp
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F16, F64, I32
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.op import Op, YieldOp, ops_defined_in, place_of
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import type_of
from castwise.passes.lower_to_opencl.combine import Combiner
from castwise.passes.lower_to_opencl.control import Control
from castwise.passes.lower_to_opencl.global_memory import GlobalMemory, in_memory
from castwise.passes.lower_to_opencl.indices import Variables, marked
from castwise.passes.lower_to_opencl.values import Arithmetic
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State, size_names
from castwise.rewriting.rewriter import Rewriter, remove_dead_code
from castwise.rewriting.sweeps import SerialLoops

_FOR_MATRIX_UNITS = tuple(ops_defined_in(kernel.units))


class KernelLowerer(Rewriter):
    """Walks the launch, and hands each op to the collaborator that emits its kind."""

    def __init__(self, func: FuncOp, sizes: Sizes, launch: kernel.LaunchOp) -> None:
        super().__init__(func)
        self.launch, self.sizes, self.target = launch, sizes, function.target_of(func)
        known = size_names(func, sizes)
        self.names = marked(known)
        """What each size and loop variable of the launch is called in the kernel."""
        accesses = (kernel.LoadOp, kernel.StoreOp, kernel.CopyOp)
        buffers = {op.buffer for op in launch.walk() if isinstance(op, accesses)}
        buffers = set(filter(kernel.is_buffer, buffers))
        self.values.update((buffer, Value(self, buffer)) for buffer in buffers)
        used = extents.names(*(extent for b in buffers for extent in type_of(b).shape))
        room = self.target.max_argument_bytes // 8 - len(buffers) - len(used) - 8
        self.variables = Variables(self, known, room, sizes.moving)
        self.math = Arithmetic(self, self.target, launch)
        self.control = Control(self, self.math, self.variables, launch.wide.data)
        # Intel's loop vectorizer overlooks what one step leaves for a later one.
        self.control.verbatim = not self.target.ptx and bool(launch.team.data)
        self.control.rolls_branches = self.target.ptx and (
            bool(launch.team.data) or launch.strategy.data.startswith("scan")
        )
        self.memory = GlobalMemory(self.control, function.argument_ports(func), sizes)
        self.combiner = Combiner(self, self.control, launch)
        self.serial = SerialLoops(self, self.control.count)

    def lower(self, symbol: str) -> ocl.KernelOp:
        launch, self.location = self.launch, self.launch.location
        shape, gid, group = self._extents(launch), extents.symbol("gid"), launch.group.data
        self.emit(ocl.IdOp, (), (), variable="gid")
        items = extents.product(shape)
        spare = [] if items % group == 0 else [Condition(gid, "<", items)]
        if self.combiner.routes:
            self.emit(ocl.IdOp, (), (), variable="lid")
        if self.combiner.routes or any(isinstance(op, kernel.LocalOp) for op in launch.block().ops):
            whole = Condition(extents.product(n for _, n in launch.over.data) % group, "==", 0)
            user = "kernel.combine" if self.combiner.routes else "kernel.local"
            self.sizes.require(whole, f"{user} needs whole work-groups", place_of(launch))
            spare = []
        position = [self.variables.let(self.variables.spell(i)) for i in unflatten(gid, shape)]
        self.control.branch(spare, lambda: self._body_at(launch, position))
        self.emit(YieldOp, (), ())
        body, memory = self.scope.block, self.memory
        remove_dead_code(body)
        exchanges = any(isinstance(op, ocl.ExchangeOp) for op in body.walk())
        fields = {
            "symbol": symbol,
            "group": group,
            "sizes": len(self.variables.parameters),
            "writes": tuple(k for k, (v, _) in enumerate(memory.parameters) if v in memory.written),
            "wide": launch.wide.data,
            "subgroup": self.target.subgroup if exchanges else 0,
            "contract": function.options_of(self.function).fast_math,
        }
        return ocl.KernelOp.make((), (), fields, (body,), launch.location)

    def _renamed(self, index: Index) -> Index:
        return extents.substitute(index, self.names)

    def _tests(self, conditions: Sequence[Condition]) -> list[Condition]:
        return [condition.substitute(self.names) for condition in conditions]

    def _extents(self, op: kernel.LaunchOp | kernel.LoopOp | kernel.ForOp) -> list[Index]:
        return [self._renamed(extent) for _, extent in op.over.data]

    def _body_at(
        self,
        op: kernel.LaunchOp | kernel.LoopOp | kernel.ForOp | kernel.LanesOp,
        position: Sequence[Index],
        carried: Sequence[Value] = (),
    ) -> State:
        outer = self.names
        self.names = outer | dict(zip((name for name, _ in op.over.data), position, strict=True))
        results = self.inline(op.block(), carried)
        self.names = outer
        return results

    def _check_legal(self, op: Op) -> None:
        if isinstance(op, _FOR_MATRIX_UNITS) and not self.target.matrix_units:
            raise op.error(
                f"needs NVIDIA's matrix units, which the target {self.target.name} lacks"
            )
        for dtype in {tensor.dtype for tensor in op.types}:
            lacking = {F64: not self.target.double, F16: not self.target.half}
            if lacking.get(dtype, in_memory(dtype) not in ocl.C_NAMES):
                raise op.error(
                    f"gives {dtypes.name_of(dtype)}, which the target {self.target.name} lacks; "
                    "run the legalize passes before fuse"
                )

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        self._check_legal(op)
        math, control = self.math, self.control
        match op:
            case ElementwiseOp():
                return [math.lower_elementwise(op, operands)]
            case array.ConstantOp():
                return [math.literal(op.value.data.number, op.type.dtype, op.type.shape)]
            case array.CastOp():
                return [math.lower_cast(operands[0], type_of(op.source).dtype, op.type.dtype)]
            case array.BitcastOp():
                return [math.reinterpret(operands[0], op.type)]
            case array.BroadcastOp():
                return [math.lower_splat(operands[0], op.type)]
            case kernel.ShuffleOp():
                return [math.lower_shuffle(operands, op.pick.data, op.type.dtype)]
            case array.IndexOp():
                return [control.index(self._renamed(op.value.data), op.type.dtype)]
            case kernel.TestOp():
                return [control.test(self._tests(op.conditions.data))]
            case kernel.LoadOp():
                return [self.memory.load(op, self._renamed(op.at.data), *operands[1:])]
            case kernel.StoreOp():
                at, when = self._renamed(op.at.data), self._tests(op.when.data)
                self.memory.store(op, operands[0], at, when)
                return []
            case kernel.IfOp():
                arms = [lambda r=r: self.inline(r.block, ()) for r in op.regions]
                if operands:
                    control.branch_on(operands[0], self._tests(op.conditions.data), *arms)
                else:
                    control.branch(self._tests(op.conditions.data), *arms)
                return []
            case kernel.WhileOp():
                control.repeat(operands[0], lambda: self.inline(op.block(), ()))
                return []
            case kernel.LetOp():
                self.names = self.names | {op.over.data[0][0]: control.named(operands[0])}
                return []
            case kernel.PrivateOp() | kernel.LocalOp():
                return [self.memory.allocate(op)]
            case kernel.CopyOp():
                places = map(self._renamed, (op.at.data, op.to.data))
                return self.memory.copy(op, *places, when=self._tests(op.when.data))
            case kernel.FragmentsOp():
                at, turned = self.variables.spell(self._renamed(op.at.data)), op.transposed.data
                return self.emit(ocl.FragmentsOp, operands, op.types, at=at, transposed=turned)
            case kernel.AwaitOp() | kernel.MultiplyOp():
                kind = ocl.AwaitOp if isinstance(op, kernel.AwaitOp) else ocl.MultiplyOp
                return self.emit(kind, operands, op.types, **op.settings)
            case kernel.BarrierOp():
                return self.emit(
                    ocl.BarrierOp, (), (), buffers=not op.local.data, pins=op.pins.data
                )
            case kernel.ExitOp():
                return self.emit(ocl.ReturnOp, (), ())
            case array.RepeatOp():
                return control.count(
                    op.times.data,
                    operands,
                    lambda k, state: self.inline(op.block(), [control.index(k, I32), *state]),
                )
            case kernel.ForOp():
                (extent,) = self._extents(op)
                return control.count(
                    extent, operands, lambda k, s: self._body_at(op, [k], s), op.unroll.data
                )
            case kernel.LoopOp():
                shape = self._extents(op)
                return self.serial.reduce(op, shape, operands, lambda at: self._body_at(op, at))
            case kernel.CombineOp():
                return self.combiner.combine(op, operands)
            case kernel.ScanOp():
                return self.inline(op.block(), operands)
            case kernel.LanesOp():
                return self._lane_by_lane(op, operands)
            case kernel.ExchangeOp():
                op.expect(op.mask.data < self.target.warp, "reaches beyond the target's warp")
                return [self.combiner.exchange(operands[0], op.mask.data)]
        raise op.error("has no form in OpenCL C")

    def _lane_by_lane(self, op: kernel.LanesOp, vectors: State) -> State:
        """For what `vectorize` has not seen."""
        shuffle, lanes = self.math.lower_shuffle, range(extents.evaluate(op.over.data[0][1], {}))
        given = [[shuffle([v], [k], t.dtype) for v, t in zip(vectors, op.inputs)] for k in lanes]
        made = zip(*(self._body_at(op, [k], given[k]) for k in lanes))
        return [shuffle(parts, lanes, tensor.dtype) for parts, tensor in zip(made, op.types)]
