"""Spares the suite xDSL's check of an op when an op of the same form has already passed it.

The IR is verified after every pass, and most passes leave most ops as they were. What IRDL asks of
an op without regions depends only on its class, its types and its fields. The op's traits, its own
rules and all of castwise's verifier still run each time.
"""

from xdsl.irdl import OpDef

_KEPT = 20_000


def remember_passed_forms(patch):
    verify, passed = OpDef.verify, {}

    def verify_once(definition, op):
        if op.regions or op.attributes or op.successors:
            return verify(definition, op)
        # Attributes are immutable and mostly shared. `passed` keeps them, and so their ids, alive.
        parts = [value.type for value in (*op.operands, *op.results)] + [*op.properties.values()]
        form = type(op), len(op.results), *op.properties, *map(id, parts)
        if form in passed:
            for trait in definition.traits:
                trait.verify(op)
            return None
        verify(definition, op)
        if len(passed) == _KEPT:
            passed.clear()
        passed[form] = parts
        return None

    patch.setattr(OpDef, "verify", verify_once)
