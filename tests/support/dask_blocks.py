"""Runs Dask's blocks on the reference evaluator, so that many programs can be split cheaply."""

import contextlib
import functools
from unittest import mock

import dask
import dask.array as da
import numpy as np

import castwise as cw
from castwise.api.dask import worker
from castwise.backends.reference.tensors import TensorEvaluator
from castwise.dialects import function, text
from castwise.dialects.verify import verify


@functools.lru_cache(maxsize=256)
def _parsed(ir):
    module = text.parse(ir)
    verify(module)
    return function.first_function(module)


@contextlib.contextmanager
def evaluated_blocks():
    """Gives a list, which gets the IR and the shapes of the inputs of each program that runs."""
    runs = []

    def evaluated(self, sizes, *blocks):
        func, evaluator = _parsed(self.ir), TensorEvaluator(sizes)
        for block, tensor in zip(blocks, function.argument_types(func), strict=True):
            assert np.shape(block) == evaluator.shape(tensor.shape)
        runs.append((self.ir, [np.shape(block) for block in blocks]))
        return evaluator.block(func.body.block, list(map(np.asarray, blocks)))

    with (
        mock.patch.object(worker.BlockProgram, "__call__", evaluated),
        dask.config.set(scheduler="synchronous"),
    ):
        yield runs


def random_chunks(rng, length, most=5):
    """Uneven ones, which may be tiny or empty."""
    edges = np.sort(rng.integers(0, length + 1, rng.integers(1, most)))
    return tuple(np.diff([0, *edges, length]).tolist())


def by_blocks(program, arrays, chunks, **options):
    """The lazy results, which agree with NumPy's. An array whose chunks are None is not lazy."""
    expected = program(*(np.copy(each) if np.ndim(each) else each for each in arrays))
    given = [x if own is None else da.from_array(x, own) for x, own in zip(arrays, chunks)]
    lazy = cw.jit(program, **options)(*given)
    lazy, expected = ([*x] if isinstance(x, tuple) else [x] for x in (lazy, expected))
    for own, found, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert np.shape(own) == np.shape(found) == np.shape(wanted)
        if np.asarray(wanted).dtype.kind in "biu":
            np.testing.assert_array_equal(found, wanted)
        else:
            np.testing.assert_allclose(found, wanted, rtol=2e-4, atol=2e-4)
    return lazy
