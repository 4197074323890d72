"""Whole programs, made at random, give on the device what they give in NumPy.

The long test takes its size from CASTWISE_PROGRAMS and its seed from CASTWISE_SEED. It is split
into batches, which `-n` spreads over processes; docs/testing.md has the commands.
"""

import os
import traceback

import pytest
from generated.checks import check
from generated.shrink import shrink
from generated.writer import cases
from hypothesis import HealthCheck, Phase, given, seed, settings
from marks import only

PACKED = 3
"""Programs in one compiled function."""
BATCH = 5
"""Functions in one test."""
PROGRAMS = int(os.environ.get("CASTWISE_PROGRAMS", "600"))
SEED = int(os.environ.get("CASTWISE_SEED", "1"))


def run_batch(device, salt, record_property, count=BATCH):
    limit = 1500 if "oclgrind" in device.platform.lower() else 400_000
    passed, failures = [], []

    @seed(salt)
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases(device.target, salt, PACKED, limit))
    def run(case):
        try:
            passed.append(check(case, device))
        except Exception as error:
            failures.append(shrink(case, error, lambda smaller: check(smaller, device)))

    run()
    record_property("programs", PACKED * sum(passed))
    reports = [
        f"{''.join(traceback.format_exception(error, limit=-4))}\n"
        f"# ---- repro ----\n{case.repro(device)}# ---- end ----\n"
        for case, error in failures
    ]
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)
    assert any(passed), "every program was refused"


@pytest.mark.parametrize(("batch", "count"), only([(0, 3)], [(0, 3), (0, 4), (1, 4)]))
def test_generated_programs(device, batch, count, record_property):
    run_batch(device, f"quick/{batch}", record_property, count)


@pytest.mark.long
@pytest.mark.parametrize("batch", range(-(-PROGRAMS // (PACKED * BATCH))))
def test_many_generated_programs(device, batch, record_property):
    run_batch(device, f"{SEED}/{batch}", record_property)
