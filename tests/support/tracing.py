"""Runs a function through the frontend and the reference evaluator, with no device."""

import copy

import numpy as np

import castwise as cw
from castwise.api.lowered import Lowered
from castwise.backends.reference import evaluate
from castwise.dialects import array, function
from castwise.dialects.function import Options
from castwise.dialects.verify import verify
from castwise.errors import Error, failed_check
from castwise.frontend.arguments import describe_call
from castwise.frontend.python import trees
from castwise.frontend.state.records import Experience
from castwise.frontend.trace import trace_call
from castwise.passes import pipeline
from castwise.passes.differentiate import Differentiate
from castwise.passes.promote_types import PromoteTypes


def traced(fn, *args, **options):
    return Lowered(*trace_call(fn, describe_call(args, {}), Options(**options)), None)


def without_source(fn):
    """It is traced with no hooks, so it can catch refusals, and its writes are made at once."""
    fn.__code__ = fn.__code__.replace(co_filename="<no source>")
    return fn


def digest(fn, *args, **options):
    """Equal for two calls that share their kernels."""
    return traced(fn, *args, **options).program.listing.digest()


def compacts(fn, *args):
    return any(node.op is array.NonzeroOp for node in traced(fn, *args).program.listing.nodes)


def run(fn, *args, **options):
    """Like `cw.jit(fn, **options)(*args)`: it raises, and writes to arguments, as that does."""
    experience = Experience()
    while True:
        program, values = trace_call(fn, describe_call(args, {}), Options(**options), experience)
        try:
            return run_program(program, values)
        except Error as error:
            if error.raises not in program.outgrown:
                raise
            place, room = program.outgrown[error.raises]
            experience.rows[place] = 8 * room


def run_program(program, values):
    module = program.module(values)
    verify(module)
    pipeline.run(module, [PromoteTypes(), Differentiate()])
    verify(module)
    try:
        results = evaluate(module, program.arguments(values))
    except Error as error:
        if error.raises in program.errors:
            raise program.errors[error.raises]() from None
        raise
    for port, result in zip(function.result_ports(function.first_function(module)), results):
        if port.raises and result:
            raise failed_check(port.raises)
    for write in program.writes:
        values[write.leaf][...] = results[write.position]
    return program.nest(results, values, store=True)


def assert_like_numpy(fn, *args, rtol=0.0, call=run, **options):
    """The results, and what becomes of the arguments, are NumPy's own in dtype, shape and value."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    got, nesting = trees.flatten((call(fn, *ours, **{"promotion": "numpy", **options}), ours))
    with np.errstate(all="ignore"):
        wanted, wanted_nesting = trees.flatten((fn(*theirs), theirs))
    assert nesting == wanted_nesting
    for actual, expected in zip(got, wanted):
        assert type(actual) is type(expected)
        if not isinstance(expected, np.ndarray | np.generic):
            assert actual == expected
            continue
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(actual.astype(complex), expected.astype(complex), rtol)


def run_on_device(fn, *args, **options):
    return cw.jit(fn, **options)(*args)
