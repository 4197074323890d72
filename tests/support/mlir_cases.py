"""Runs a module of upstream MLIR, and writes the text of small ones."""

import numpy as np

import castwise as cw
from castwise.api.compile import callable_function
from castwise.backends.reference import evaluate
from castwise.dialects import function, text
from castwise.dialects.verify import verify


def converted(source):
    module = text.parse(source, "test.mlir")
    callable_function(module)
    verify(module)
    return module


def on_reference(source):
    """The converted function, as the reference backend computes it."""
    module = converted(source)
    func = function.first_function(module)
    tables = [
        np.frombuffer(bytes.fromhex(port.data), tensor.dtype).reshape(tensor.shape)
        for port, tensor in zip(function.argument_ports(func), function.argument_types(func))
        if port.data
    ]

    def call(*arguments):
        results = evaluate(module, [*arguments, *tables])
        return tuple(results) if len(results) > 1 else results[0]

    return call


def on_device(source):
    return cw.compile(source)


def tensor(element, *shape):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def function_of(arguments, body, **results):
    """`@f`, with `arguments` as MLIR writes them, which returns each `%name` of `results`."""
    types = ", ".join(results.values())
    names = ", ".join(f"%{name}" for name in results)
    return f"func.func @f({arguments}) -> ({types}) {{\n{body}\n  return {names} : {types}\n}}"


def generic(result, maps, ins, outs, body):
    """`maps` is like `i, j: i, j | j | i`. `ins` and `outs` give the type of each name.

    The body's arguments are `%a0`, `%a1`..., and then `%o0`, `%o1`...
    """
    loops, _, listed = maps.partition(":")
    listed = listed.split("|")
    written = ", ".join(f"affine_map<({loops}) -> ({each.strip()})>" for each in listed)
    kinds = ", ".join(
        '"parallel"' if loop in listed[-1] else '"reduction"'
        for loop in loops.replace(",", " ").split()
    )

    def group(keyword, typed):
        names = ", ".join(f"%{name}" for name, _ in typed)
        return f"{keyword}({names} : {', '.join(t for _, t in typed)})" if typed else ""

    def element(declared):
        scalar = declared.removeprefix("tensor<").removesuffix(">")
        return "index" if scalar.endswith("index") else scalar.rpartition("x")[2]

    ins, outs = ([*x.items()] if isinstance(x, dict) else x for x in (ins, outs))
    arguments = [
        f"%{letter}{k}: {element(declared)}"
        for letter, typed in (("a", ins), ("o", outs))
        for k, (_, declared) in enumerate(typed)
    ]
    return f"""  {result} = linalg.generic
      {{indexing_maps = [{written}], iterator_types = [{kinds}]}}
      {group("ins", ins)} {group("outs", outs)} {{
  ^bb0({", ".join(arguments)}):
{body}
  }} -> ({", ".join(declared for _, declared in outs)})"""


def assert_same(got, wanted, rtol=0.0):
    """Equal in dtype and shape, and without `rtol` in the sign of each zero."""
    if isinstance(wanted, tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, rtol)
        return
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, wanted)
        return
    got, wanted = got.astype(float), wanted.astype(float)
    np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol)
    if not rtol:
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))
