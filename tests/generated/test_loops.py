"""Random programs with loops, branches and moving slices give NumPy's results and writes."""

import pytest
from generated import loops


def check_batch(number, device):
    seeds = range(number * loops.BATCH, (number + 1) * loops.BATCH)
    found = loops.outcomes(seeds, device)
    failures = [f"{verdict}: {report}" for verdict, report in found if verdict.isupper()]
    if failures:
        pytest.fail("\n".join(dict.fromkeys(failures)), pytrace=False)
    assert [verdict for verdict, _ in found].count("same") > loops.BATCH / 2


@pytest.mark.parametrize("number", range(1))
def test_generated_loops(number, device):
    check_batch(number, device)


@pytest.mark.long
@pytest.mark.parametrize("number", range(1, 60))
def test_many_generated_loops(number, device):
    check_batch(number, device)
