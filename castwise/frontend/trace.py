"""Runs a Python function on tracers, and gives the program that it stands for."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects.function import Options, Port
from castwise.dialects.promotion import Mode, working_float
from castwise.errors import Error, Place, PlainArrayError, SharedMemoryError, TraceError
from castwise.frontend.arguments import ArrayKind, DescribedCall, OfType, Outline, leaf_names
from castwise.frontend.flow.heap import Resized
from castwise.frontend.flow.lists import Plan
from castwise.frontend.flow.stored import Retrace
from castwise.frontend.hooks.follower import Follower, active
from castwise.frontend.hooks.refusals import Refused
from castwise.frontend.numpy import labelled, makers
from castwise.frontend.program import Effects, Pullback, TracedProgram, Write
from castwise.frontend.python import classes, containers, frames, sources, trees
from castwise.frontend.python.intent import Intent
from castwise.frontend.python.stand_ins import lasting
from castwise.frontend.python.trees import Structure
from castwise.frontend.scipy.catalogue import WITH_SCIPYS_UFUNCS
from castwise.frontend.state import matrices
from castwise.frontend.state.arrays import is_compilable
from castwise.frontend.state.ending import Ending
from castwise.frontend.state.generators import Following, Unfollowed
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.parameters import stand_ins
from castwise.frontend.state.records import Experience
from castwise.frontend.tracing import context
from castwise.frontend.tracing.context import TooManyOps, Trace
from castwise.frontend.tracing.emit import Listing
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.indices import guard_named
from castwise.frontend.tracing.scalars import is_number, sample_of, scalar_type
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.interfaces import Control

_FIRST_UNROLLED = 256
"""After a refusal, loops of up to so many steps are unrolled. After another, all are."""
_MOST_OBSTACLES = 1024


class Traced(NamedTuple):
    program: TracedProgram
    values: list[Any]
    """What the slots of its tape hold for the call."""


def _unwrapped(function: Callable[..., Any]) -> Any:
    """The Python function that does the work, or else `function` itself."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _unwrapped(function.func)
    method = type(function).__call__
    return method if inspect.isfunction(method) else function


def _mode(promotion: str, arrays: Sequence[Any], numbers: Sequence[Any]) -> Mode:
    """From the dtypes of a call's arrays, and its numbers."""
    scalars = [scalar_type(number, Mode(promotion)) for number in numbers]
    return Mode(promotion, working_float([*arrays, *(t.dtype for t in scalars if not t.weak)]))


def trace_call(
    function: Callable[..., Any],
    call: DescribedCall,
    options: Options,
    experience: Experience | None = None,
    *,
    same: Mapping[int, int] | None = None,
    place: Place | None = None,
    unroll: bool = False,
    straight: bool = False,
) -> Traced:
    """`same` maps a leaf to an earlier one that is the same array.

    With `unroll`, only the loops and branches that the data steers become ops. With that or
    `straight`, it may be cut into pieces: NumPy makes its draws, and the library takes no shortcut.
    """
    experience, place = experience or Experience(), place or definition_place(function)
    known, signature = experience.obstacles, hash(call.key)
    straight |= unroll
    following = Following("its loops are unrolled" if straight else known.get(signature, ""))
    given = function, call, options, experience, same, place, unroll, straight, following
    refusal = None
    try:
        return _trace_until_settled(*given)
    except Unfollowed:
        pass
    except TraceError as error:
        if following.obstacle or not following.used:
            raise
        # The code may need the value of a draw, which it has only if NumPy draws while tracing.
        following.obstacle, refusal = f"otherwise, {error.message}", error
    try:
        traced = _trace_until_settled(*given)
    except TypeError as error:  # also NumPy's own, for a size that is traced
        following.restore()
        raise refusal or error from None
    if len(known) > _MOST_OBSTACLES:
        known.clear()
    known[signature] = following.obstacle
    return traced


def _trace_until_settled(
    function: Callable[..., Any],
    call: DescribedCall,
    options: Options,
    experience: Experience,
    same: Mapping[int, int] | None,
    place: Place,
    unroll: bool,
    straight: bool,
    following: Following,
) -> Traced:
    unrolls_short = True
    thorough, constants, lists = False, set[int](), Plan()
    unrolls_up_to, refusal = math.inf if unroll else 0, None
    while True:
        follower = _start(function, call, options, place, experience, constants, lists)
        follower.outside.trace.thorough, follower.course.unrolls_up_to = thorough, unrolls_up_to
        follower.course.unrolls_short = unrolls_short
        follower.outside.trace.straight = straight
        follower.outside.generators.following = following
        try:
            traced = _record(follower, function, call, options, same or {})
            if follower.outside.gave_up or not (mistaken := follower.outside.mistaken_state()):
                follower.outside.let_go()
                return traced
            constants |= mistaken
        except (Retrace, Exception) as error:
            repeatable, fewest = not follower.outside.gave_up, follower.course.could_unroll
            if repeatable and lists.revise(error):
                continue
            blamed = lists.blamed(error)
            if isinstance(error, Retrace | TooManyOps):
                raise refusal or blamed from None
            # In code without source, a tracer met a plain array where NumPy does not dispatch, as
            # in `TABLE[codes]`. The cure is to replace plain arrays too, which is easier to notice.
            if isinstance(error, PlainArrayError) and follower.ran_without_hooks and not thorough:
                thorough = True
            elif (
                isinstance(error, SharedMemoryError) and repeatable and not experience.shares_memory
            ):
                experience.shares_memory = True
            elif isinstance(error, Resized) and repeatable and unrolls_short and not unrolls_up_to:
                unrolls_short = False
            elif repeatable and fewest is not None and _may_come_from_ops(follower, error):
                # What a loop gives has no value while tracing, unless the loop is unrolled.
                first = not unrolls_up_to and fewest <= _FIRST_UNROLLED
                unrolls_up_to, refusal = _FIRST_UNROLLED if first else math.inf, refusal or blamed
                lists = Plan()
            elif isinstance(error, Resized):
                raise refusal or follower.course.hindrance or error from None
            elif blamed is error:
                raise
            else:
                raise blamed from None


def _may_come_from_ops(follower: Follower, error: Exception) -> bool:
    if follower.course.unrolls_up_to == math.inf or error is follower.course.raised:
        return False
    return isinstance(error, TypeError) or follower.refusals.is_refusal(error)


def keep_source(function: Callable[..., Any]) -> None:
    own = _unwrapped(function)
    own = getattr(own, "__func__", own)
    if inspect.isfunction(own) and frames.is_users_file(own.__code__.co_filename):
        sources.keep_text(own)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(_unwrapped(function), "__name__", "function")


def definition_place(function: Callable[..., Any]) -> Place:
    """Where the user defined the function, or else the user's line that is running."""
    code = getattr(_unwrapped(function), "__code__", None)
    if code and frames.is_users_file(code.co_filename):
        return Place(code.co_filename, code.co_firstlineno)
    return frames.user_place(Place("<function>", 1), None)


def _expected_state(function: Any, call: DescribedCall, intent: Intent) -> Iterator[Any]:
    """The arrays that the source both reads and assigns. They count as arguments do."""
    owners = [leaf for leaf, kind in zip(call.leaves, call.kinds) if isinstance(kind, OfType)]
    owners += [function.__self__] if inspect.ismethod(function) else [function]
    for owner in owners:
        intent.meet(type(owner))
    finders = [getattr(owner, "__dict__", {}).get for owner in owners] + intent.namespaces
    found = [find(name) for name in intent.read & intent.assigned for find in finders]
    return filter(is_compilable, containers.within(found))


def _start(
    function: Any,
    call: DescribedCall,
    options: Options,
    place: Place,
    experience: Experience,
    constants: set[int],
    lists: Plan,
) -> Follower:
    """`constants` are the ids of arrays that are no state, whatever the source suggests."""
    intent = Intent()
    intent.enter(_unwrapped(function))
    kinds = [ArrayKind(*kind) for kind in call.kinds if isinstance(kind, tuple)]
    arrays = [kind.dtype for kind in kinds if not kind.listed]
    arrays += [leaf.dtype for leaf in call.leaves if matrices.can_enter(leaf)]
    expected = [a for a in _expected_state(function, call, intent) if id(a) not in constants]
    state = [array.dtype for array in expected]
    numbers = [leaf for leaf, kind in zip(call.leaves, call.kinds) if isinstance(kind, type)]
    mode = _mode(options.promotion, arrays + list(filter(dtypes.is_inexact, state)), numbers)
    trace = Trace(mode, call.given, place, labelled.minding_labels(WITH_SCIPYS_UFUNCS))
    trace.forced, trace.outgrew = experience.changes, experience.rows
    trace.is_lazy = Outline in map(type, call.leaves)
    follower = trace.follower = Follower(Outside(trace, experience, intent), lists)
    follower.outside.expect_state(expected, constants, arrays)
    trace.has_pending_writes = follower.outside.has_pending_writes
    return follower


def _run(follower: Follower, function: Any, args: Any, kwargs: Any) -> Any:
    try:
        returned = follower.callee(follower.outside.hold(function))(*args, **kwargs)
    except (Refused, Exception) as error:
        follower.outside.generators.check()
        course = follower.course
        if course.may_be_forestalled(error):
            return course.defer(error, True)
        if follower.refusals.swallowed is None:
            error.args = trees.map_leaves(lasting, error.args)
            raise
    follower.outside.generators.check()
    if follower.refusals.swallowed is not None:
        raise follower.refusals.swallowed
    return returned


def _record(
    follower: Follower,
    function: Callable[..., Any],
    call: DescribedCall,
    options: Options,
    same: Mapping[int, int],
) -> Traced:
    outside, trace = follower.outside, follower.outside.trace
    options = dataclasses.replace(options, working_float=dtypes.name_of(trace.mode.working))
    trace.root = sys._getframe()
    try:
        with context.recording(trace):
            args, kwargs = stand_ins(outside, call, leaf_names(function, call.structure), same)
            returned = _run(follower, function, args, kwargs)
            ending = Ending(outside)
            ending.store_all()
            returns = ending.returned(returned)
            later = Ending(outside)
            gradients = trace.pullback and later.returned(trace.pullback[0]), later.without_writes()
            writes, effects = ending.finish()
    except Error as error:
        error.place = (
            error.place or frames.blamed_place(error.__traceback__) or definition_place(function)
        )
        raise
    except ValueError as error:
        # NumPy hides the refusal behind its own error when one element of an array is assigned.
        if not isinstance(cause := error.__cause__, Error):
            raise
        cause.place = frames.blamed_place(error.__traceback__)
        raise cause from None
    finally:
        outside.arrays.undo_host_writes()
        trace.root = trace.follower = None
        trace.has_pending_writes = bool

    make = functools.partial(_program, trace, name_of(function), options, len(call.leaves))
    program = make(ending.results, list(trace.checks), *returns, effects, writes)
    course = follower.course
    program = dataclasses.replace(
        program,
        unrolled=list(course.unrolled.values()),
        errors=course.errors,
        draws=list(outside.generators.notes),
        undo_draws=outside.generators.following.restore,
        has_shortcuts=trace.has_shortcuts,
        outgrown=trace.outgrown,
        offsets=guard_named(trace),
        retried=trace.retried if course.could_unroll is not None else (),
    )
    if trace.pullback and gradients[0]:
        backward = make(later.results, [], *gradients[0], gradients[1], [])
        program = dataclasses.replace(program, pullback=Pullback(backward, trace.pullback[1]))
    return Traced(program, trace.values)


def _needed_nodes(trace: Trace, results: list[tuple[Node, Port]], checks: list[Node]) -> list[Node]:
    """Where nothing else decides what runs, the checks become flags at the end of `results`."""
    graph, values = trace.graph, [node for node, _ in results]
    nodes = graph.needed_for([*values, *checks])
    control = (node for node in nodes if node.op and issubclass(node.op, Control))
    if not all(n in trace.checks and n.operands and not dict(n.fields)["when"] for n in control):
        return nodes
    flags: dict[Node, str] = {}
    for check in checks:
        flags.setdefault(graph.nodes[check.operands[0]], trace.checks[check])
    results += [(flag, Port(raises=raises)) for flag, raises in flags.items()]
    return graph.needed_for([*values, *flags]) if checks else nodes


def _program(
    trace: Trace,
    name: str,
    options: Options,
    leaves: int,
    results: list[tuple[Node, Port]],
    checks: list[Node],
    outputs: list[Any],
    structure: Structure,
    effects: Effects,
    writes: list[Write],
) -> TracedProgram:
    """The IR function takes all of the call's leaves, and whatever else its results need."""
    nodes = _needed_nodes(trace, results, checks)
    needed, written = set(nodes), {write.leaf: write.position for write in writes}
    inputs = {
        key: each
        for key, each in trace.inputs.items()
        if each.node in needed or (type(key) is Slot and (key < leaves or key in written))
    }
    captured = set()
    for position, key in enumerate(inputs):
        if type(key) is Slot and key in written:
            results[written[key]] = results[written[key]][0], Port(writes=position)
        elif type(key) is not Slot or not trace.tape.follows_from_arguments(key):
            captured.add(position)
    arguments = [(node, port) for node, port, _ in inputs.values()]
    listing = Listing(name, trace.place, options, trace.symbols, nodes, arguments, results)
    given = [each.source for each in inputs.values()]
    return TracedProgram(
        listing, trace.tape, given, captured, outputs, structure, writes, effects, trace.volatile
    )


def inline(function: Callable[..., Any], promotion: str, args: Any, kwargs: Any) -> Any:
    """Calls a jitted function from within a trace. It keeps its own promotion rules."""
    trace, hooks = context.current(), active()
    plain = [*args, *kwargs.values()]
    given = list(map(_as_argument, plain))
    leaves = list(containers.within(given))
    arrays = [leaf.dtype for leaf in leaves if isinstance(leaf, Tracer | np.ndarray)]
    numbers = [sample_of(leaf) for leaf in leaves if is_number(leaf)]
    outer = trace.mode
    own = _mode(promotion, arrays, [number for number in numbers if not isinstance(number, bool)])
    trace.mode = own if arrays else Mode(promotion, outer.working)
    try:
        named = dict(zip(kwargs, given[len(args) :]))
        result = hooks.value(hooks.callee(function)(*given[: len(args)], **named))
    finally:
        trace.mode = outer
    for array, copy in zip(plain, given):
        if type(array) is np.ndarray and copy.cell.first_write is not None:
            hooks.items(array)[...] = copy
    return result


def _as_argument(leaf: Any) -> Any:
    """A captured array becomes a tracer, so that the nested function can treat it as its own."""
    if classes.is_tuple(type(leaf)):
        items = (makers.asarray(each) if type(each) is np.ndarray else each for each in leaf)
        return containers.make_tuple(type(leaf), *items)
    if isinstance(leaf, Tracer) or is_number(leaf) or not hasattr(type(leaf), "__array__"):
        return leaf
    if labelled.signature(leaf):
        return labelled.lifted(leaf)
    return makers.array(leaf) if type(leaf) is np.ndarray else makers.asarray(leaf)
