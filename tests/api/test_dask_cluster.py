"""Dask arrays, on two worker processes that talk over loopback."""

import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import castwise as cw

X = np.random.default_rng(0).normal(3, 1, (4000, 64)).astype(np.float32)
CENTRED = X - X.mean(axis=0, dtype=np.float64)


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as connected:
        yield connected


def test_both_workers_compile_and_run_blocks(client):
    centre = cw.jit(lambda x: x - x.mean(axis=0))
    result = centre(da.from_array(X, (250, -1))).compute()
    np.testing.assert_allclose(result, CENTRED, atol=2e-6)

    def programs_held():
        from castwise.api.dask.worker import _executable

        return _executable.cache_info().currsize

    held = client.run(programs_held)
    assert len(held) == 2 and all(held.values())


def test_a_compiled_function_travels_to_the_workers(client):
    blocks = da.from_array(X, (1000, -1)).map_blocks(cw.jit(lambda x: x * x), meta=X[:0])
    np.testing.assert_array_equal(blocks.compute(), X * X)


def test_a_worker_is_lost_midway(client, tmp_path):
    casualty = tmp_path / "casualty"

    def die_once(block):
        """Runs after the mean is known, so the worker takes finished blocks with it."""
        try:
            with open(casualty, "x") as file:
                file.write(str(os.getpid()))
        except FileExistsError:
            return block
        os._exit(1)

    before = set(client.run(os.getpid).values())
    centred = cw.jit(lambda x: x - x.mean(axis=0))(da.from_array(X, (250, -1)))
    result = centred.map_blocks(die_once, meta=X[:0]).compute()
    assert int(casualty.read_text()) in before
    np.testing.assert_allclose(result, CENTRED, atol=2e-6)
    np.testing.assert_array_equal(result, centred.compute())
