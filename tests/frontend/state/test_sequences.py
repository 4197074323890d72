"""Random Python around the arrays behaves, call after call, as it does without `jit`."""

import pytest
from generated.stateful import outcome
from marks import only


@pytest.fixture(autouse=True)
def restored_environment(monkeypatch):
    monkeypatch.setenv("CASTWISE_TEST_LEVEL", "1")


@pytest.mark.parametrize("seed", only(range(2), range(10)))
def test_a_sequence_of_calls(seed):
    assert outcome(seed) == "same"


@pytest.mark.long
@pytest.mark.parametrize("first", range(100, 600, 50))
def test_many_sequences(first):
    outcomes = [outcome(seed) for seed in range(first, first + 50)]
    assert outcomes.count("same") >= 47, outcomes
