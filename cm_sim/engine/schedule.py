"""The order of work: loop nests, sweeps of nests block by block along an axis, copies and control flow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from cm_sim.axes import Axis, volume, without
from cm_sim.engine.fusion import IN_PLACE, STATEMENTS, Fusion, on_host
from cm_sim.engine.ir import Region, Value, free_values, walk
from cm_sim.engine.layouts import SUMS, Layout, Order, is_swept, nominal, sweep_axis, width_for
from cm_sim.engine.lower import PICK_LANES, summed_grid
from cm_sim.engine.target import target
from cm_sim.operations import OPERATIONS, rounds

BLOCK = 48  # positions; the tiles' heights and widths divide it
BLOCK_BYTES = 1 << 24  # the most that one block's intermediate values should take
SMALL = 64  # places in a nest that is moved freely to join another


class Tile(NamedTuple):
    """The block of a nest's result that is held in registers."""

    lanes: Axis | None = None
    columns: int = 1
    width: int = 1
    down: Axis | None = None
    rows: int = 1


@dataclass(eq=False)
class Nest:
    """Loops over one grid that work out some stored values."""

    roots: list[Value]
    tile: Tile
    reads: dict[Value, bool]  # whether only in the place being written
    jumps: set[tuple[Value, Axis]]


@dataclass(eq=False)
class Sweep:
    """Nests that run block by block along an axis, so that what passes between them stays in cache."""

    axis: Axis
    nests: list[Nest]
    block: int = BLOCK
    scratch: set[Value] = field(default_factory=set)  # only one block of these ever exists

    @property
    def roots(self) -> list[Value]:
        return [root for nest in self.nests for root in nest.roots]

    @property
    def sums(self) -> list[Value]:
        """Widest words first, so that they pack into a record with no gaps."""
        found = [root for root in self.roots if is_swept(root)]
        return sorted(found, key=lambda x: (-x.dtype.itemsize, x.dtype.kind, x.options["combiner"]))


class Copy(NamedTuple):
    destination: Value
    source: Value


class Host(NamedTuple):
    value: Value


class Tally(NamedTuple):
    counter: int
    amount: Value | None  # None counts one


class Loop(NamedTuple):
    flag: Value
    steps: list[Step]


class Branch(NamedTuple):
    flag: Value
    sides: list[list[Step]]


Step = Nest | Sweep | Copy | Host | Tally | Loop | Branch


def _columns(registers: int, most: int) -> int:
    """The number of registers across a tile that wastes fewest on the last one; wide is better."""
    if registers <= most:
        return max(1, registers)
    return min(range(most, 1, -1), key=lambda columns: -(-registers // columns) * (columns + 0.5))


def _blocks_along(value: Value) -> Axis | None:
    """The axis along which a value can be worked out block by block."""
    axis = value.axis if is_swept(value) else sweep_axis(value.grid)
    if value.op not in STATEMENTS:
        return axis
    origin = value
    while origin.op == "send" or origin.is_map("copy"):
        origin = origin.operands[0]
    carried = origin.op in ("parameter", "result")  # a send into a loop's state is better done in place
    return axis if value.op in ("scan", "send") and axis != value.axis and not carried else None


class Scheduler:
    def __init__(self, region: Region, fusion: Fusion) -> None:
        self.fusion, self.layouts = fusion, fusion.layouts
        self.sweeps: list[Sweep] = []
        self._values = list(walk(region))
        self._readers: dict[Value, set[object]] = {}
        self.steps = self._steps(region)
        self._read(region.results, region)
        for sweep in self.sweeps:
            sweep.scratch = {
                x for x in sweep.roots if not is_swept(x) and self._readers.get(x, set()) <= set(sweep.nests)
            }
            sweep.block = min(self._block(sweep), max(1, sweep.axis.size))
        scratch = {x for sweep in self.sweeps for x in sweep.scratch}
        self.layout: Callable[[Value], Layout] = cache(lambda x: self.layouts.of(x, blocked=x in scratch))

    def is_needed(self, root: Value, nest: Nest) -> bool:
        """Whether anything but its own nest reads a value."""
        return self._readers.get(root) != {nest} or root.op in STATEMENTS

    def _read(self, values: list[Value], reader: object) -> None:
        for x in values:
            self._readers.setdefault(x, set()).add(reader)

    def _tile(self, root: Value) -> Tile:
        order = self.layouts.of(root).order
        inside = list(self.fusion.expression(root))
        if root.op == "place":
            order = self.layouts.order(root.operands[1].grid)
        elif root.op == "blank":
            return Tile()
        elif root.op == "picks":
            return Tile(root.axis, 1, PICK_LANES)
        if not order or (root.op in ("send", "scan", "update_picked") and order[-1] == root.axis):
            return Tile()
        lanes = order[-1]
        words = [x.dtype.itemsize for value in inside for x in (value, *value.operands) if lanes in x.grid]
        width = width_for(lanes, root.dtype.itemsize if root.dtype.kind == "f" else max(words))
        registers = -(-nominal(lanes) // width)
        orders = [self.layouts.orders[x] for x in inside if x in self.layouts.orders]
        if any(each.in_lanes for each in orders):
            return Tile(lanes, 1, width)
        budget = target().registers * 3 // 4
        if not orders or len(order) == 1 or any(each != Order() for each in orders):
            slow = any(
                x.op == "map" and OPERATIONS[x.options["operation"]].kind == "function" for x in inside
            )
            return Tile(lanes, _columns(registers, 4 if registers <= 4 or orders or not slow else 2), width)
        # A sum of products: each value loaded serves a whole row or column of running totals.
        if any(len(x.grid) > len(root.grid) for x in inside):
            budget //= 2  # the terms take registers too
        whole_row = registers <= budget // 3 - 1
        columns, down = (
            max(1, registers) if whole_row else _columns(registers, max(2, budget // 5)),
            order[-2],
        )
        most = min(8, budget // columns)
        if down.varying:
            return Tile(
                lanes, columns, width, down, max(rows for rows in range(1, most + 1) if BLOCK % rows == 0)
            )
        return Tile(lanes, columns, width, down, max(1, -(-down.size // max(1, -(-down.size // most)))))

    def _nest(self, root: Value) -> Nest:
        nest = Nest([root], self._tile(root), {}, set())
        for x, in_place, jumps in self.fusion.loads(root):
            nest.reads[x] = in_place and nest.reads.get(x, True)
            if jumps is not None:
                nest.jumps.add((x, jumps))
        return nest

    def _steps(self, region: Region) -> list[Step]:
        """Work goes to the latest sweep that can take it, and what a sweep needs goes before that sweep."""
        line: list[Nest | Sweep | Value] = []
        made: dict[Value, Nest | Sweep | Value] = {}
        for value in region.body:
            if value not in self.fusion.stored:
                continue
            control = value.regions or value.op == "tally" or on_host(value, self.fusion.ranks)
            item: Nest | Sweep | Value = value if control else self._nest(value)
            needs = [*item.reads, *value.operands] if isinstance(item, Nest) else free_values(value)
            after = max((line.index(made[x]) for x in needs if x in made), default=-1)
            later = [each for each in line[after + 1 :] if isinstance(each, Sweep)]
            axis = _blocks_along(value)
            if isinstance(item, Nest) and axis is not None:
                if value.op == "send":  # it makes its own copy, a block at a time
                    item.reads[value.operands[0]] = False
                last = line[after] if after >= 0 else None
                if isinstance(last, Sweep) and not any(
                    made.get(x) is last and (is_swept(x) or (x, axis) in item.jumps) for x in needs
                ):
                    later.insert(0, last)
                sweep = next((each for each in reversed(later) if each.axis == axis), None)
                if sweep is None:
                    sweep = Sweep(axis, [])
                    line.append(sweep)
                    self.sweeps.append(sweep)
                sweep.nests.append(item)
                item = sweep
            else:
                line.insert(line.index(later[0]) if later else len(line), item)
            made.update(dict.fromkeys((value, *value.results), item))
        return [step for item in self._joined(line) for step in self._expand(item)]

    def _joins(self, nest: Nest, earlier: Nest) -> bool:
        ours, theirs = nest.roots[0], earlier.roots[0]
        if ours.op in STATEMENTS or theirs.op in STATEMENTS or is_swept(ours) or is_swept(theirs):
            return False
        alike = nest.tile == earlier.tile and self.layouts.of(ours).order == self.layouts.of(theirs).order
        return alike and nest.tile.down is None and all(nest.reads.get(x, True) for x in earlier.roots)

    def _joined(self, line: list) -> list:
        """Let neighbouring nests on one grid share their loops. Small ones also join across other nests."""
        joined: list = []
        for item in line:
            partner = None
            for earlier in reversed(joined) if isinstance(item, Nest) else ():
                if isinstance(earlier, Nest) and self._joins(item, earlier):
                    partner = earlier
                small = (
                    math.prod(map(nominal, item.roots[0].grid)) <= SMALL
                    and item.roots[0].op not in STATEMENTS
                )
                if partner or not (
                    small and isinstance(earlier, Nest) and item.reads.keys().isdisjoint(earlier.roots)
                ):
                    break
            if partner is None:
                joined.append(item)
            else:
                partner.roots += item.roots
                partner.reads.update(
                    {x: only and partner.reads.get(x, True) for x, only in item.reads.items()}
                )
        return joined

    def _expand(self, item: Nest | Sweep | Value) -> list[Step]:
        if isinstance(item, Sweep):
            item.nests = self._joined(item.nests)
            for nest in item.nests:
                self._read(list(nest.reads), nest)
            return [item]
        if isinstance(item, Nest):
            self._read(list(item.reads), item)
            root = item.roots[0]
            return [*self._copies([root], root.operands[:1]), item] if root.op in IN_PLACE else [item]
        self._read(list(item.operands), item)
        if item.op == "tally":
            return [Tally(item.options["counter"], item.operands[0])]
        if item.op == "cond":
            sides = [self._counted(side) + self._copies(item.results, side.results) for side in item.regions]
            return [Branch(item.operands[0], sides)]
        if item.op != "loop":
            return [Host(item)]
        (body,) = item.regions
        # Through temporaries, since a new value may be another part's old one. Most of these copies vanish.
        passing = [x.like("parameter") for x in body.parameters]
        steps = (
            self._counted(body) + self._copies(passing, body.results) + self._copies(body.parameters, passing)
        )
        entry, leaving = (
            self._copies(body.parameters, item.operands),
            self._copies(item.results, body.parameters),
        )
        return [*entry, Loop(body.parameters[0], steps), *leaving]

    def _counted(self, region: Region) -> list[Step]:
        return [Tally(region.counter, None), *self._steps(region)]

    def _copies(self, destinations: Sequence[Value], sources: Sequence[Value]) -> list[Step]:
        self._read(list(sources), self)
        return [Copy(*pair) for pair in zip(destinations, sources, strict=True)]

    def _block(self, sweep: Sweep) -> int:
        """The block's length decides the order of float sums, so for those it must not depend on fusion."""
        axis = sweep.axis

        def row_bytes(x: Value) -> int:
            return volume(without(x.grid, axis)) * x.dtype.itemsize

        if not any(rounds(x.options["combiner"], x.dtype) for x in sweep.sums):
            taken = sum(map(row_bytes, sweep.scratch))
            if not taken:
                return max(1, axis.size)
            return min(max(1, BLOCK_BYTES // taken), BLOCK * max(4, 512 // taken))
        sums = [x for x in self._values if x.op in SUMS and x.axis == axis]
        if max(map(row_bytes, sums)) > 1 << 18:  # each block reads and writes the totals once
            return 4 * BLOCK
        widest = max((row_bytes(x) for x in self._values if axis in x.grid), default=0)
        widest = max(widest, *(volume(without(summed_grid(x), axis)) // 4 for x in sums), 1)
        return BLOCK * max(1, 1024 // widest)
