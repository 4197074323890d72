"""xDSL's parser and printer, put right where they would misread or refuse what MLIR writes."""

from __future__ import annotations

from typing import Any

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, LocationAttr, ModuleOp, TensorType, i1
from xdsl.ir import Attribute, AttributeInvT, Operation, OpResult, SSAValue
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from castwise.errors import IRError
from castwise.ir.op import place_of

_NUMBERS = (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.FLOAT_LIT, MLIRTokenKind.MINUS)
_ALIGNMENT_BYTES = 4
"""A resource's blob begins with its alignment."""


class _Hexadecimal(AttrParser._TensorLiteralElement):
    """In `dense<0xFF800000> : tensor<f32>` it is the bits of -inf, and not four billion."""

    def to_type(self, parser: AttrParser, type: Any) -> Any:
        if not isinstance(type, builtin.AnyFloat):
            return super().to_type(parser, type)
        bits = self.to_int(parser, allow_negative=False)
        if bits.bit_length() > type.bitwidth:
            parser.raise_error(f"these are more bits than {type} has", self.span)
        return next(type.iter_unpack(bits.to_bytes(type.compile_time_size, "little")))


class MlirParser(Parser):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "")
        self._blobs: dict[str, str] = {}

    def _parse_tensor_literal_element(self) -> AttrParser._TensorLiteralElement:
        element = super()._parse_tensor_literal_element()
        if element.span.text.lstrip("- ").startswith("0x"):
            return _Hexadecimal(element.is_negative, element.value, element.span)
        return element

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """xDSL would convert the one number of a splat again for each element."""
        start = self.pos
        self.parse_punctuation("<", " in dense attribute")
        if self._current_token.kind not in _NUMBERS:
            self._resume_from(start)
            return super().parse_dense_int_or_fp_elements_attr(type)
        element = self._parse_tensor_literal_element()
        self.parse_punctuation(">", " in dense attribute")
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()
        number = element.to_type(self, type.element_type)
        one = DenseIntOrFPElementsAttr.from_list(TensorType(type.element_type, [1]), [number])
        data = one.data.data * type.element_count()
        return DenseIntOrFPElementsAttr(type, builtin.BytesAttr(data))

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        """xDSL gives a comparison of tensors the type i1. Its first use may ask for MLIR's."""
        match self.ssa_values.get(operand.operand_name):
            case (OpResult(op=op, first_use=None) as result,) if op.name.startswith("arith.cmp"):
                compared = op.operands[0].type
                if isinstance(compared, TensorType) and type == TensorType(i1, compared.shape):
                    result._type = type
        return super().resolve_operand(operand, type)

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        """xDSL's casts lack MLIR's properties, so those are kept as attributes."""
        op = super()._parse_generic_operation(op_type)
        if op.name in ("arith.extf", "arith.truncf", "arith.trunci"):
            for name in op.properties.keys() & {"fastmath", "overflowFlags", "roundingmode"}:
                op.attributes[name] = op.properties.pop(name)
        return op

    def _parse_location(self) -> LocationAttr:
        """MLIR defines the aliases of locations at the end of a file, after their uses."""
        token = self._current_token
        if token.kind == MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
            self._consume_token()
            return builtin.UnknownLoc()
        return super()._parse_location()

    def _parse_dialect_resource_handle(
        self, dialect_name: str, interface: OpAsmDialectInterface
    ) -> str:
        """xDSL keeps the resources of all files in one table for ever, and mixes their names up."""
        return self.parse_identifier(context_msg=" for a resource")

    def _parse_resource(self, dialect_name: str, interface: OpAsmDialectInterface) -> None:
        name = self._parse_dialect_resource_handle(dialect_name, interface)
        self.parse_punctuation(":")
        self._blobs[name] = self.parse_str_literal()

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        """Each `dense_resource` that the text defines becomes a `dense` constant."""
        module = super().parse_module(allow_implicit_module)
        for op in module.walk() if self._blobs else ():
            value = op.properties.get("value")
            if isinstance(value, builtin.DenseResourceAttr):
                if (blob := self._blobs.get(value.resource_handle.data)) is None:
                    continue
                data = bytes.fromhex(blob.removeprefix("0x"))[_ALIGNMENT_BYTES:]
                declared: Any = value.type
                if len(data) != declared.element_count() * declared.element_type.compile_time_size:
                    raise IRError(f"the resource does not fill {declared}", place_of(op))
                op.properties["value"] = DenseIntOrFPElementsAttr(declared, builtin.BytesAttr(data))
        return module


class MlirPrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        """xDSL would print `dense<[0.0, -0.0]>` as two zeros of one sign."""
        if isinstance(attribute, DenseIntOrFPElementsAttr) and len(attribute) > 1:
            data = attribute.data.data
            if attribute.is_splat() and data != data[: len(data) // len(attribute)] * len(
                attribute
            ):
                self.print_string(f'dense<"0x{data.hex().upper()}"> : ')
                attribute = attribute.type
        super().print_attribute(attribute)
