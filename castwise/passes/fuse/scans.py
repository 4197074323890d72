"""Makes a planned kernel run in order along one of its variables, so that a scan can join it."""

from __future__ import annotations

from xdsl.ir import Block

from castwise.ir import extents
from castwise.ir.extents import Shape
from castwise.ir.op import Op
from castwise.passes.fuse.plan import Level, Scanning, Site


def can_run(site: Site, shape: Shape, axis: int, depth: int) -> bool:
    """Whether `site` visits each element of a scan once, going forwards or backwards."""
    level, kernel = site.level, site.level.kernel
    if shape[axis] == 1 or site.guarded:
        return False
    if kernel.scans is None:
        free = level is kernel.launch and not (kernel.rest or level.loops or kernel.awaits)
    else:
        free = level is kernel.rest and kernel.scans == Scanning(site.position[axis], depth)
    forwards = (i if extents.is_name(i) else n - 1 - i for i, n in zip(site.position, shape))
    return free and Site(level, tuple(forwards)).covers(shape)


def begin(site: Site, axis: int, depth: int, spare: str) -> Site:
    """Moves the variable of `axis` from the launch into a loop. An axis of 1 gets `spare`."""
    rest, kernel, index = site.level, site.level.kernel, site.position[axis]
    along = tuple(bound for bound in rest.bounds if bound[0] in extents.names(index))
    others = tuple(bound for bound in rest.bounds if bound not in along)
    rest.parent = kernel.launch = Level(kernel, None, others)
    rest.bounds = along or ((spare, 1),)
    kernel.rest, kernel.scans = rest, Scanning(index, depth)
    return site


def orient(body: Block, loop: Level, scans: Scanning) -> None:
    """Turns the variable round, if the scans run against it."""
    ((name, _),) = loop.bounds
    if extents.coefficient(scans.position, name) == -1:
        turned = {name: scans.position}
        for op in body.walk():
            assert isinstance(op, Op)
            op.set(**op.map_indices(op.settings, lambda index: extents.substitute(index, turned)))
