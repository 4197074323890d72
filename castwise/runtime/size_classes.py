"""Says why a compiled program does not serve other sizes, in terms of the arguments' shapes."""

from __future__ import annotations

from collections.abc import Mapping

from castwise.backends.opencl.manifest import Manifest, SizeFormula, compute, names_in


def _spelt(formula: SizeFormula, names: Mapping[str, str], inner: bool = False) -> str:
    if not isinstance(formula, list):
        return names.get(formula, formula) if isinstance(formula, str) else str(formula)
    operator, *parts = formula
    if operator in ("min", "max"):
        return f"{operator}({', '.join(_spelt(part, names) for part in parts)})"
    sign, binds = operator.replace("floordiv", "//"), operator in ("*", "floordiv")
    text = f" {sign} ".join(_spelt(part, names, binds) for part in parts).replace("+ -", "- ")
    return f"({text})" if inner else text


def difference(manifest: Manifest, sizes: Mapping[str, int]) -> str:
    """The first assumption of `manifest` that `sizes` break."""
    known = {**manifest.sizes, **sizes}
    broken = next(each for each in manifest.assumes if not compute(each, known))
    names: dict[str, str] = {}
    for port in manifest.arguments:
        for axis, extent in zip(port.order or range(len(port.shape)), port.shape):
            if isinstance(extent, str) and port.name:
                names.setdefault(extent, f"{port.name}.shape[{axis}]")
    changes = (
        f"{names.get(name, f'the size {name}')} changed from {manifest.sizes.get(name)} "
        f"to {known[name]}"
        for name in sorted(names_in(broken))
        if manifest.sizes.get(name) != known[name]
    )
    return f"{' and '.join(changes)}, and its kernels assume {_spelt(broken, names)}"
