import numpy as np
import pytest
from marks import only

import castwise as cw
from castwise.backends.opencl.splitting import join_sources, split_source


def before(x, y):
    return x.sum(axis=0), np.cumsum(x, axis=1), np.max(x * x.sum(), axis=1)


def after(x, y):
    added = np.exp(y).sum(axis=1)
    return added, x.sum(axis=0), np.cumsum(x, axis=1), np.max(x * x.sum(), axis=1)


def lowered(function, target):
    x, y = np.ones((300, 500), np.float32), np.ones((70, 90))
    return cw.jit(function).lower(x, y, target=target)


@pytest.mark.parametrize("target", only(["nvidia"], ["nvidia", "cpu"]))
def test_source_splits_into_its_kernels_and_joins_again(target):
    whole = lowered(after, target)
    kernels = split_source(whole.source)
    assert {kernel.name for kernel in kernels} == {launch.kernel for launch in whole.kernels}
    assert join_sources(kernels) == whole.source
    assert split_source("") == []


@pytest.mark.parametrize("target", ["nvidia", "cpu"])
def test_a_line_of_doubles_above_leaves_the_other_kernels_as_they_were(target):
    old, new = (
        {kernel.essence() for kernel in split_source(lowered(function, target).source)}
        for function in (before, after)
    )
    assert len(old) > 3 and old < new
