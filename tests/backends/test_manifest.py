import json

import numpy as np
import pytest

import castwise as cw
from castwise.backends.opencl import Manifest
from castwise.backends.opencl.manifest import compute, formula
from castwise.backends.storage import Storage
from castwise.dialects import text
from castwise.ir import extents


def test_a_formula_has_the_value_of_its_expression():
    n, m = extents.symbol("n"), extents.symbol("m")
    for index in (0, n, 3 - n * m, extents.ceil_div(n, 7) % m, extents.minimum(n, 2 * m) - 1):
        sizes = {"n": 100, "m": 6}
        assert compute(json.loads(json.dumps(formula(index))), sizes) == extents.evaluate(
            index, sizes
        )


def test_a_manifest_round_trips_and_states_its_size_class():
    lowered = cw.jit(lambda x, a: (x * a).sum()).lower(np.ones(4096, "f"), 0.5, target="nvidia")
    manifest = Manifest.of(text.parse(lowered.ir("ocl")))
    assert Manifest.from_json(manifest.to_json()) == manifest
    assert manifest.source == lowered.source and "correctly-rounded" in manifest.build_options
    assert [port.scalar for port in manifest.arguments] == [False, True]
    assert manifest.serves(manifest.sizes)
    assert not manifest.serves(dict.fromkeys(manifest.sizes, 2**33))


@pytest.mark.parametrize("value", [1 + 3 * 2.0**-24 - 2.0**-52, np.pi, -0.0, np.inf])
def test_an_emulated_float64_is_stored_as_its_canonical_pair(value):
    storage = Storage(np.dtype(np.float64), 2)
    ((high, low),) = pair = storage.encode(np.array([value]), "x")
    assert high == np.float32(high + low) and np.signbit(high) == np.signbit(value)
    np.testing.assert_allclose(storage.decode(pair, (1,)), [value], rtol=2.0**-47)
