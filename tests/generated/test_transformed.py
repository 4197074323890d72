"""The transforms agree with plain calls and with finite differences on random programs."""

import os

import pytest
from generated.case import quietly
from generated.transforms import CHECKS
from transformed import on_device

FIRST = 1000 * int(os.environ.get("CASTWISE_SEED", "1"))


def check_seeds(name, seeds, *call):
    judged = 0
    for seed in seeds:
        try:
            with quietly():
                judged += CHECKS[name](seed, *call)
        except Exception as error:
            error.add_note(f"generated.transforms.CHECKS[{name!r}]({seed}) repeats this")
            raise
    assert judged > len(seeds) / 2


@pytest.mark.parametrize("name", CHECKS)
def test_generated_transforms(name):
    check_seeds(name, range(4 if name.startswith("batched") else 1))


@pytest.mark.long
@pytest.mark.parametrize("start", range(FIRST, FIRST + 100, 20))
@pytest.mark.parametrize("name", CHECKS)
def test_many_generated_transforms(name, start):
    check_seeds(name, range(start, start + 20))


@pytest.mark.long
@pytest.mark.parametrize("start", range(FIRST, FIRST + 30, 10))
def test_many_batched_loops_on_the_device(start, device):
    check_seeds("batched loops", range(start, start + 10), on_device(device))
