"""Simplifying an index never changes its value."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from castwise.ir import extents
from castwise.ir.index_maps import flatten, unflatten
from castwise.ir.sizes import RELATIONS, Condition

NAMES = ("i", "j", "n")
_OPS = {
    "+": (operator.add,) * 2,
    "-": (operator.sub,) * 2,
    "*": (operator.mul,) * 2,
    "min": (extents.minimum, min),
    "max": (extents.maximum, max),
}
divisors = st.integers(1, 32)
trees = st.recursive(
    st.sampled_from(NAMES) | st.integers(-40, 40),
    lambda inner: (
        st.tuples(st.sampled_from(list(_OPS)), inner, inner)
        | st.tuples(st.sampled_from(["floordiv", "mod"]), inner, divisors)
    ),
    max_leaves=8,
)
values = st.fixed_dictionaries({name: st.integers(0, 50) for name in NAMES})


def build(tree, leaves, plain):
    if not isinstance(tree, tuple):
        return leaves.get(tree, tree)
    name, *sides = tree
    function = _OPS[name][plain] if name in _OPS else getattr(operator, name)
    return function(*(build(side, leaves, plain) for side in sides))


def symbolic(tree):
    return build(tree, {name: extents.symbol(name) for name in NAMES}, False)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(trees, values)
def test_an_expression_keeps_its_value_and_its_bounds(tree, at):
    index, exact = symbolic(tree), build(tree, at, True)
    assert extents.evaluate(index, at) == exact
    assert extents.evaluate(extents.substitute(index, {"i": at["i"]}), at) == exact
    assert exact >= 0 or not extents.is_nonnegative(index)
    assert extents.upper_bound(index) is None or exact <= extents.upper_bound(index)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(trees, st.sampled_from(list(RELATIONS)), values)
def test_a_decided_condition_is_right(tree, relation, at):
    condition = Condition(symbolic(tree), relation, 0)
    at["n"] += at["i"] + 1
    assert condition.decide({"i": extents.symbol("n")}) in (None, condition.holds(at))


def test_a_split_index_folds_back():
    offset, shape = extents.symbol("i"), (extents.symbol("n"), extents.symbol("m"), 3)
    assert flatten(unflatten(offset, shape), shape) == offset


def test_the_lanes_of_a_vector_share_a_quotient():
    assert len({(8 * extents.symbol("i") + lane) // 32 for lane in range(8)}) == 1


def test_a_position_in_an_empty_row_is_zero():
    row = extents.symbol("k") // extents.symbol("n")
    assert extents.substitute(row, {"n": 0}) == extents.evaluate(row, {"k": 5, "n": 0}) == 0
