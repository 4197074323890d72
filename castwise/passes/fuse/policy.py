"""When a value is worth a trip through memory, and when it is better computed where it is used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.target import Target
from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import long_axes
from castwise.ir.interfaces import Alias, Generator
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.passes.fuse.costs import Cost
from castwise.passes.fuse.plan import PlannedKernel, Site
from castwise.passes.fuse.products import Sides

_FREE = (Generator, Alias, array.ExtendOp)

_CHEAP_WORK = 8
"""Work that may be done again for every element of a broadcast."""
_SPARE_WORK = 48
"""Work that takes no longer than writing an element and reading it back."""
_FEW_COPIES = 4
_MOST_SITES = 16
_MOST_TAPS = 128
"""The most positions at which a stencil tests for the margins of a padded array."""
_MOST_STEPS = 2000
"""Drivers take more than linear time to compile a longer kernel."""
_SIZE_BYTES = 192
"""Room among a kernel's arguments for what `schedule` adds."""
_SMALL = 2**12
_LARGE = 2**14
_ONE_THREAD = 2**17
"""On a CPU, a loop over fewer elements runs in one kernel, where a `kernel.move` is a copy."""
_ONE_LAUNCH = 2**20
"""A GPU takes about as long to start a kernel as to run it on so many points."""
_MOST_TESTED_AHEAD = 2**24
_SHORT_LOOP = 32
_CACHED_LOOP = 1024
_UNROLLED = 16
_COLUMN, _MANY_COLUMNS, _COLUMN_TEAMS = 1024, 2**12 - 1, 256
"""On a GPU with groups this large, a team keeps so long a column in its caches."""
_ROW = 2**14
_LONG_ROW = 2**18
_MOST_STORED = 2**28
"""A larger product that is only reduced may not fit in memory."""


@dataclass
class Policy:
    target: Target
    sizes: Sizes
    costs: Mapping[SSAValue, Cost]
    in_loop: bool
    """Launches then add up, and a little more code does not."""
    products: dict[Op, Sides] = field(default_factory=dict)

    def has_room(self, kernel: PlannedKernel, ports: int) -> bool:
        spare = (self.target.max_argument_bytes - _SIZE_BYTES) // 8 - len(kernel.ports)
        return len(kernel.actions) < _MOST_STEPS and ports <= spare

    def objection(self, op: Op, sites: Sequence[Site]) -> str:
        """Why `op` should not be computed at each of these sites, or "" if it should."""
        if any(self._pads_windows(op, site) for site in sites):
            return "it is padded, and many windows would test each element again"
        if any(self._repeats_crosswise(op, site) for site in sites):
            return "it is transposed, and each element is then repeated"
        if isinstance(op, _FREE) or not sites:
            return ""
        cost = self.costs[op.results[0]]
        ports = len(op.operands) + 2 * len(op.type.shape)
        if not all(self.has_room(site.level.kernel, ports) for site in sites):
            return "one kernel would be too long, or take too many arguments"
        # A read of one element through an update is nearly always settled at compile time.
        counted = [s for s in sites if extents.names(*s.position) or not _is_update(op)]
        copies = len({(site.level.kernel, self._elements(site)) for site in counted})
        often = len(sites) > _MOST_SITES or (copies > 1 and cost.work * (copies - 1) > _SPARE_WORK)
        if often and not (_is_padding(op) and len(sites) <= _MOST_TAPS):
            return "it is used at several positions or by several kernels, and is costly to repeat"
        if len({site.level.kernel for site in counted}) > 1 and len(cost.streams) > 2:
            return "several kernels use it, and it is smaller than the arrays that it is made of"
        for site in counted:
            if cost.work > _CHEAP_WORK and self._repeats(site, op.type.shape):
                points = extents.product(site.level.ranges.values())
                if cost.reduces or not self.sizes.at_most(points, self._few_points(op)):
                    return "it is broadcast, and would be computed again for each copy"
            if (site.guarded or _is_extended(op)) and self._is_long_contraction(op):
                return "it is a long product that fills only a part of an array"
            if self.is_product(op, site):
                if _suits_a_product(site):
                    continue
                if not self.sizes.exceeds(extents.product(op.type.shape), _MOST_STORED):
                    return "it is a matrix product, which is tiled in a kernel of its own"
            if isinstance(op, array.FoldOp) and site.level.kernel.product:
                return "the kernel that uses it is tiled for a matrix product"
            if isinstance(op, array.FoldOp) and self._is_reshuffled(op, site):
                return "it is reshaped for another reduction, which would compute it again"
            if isinstance(op, array.FoldOp) and not self._admits(op, site):
                return "its reduction is too long to run inside the kernel that uses it"
        return ""

    def is_product(self, op: Op, site: Site) -> bool:
        """Whether `op` would reuse both its operands, if it were computed at `site`."""
        sides = self.products.get(op)
        return sides is not None and (sides.are_apart(site.position) or _is_divided(site))

    def _pads_windows(self, op: Op, site: Site) -> bool:
        """Whether a reduction slides over `op`, which chooses each element by its position."""
        level = site.level
        if (
            not isinstance(op, array.UpdateOp | array.ExtendOp)
            or not level.folds
            or level.parent is None
        ):
            return False
        own, outer = ({name for name, _ in each.bounds} for each in (level, level.parent))
        used = (extents.names(index) for index in site.position)
        sliding = {name for names in used if names & outer for name in names & own}
        window = extents.product(extent for name, extent in level.bounds if name in sliding)
        most = _FEW_COPIES if level.kernel.product else _SHORT_LOOP
        large = self.sizes.exceeds(window, most) and self.sizes.exceeds(
            extents.product(op.type.shape), _SMALL
        )
        return large and not _is_divided(site)

    def _repeats_crosswise(self, op: Op, site: Site) -> bool:
        """Whether `op` is a transposition, whose runs no strategy would find in a divided index."""
        if not isinstance(op, array.ViewOp) or self.costs[op.result].fastest is None:
            return False
        if self.in_loop or self.costs[op.source].fastest is not None or not _is_divided(site):
            return False
        size, points = extents.product(op.type.shape), extents.product(site.level.ranges.values())
        return self.sizes.is_large(size) and self.sizes.exceeds(points + 1 - 2 * size, 0)

    def _is_long_contraction(self, op: Op) -> bool:
        if not isinstance(op, array.FoldOp) or not op.contracts.data:
            return False
        long = self.sizes.exceeds(extents.product(self.loop_key(op)[1]), _SHORT_LOOP)
        return long and self.sizes.exceeds(extents.product(op.item_shape), _LARGE)

    def takes_the_kernel(self, op: Op, site: Site) -> bool:
        return self.is_product(op, site) and _suits_a_product(site)

    def reason_to_keep(self, op: Op, sites: Sequence[Site], stored: bool) -> str:
        """In a loop, a kernel that computes all of a value anyway leaves it for the later ones."""
        kernels = {site.level.kernel.number for site in sites}
        if not self.in_loop or len(kernels) < 2 or isinstance(op, _FREE) or not op.type.shape:
            return ""
        first = (site for site in sites if site.level.kernel.number == max(kernels))
        worth = stored or self.costs[op.results[0]].work > _CHEAP_WORK
        covered = worth and any(site.covers(op.type.shape) for site in first)
        return "several kernels of a step use it" if covered else ""

    def _is_reshuffled(self, op: array.FoldOp, site: Site) -> bool:
        """In a chain of such stages, as in an FFT, the work would multiply at each."""
        if site.level.parent is None or not _is_divided(site):
            return False
        points = extents.product(site.level.ranges.values())
        return self.sizes.exceeds(points - extents.product(op.type.shape), 0)

    def _elements(self, site: Site) -> Shape:
        """Single elements, as of a small state, are each computed once, and so count as one use."""
        single = self.in_loop and extents.names(*site.position).isdisjoint(site.level.ranges)
        return () if single else site.position

    def _few_points(self, op: Op) -> int:
        """So many can each compute a broadcast value for less than a launch of its own costs."""
        light = self.costs[op.results[0]].work <= _SPARE_WORK and (
            _is_update(op) or not op.type.shape
        )
        return _ONE_LAUNCH if light and self.in_loop and not self.target.cpu else _SMALL

    def sets_a_border(self, op: array.UpdateOp) -> bool:
        """Whether a step of a loop copies a small part of an array that it has just computed."""
        if not self.in_loop or self.costs[op.base].work <= _CHEAP_WORK:
            return False
        if not any(isinstance(use.operation, array.ViewOp) for use in op.base.uses):
            return False
        whole, part = (extents.product(tensor.shape) for tensor in op.inputs)
        few = _SHORT_LOOP if self.target.cpu else _ONE_LAUNCH
        return self.sizes.exceeds(whole, few) and self.sizes.exceeds(whole - 4 * part, 0)

    def is_worth_a_buffer(self, op: array.UpdateOp) -> bool:
        """Whether it is one of a long run of updates, as in a loop over rows, of a large array."""
        if self.costs[op.result].work <= _SPARE_WORK or self.sizes.is_empty(type_of(op.part).shape):
            return False
        whole, part = (extents.product(tensor.shape) for tensor in op.inputs)
        return self.sizes.exceeds(whole, _LARGE) and self.sizes.exceeds(whole - 4 * part, 0)

    def replaces_most(self, op: array.UpdateOp) -> bool:
        """Whether a new array costs less than a temporary for the part, and a copy of that."""
        whole, part = (extents.product(tensor.shape) for tensor in op.inputs)
        if self.target.cpu and self.sizes.at_most(whole, _ONE_THREAD):
            return False
        return self.sizes.always_exceeds(2 * part - whole, 0)

    def _repeats(self, site: Site, shape: Shape) -> bool:
        """Whether each element would be computed more than a few times."""
        ranges, used = site.level.ranges, extents.names(*site.position)
        unused = extents.product(extent for name, extent in ranges.items() if name not in used)
        if not self.sizes.at_most(unused, _FEW_COPIES):
            return True
        if site.guarded or all(str(index) in ranges or index == 0 for index in site.position):
            return False
        points = extents.product(extent for name, extent in ranges.items() if name in used)
        return self.sizes.exceeds(points - _FEW_COPIES * extents.product(shape), 0)

    def wants_rows(self, op: Op, site: Site) -> bool:
        """Whether the kernel should be launched over the variables of `site` alone.

        A reduction is then computed once for each row, by the work-items that go on to use it.
        """
        kernel, used = site.level.kernel, extents.names(*site.position)
        if (
            kernel.rest
            or kernel.scans
            or self.costs[op.results[0]].depth <= kernel.awaits
            or isinstance(op, _FREE)
            or not self.costs[op.results[0]].reduces
        ):
            return False
        launch = kernel.launch
        outer = tuple(bound for bound in launch.bounds if bound[0] in used)
        if site.level.outermost_for(site.position) is not launch or outer == launch.bounds:
            return False
        if not all(self.sizes.at_most(loop.length, _SHORT_LOOP) for loop in launch.loops.values()):
            return False
        length = extents.product(n for name, n in launch.bounds if name not in used)
        rows = extents.product(n for _, n in outer)
        apart = self.costs[op.results[0]].crosswise and self.sizes.is_large(rows * length)
        if apart and self.sizes.exceeds(length, _UNROLLED):  # no order suits both loads and stores
            return False
        return self._holds(rows, length, launch.bounds[: len(outer)] == outer)

    def stores_across(self, op: Op, site: Site) -> bool:
        """Whether a reduction's loop would store `op` in another order than it reads.

        Only a launch without loops can turn its tiles, so that both run along memory.
        """
        shape, fastest = op.type.shape, self.costs[op.results[0]].fastest
        if not site.level.folds or fastest is None or self.sizes.moves(*shape):
            return False
        long = (self.sizes.exceeds(shape[axis], _UNROLLED) for axis in (fastest, -1))
        return self.sizes.is_large(extents.product(shape)) and all(long)

    def _holds(self, rows: Index, length: Index, trailing: bool) -> bool:
        """Whether one work-group to a row keeps the device busy, and the row in its caches."""
        exceeds = self.sizes.exceeds
        if not trailing:
            if not exceeds(rows * length, _SMALL) or not exceeds(length, 2 * _SHORT_LOOP):
                return True
            shared = not self.target.cpu and self.target.max_group >= _COLUMN_TEAMS
            return shared and exceeds(rows, _MANY_COLUMNS) and not exceeds(length, _COLUMN)
        many = 7 if self.target.cpu else 63
        return not exceeds(length, _ROW) or (exceeds(rows, many) and not exceeds(length, _LONG_ROW))

    def tests_ahead(self, op: Op) -> bool:
        """Whether a pass of its own for a flag costs less than a wait for the last kernel."""
        return not self.sizes.exceeds(extents.product(op.inputs[0].shape), _MOST_TESTED_AHEAD)

    def loop_key(self, op: array.FoldOp) -> tuple[int, Shape]:
        """Folds with one key can share a loop."""
        reduced = (op.item_shape[axis] for axis in op.axes.data)
        return self.costs[op.results[0]].depth, long_axes(reduced)

    def trails(self, op: array.FoldOp) -> bool:
        long = [axis for axis, extent in enumerate(op.item_shape) if extent != 1]
        return not long or long[-1] in op.axes.data

    def _admits(self, op: array.FoldOp, site: Site) -> bool:
        level, key = site.level, self.loop_key(op)
        length, rows = extents.product(key[1]), level.kernel.launch.length
        if key in level.loops:
            return True
        if level.parent is not None:
            if self.sizes.at_most(length, _SHORT_LOOP):
                return len(level.ranges) < 8 and len(list(level.outwards())) < 3 + (
                    not self._capped
                )
            streams = any(self.costs[value].streams for value in op.operands)
            cached = (
                not streams and not self._capped and not self.sizes.exceeds(length, _CACHED_LOOP)
            )
            return cached and self.sizes.exceeds(rows, _SMALL)
        if level.kernel.scans:  # each work-item that shares a row would repeat it
            return False
        others = [*level.loops.values(), *filter(None, [level.kernel.rest])]
        loops = [(length, self.trails(op)), *((loop.length, loop.trailing) for loop in others)]
        return not others or all(self._holds(rows, *loop) for loop in loops)

    @property
    def _capped(self) -> bool:
        return bool(self.target.max_iterations)


def _suits_a_product(site: Site) -> bool:
    """Whether the kernel has no loop yet, and each of its variables runs along one axis."""
    level, kernel = site.level, site.level.kernel
    if level is not kernel.launch or level.loops or kernel.rest or kernel.scans or site.guarded:
        return False
    used = [
        name for index in site.position for name in extents.names(index) if name in level.ranges
    ]
    return sorted(used) == sorted(level.ranges) and not _is_divided(site)


def _is_divided(site: Site) -> bool:
    """Whether a variable of the kernel is divided, as when a reshape merges axes."""
    atoms = (atom for index in site.position for term in extents.terms(index) for atom in term)
    quotients = (a for a in atoms if isinstance(a, extents.Call) and a.function == "floordiv")
    return not extents.names(*(each.left for each in quotients)).isdisjoint(site.level.ranges)


def _is_update(op: Op) -> bool:
    return isinstance(op, array.UpdateOp)


def _is_extended(op: Op) -> bool:
    return any(isinstance(use.operation, array.ExtendOp) for use in op.results[0].uses)


def _is_padding(op: Op) -> bool:
    """Its part decides for itself whether it is worth storing."""
    return isinstance(op, array.UpdateOp) and array.constant_of(op.base) is not None
