"""Host arrays beyond the largest buffer, which is made small here."""

import re

import numpy as np
import pytest

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.partition import pieces
from castwise.partition.streaming import Streamed
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device

LARGEST = 8192
RANDOM = np.random.default_rng(0)
GRID = RANDOM.integers(-50, 50, (301, 12)).astype(np.float32)


@pytest.fixture(scope="module")
def small(device):
    made = select_device(cl.CommandQueue(device.context, device.queue.device))
    made.pool.largest = LARGEST
    return made


def interior(x):
    out = x.copy()
    out[:, 1:-1] = x[:, 2:] - x[:, :-2]
    return out


PROGRAMS = {
    "elementwise": lambda x: x * x[0] + 1,
    "rows": lambda x: x - x.max(axis=1, keepdims=True),
    "row totals": lambda x: x.sum(axis=1),
    "columns": lambda x: x.sum(axis=0),
    "two passes": lambda x: x - x.min(axis=0),
    "position": lambda x: np.argmax(x),
    "stencil": lambda x: x[2:, 1:] - x[:-2, :-1],
    "strided and flipped": lambda x: x[::-2] * 2,
    "transposed": lambda x: x.T + 1,
    "flattened": lambda x: x.reshape(-1)[3:],
    "assignment": interior,
    "scan along rows": lambda x: np.cumsum(x, axis=1),
    "scan along columns": lambda x: np.cumsum(x, axis=0),
    "scan along the only axis": lambda x: np.cumsum(x),
    "joined and rolled": lambda x: np.roll(np.concatenate([x.ravel(), x[0]]), 700),
    "padded": lambda x: np.pad(x.ravel(), 3, "reflect"),
    "larger result": lambda x: x[:, :1] * x[:40, 1],
    "short leading axis": lambda x: x - x.max(axis=1, keepdims=True),
    "few long rows": lambda x: x[:, :512].max(axis=0),
    "position in few long rows": lambda x: x[:, :250].argmax(axis=0),
}
SHAPES = {"short leading axis": (2, -1), "few long rows": (7, -1)}
SHAPES["position in few long rows"] = (14, -1)


@pytest.mark.parametrize("name", PROGRAMS)
def test_pieces_give_the_whole_answer(small, name):
    """On the reference evaluator, which spares the driver's builds."""
    seen = []

    def compile_piece(module):
        def plan(sizes):
            def run(arguments, on_device):
                fixed = re.sub(r"\w+", lambda m: str(sizes.get(m[0], m[0])), text.render(module))
                results = evaluate(text.parse(fixed), arguments)
                assert all(each.nbytes <= LARGEST for each in (*arguments, *results))
                seen.append(sizes.get(pieces.START))
                return results

            return run

        return plan

    x = GRID.reshape(SHAPES.get(name, GRID.shape))
    module = text.parse(cw.jit(PROGRAMS[name]).lower(x, target="cpu").ir("array"))
    (result,) = Streamed(small, module, compile_piece)([x], False)
    np.testing.assert_array_equal(result, PROGRAMS[name](x), strict=True)
    assert len(set(seen)) > 1


def test_a_large_host_array_is_streamed(small):
    weights = cw.asarray(GRID[0], small)
    scaled = cw.jit(lambda x, w, a: x * w * a, device=small)
    np.testing.assert_array_equal(scaled(GRID, GRID[0], 0.5), GRID * GRID[0] * 0.5)
    total = cw.jit(lambda x, w: (x * w).sum(), device=small)(GRID, weights)
    assert isinstance(total, cw.Array) and float(total) == (GRID * GRID[0]).sum()


def test_partial_sums_stay_wide(small):
    x = np.repeat(np.float16([1000, -1000, 2]), 4096)  # any one piece's sum overflows float16
    assert cw.jit(np.sum, device=small)(x) == np.float16(8192)


def test_what_cannot_be_streamed_is_refused(small):
    with pytest.raises(cw.Error, match=r"test_streaming.py:\d+.*largest buffer.*in pieces"):
        cw.jit(lambda x, at: x.reshape(-1)[at], device=small)(GRID, np.array([5, 3000]))
