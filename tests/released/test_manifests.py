"""Manifests of format 1 still open and run, and a host that was written for one reads today's."""

import json

import numpy as np
import pytest
from release import SAVED, assert_computes, every, function_of

from castwise.backends.opencl import Manifest
from castwise.dialects import text
from castwise.runtime.counters import Counters
from castwise.runtime.host_plan import Plan

EVERY_FILE = pytest.mark.parametrize("name", every("manifests/*.json"))


def saved(name):
    return (SAVED / "manifests" / name).read_text(encoding="utf-8")


@EVERY_FILE
def test_it_gives_numpys_results(name, device):
    manifest = Manifest.from_json(saved(name))
    plan = Plan(device, manifest, device.build(manifest, Counters()), manifest.sizes)

    def run(*arguments):
        returned = []
        for port, result in zip(manifest.results, plan(arguments, False), strict=True):
            if port.writes is None:
                returned.append(result)
            else:
                np.copyto(arguments[port.writes], result)
        (result,) = returned
        return result

    assert_computes(run, function_of(name))


@EVERY_FILE
def test_todays_manifest_has_all_that_it_had(name):
    ir = (SAVED / "ir" / name.replace(".json", ".ocl.mlir")).read_text(encoding="utf-8")
    old, new = json.loads(saved(name)), json.loads(Manifest.of(text.parse(ir)).to_json())
    assert old.keys() <= new.keys()
    for key in ("format", "sizes", "assumes", "demoted_at"):
        assert new[key] == old[key]
    assert old["target"].keys() <= new["target"].keys()
    for key in ("arguments", "results", "buffers", "launches"):
        for before, after in zip(old[key], new[key], strict=True):
            assert {field: after[field] for field in before} == before
