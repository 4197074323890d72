"""Programs drawn at random from families that people write, so that no rule can be fitted to them.

problem = generate(seed=1, index=7, size=TINY)
result = cw.jit(problem.function)(*problem.arguments())
"""

from __future__ import annotations

from dataclasses import replace

from castwise.tools.bench.families import (
    formulas,
    grids,
    images,
    networks,
    particles,
    products,
    series,
    tables,
)
from castwise.tools.bench.families.draw import Draw, Family
from castwise.tools.bench.problem import Problem

TINY, CPU_SIZE, GPU_SIZE = 2**12, 2**24, 2**26

FAMILIES: dict[str, Family] = {
    name.removeprefix("draw_"): family
    for module in (networks, images, grids, particles, tables, series, formulas, products)
    for name, family in vars(module).items()
    if name.startswith("draw_")
}


def generate(seed: int, index: int, size: int, family: str | None = None) -> Problem:
    """Program `index` of `seed`, which moves about as many bytes as `size` float32 have.

    The size changes its extents and nothing else. Each family comes once before any comes again.
    """
    if family is None:
        turn, place = divmod(index, len(FAMILIES))
        family = Draw(f"{seed} turn {turn}", size).shuffled(sorted(FAMILIES))[place]
    return replace(FAMILIES[family](Draw(f"{seed} {index}", size)), name=family)
