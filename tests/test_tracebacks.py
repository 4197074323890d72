"""An error's traceback has the user's frames and no others."""

import dataclasses
import traceback

import numpy as np
import pytest

import castwise as cw
from castwise import tracebacks
from castwise.frontend.tracing.graph import Graph
from castwise.passes.fuse import Fuse

X = np.ones(4, np.float32)


@pytest.fixture(autouse=True)
def _hidden(monkeypatch):
    monkeypatch.delenv("CASTWISE_TRACEBACK", raising=False)


def raised(call, kind=Exception):
    with pytest.raises(kind) as caught:
        call()
    return caught.value


def frames_of(error):
    """Without those of `raised` and of the function that it calls."""
    return traceback.extract_tb(error.__traceback__)[2:]


def files_of(error):
    printed = "".join(traceback.format_exception(error)).splitlines()
    return {line.split('"')[1] for line in printed if line.lstrip(" |").startswith('File "')}


def helper(x):
    return x + x[:3]


def outer(x):
    return helper(x).sum()


class Model:
    @cw.jit
    def step(self, x):
        return outer(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cw.jit(outer)(X),
        lambda: cw.jit(outer).lower(X, target="nvidia"),
        lambda: cw.explain(outer, X, target="nvidia"),
        lambda: cw.jit(lambda x: cw.jit(fast_math=True)(outer)(x))(X),
        lambda: cw.grad(outer)(X),
        lambda: cw.vjp(outer, X),
        lambda: cw.jvp(outer, (X,), (X,)),
        lambda: cw.vmap(outer)(X[None]),
        lambda: cw.profile(outer, X),
        lambda: Model().step(X),
        lambda: Model().step.lower(X),
    ],
)
def test_an_error_in_tracing_shows_the_users_calls(call):
    error = raised(call, ValueError)
    assert files_of(error) == {__file__}
    assert [(each.name, each.line) for each in frames_of(error)[-2:]] == [
        ("outer", "return helper(x).sum()"),
        ("helper", "return x + x[:3]"),
    ]
    assert not hasattr(error, "__notes__")


@pytest.mark.parametrize(
    "call",
    [
        lambda: cw.jit(3),
        lambda: cw.jit(promotion="loose"),
        lambda: cw.jit(fp64="emulate")(3),
        lambda: cw.jit(outer)(),
        lambda: cw.jit(outer)(np.array(["a"])),
        lambda: cw.jit(np.sin).lower(X, target="abacus"),
        lambda: cw.jit(np.sin).lower(X, target="nvidia").ir("machine"),
    ],
)
def test_a_bad_call_shows_only_the_call(call):
    assert files_of(raised(call)) == {__file__}


@pytest.mark.parametrize(("setting", "shown"), [("1", True), ("0", False), ("", False)])
def test_the_environment_brings_our_frames_back(monkeypatch, setting, shown):
    monkeypatch.setenv("CASTWISE_TRACEBACK", setting)
    assert (len(files_of(raised(lambda: cw.jit(outer)(X)))) > 1) == shown


def test_causes_and_groups_are_cleaned_too():
    def chained(x):
        try:
            helper(x)
        except ValueError as error:
            raise ExceptionGroup("both", [error]) from error

    error = raised(lambda: cw.jit(chained)(X), ExceptionGroup)
    assert files_of(error) == {__file__}
    names = [each.name for each in traceback.extract_tb(error.__cause__.__traceback__)]
    assert names == ["chained", "helper"]


def test_an_error_that_was_being_handled_keeps_its_libraries_frames():
    def call():
        try:
            np.linalg.inv(np.zeros((2, 2)))
        except np.linalg.LinAlgError:
            cw.jit(outer)(X)

    earlier = raised(call, ValueError).__context__
    assert "linalg" in traceback.extract_tb(earlier.__traceback__)[-1].filename


def test_an_error_that_only_castwise_handled_is_not_shown(monkeypatch):
    def retried(_):
        try:
            raise KeyError("internal")
        except KeyError:
            raise cw.Error("refused")  # noqa: B904

    monkeypatch.setattr(retried, "__code__", retried.__code__.replace(co_filename=cw.__file__))
    assert raised(lambda: tracebacks.entry(retried)(X)).__context__ is None


def test_an_error_of_a_class_that_forbids_assignment_passes():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        pass

    @tracebacks.entry
    def fails():
        raise Frozen

    assert [each.name for each in frames_of(raised(lambda: fails(), Frozen))] == ["fails"]


def test_an_error_from_a_pass_ends_at_the_line_to_blame():
    def widened(x):
        y = x + 1
        return y.astype(np.float64) * 3

    lowered = cw.jit(widened, fp64="require").lower(X, target="apple-m")
    error = raised(lambda: lowered.source, cw.Error)
    assert files_of(error) == {__file__}
    assert [(each.name, each.lineno) for each in frames_of(error)] == [
        ("widened", error.place.line)
    ]


def test_errors_that_kernels_find_end_at_the_line_to_blame(device):
    class Negative(Exception):
        pass

    @cw.jit
    def pick(x, indices):
        if x[0] < 0:
            raise Negative("below zero")
        return x[indices]

    for _ in range(2):
        for x, kind, line in (
            (X, IndexError, "return x[indices]"),
            (-X, Negative, 'raise Negative("below zero")'),
        ):
            error = raised(lambda x=x: pick(x, np.array([0, 9])), kind)
            assert files_of(error) == {__file__}
            assert [(each.name, each.line) for each in frames_of(error)] == [("pick", line)]


def test_a_fault_in_a_pass_keeps_its_frames(monkeypatch):
    monkeypatch.setattr(Fuse, "run", lambda *_: {}["missing"])
    error = raised(lambda: cw.jit(np.sin).lower(X, target="nvidia").source, KeyError)
    assert any(file.endswith("pipeline.py") for file in files_of(error))
    assert error.__notes__ == [
        "This is a fault in castwise, so its frames are shown. Please report it."
    ]


def test_only_what_may_be_our_fault_says_how_to_see_the_frames(monkeypatch):
    table = {}
    for call in (lambda: cw.jit(lambda n: 1 / n)(0), lambda: cw.jit(lambda: table["key"])()):
        assert not hasattr(raised(call), "__notes__")
    monkeypatch.setattr(Graph, "add", None)
    assert "CASTWISE_TRACEBACK=1" in raised(lambda: cw.jit(np.sin)(X), TypeError).__notes__[0]


def test_arrays_on_a_device_and_ir(device):
    a = cw.asarray(X)
    for call in (lambda: outer(a), lambda: a[9], lambda: np.sum(a, 3), lambda: cw.compile("?")):
        assert files_of(raised(call, cw.Error)) == {__file__}
