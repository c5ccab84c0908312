"""Running a sweep: natively when one thread of one rank does it all, and otherwise shared out by leaves."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING

import numpy as np

from cm_sim.axes import volume
from cm_sim.engine import frame
from cm_sim.engine.memory import LINE, address_of, aligned_empty
from cm_sim.engine.plan import SweepCall
from cm_sim.engine.threads import in_parallel
from cm_sim.ranks import tree
from cm_sim.ranks.world import share_of
from cm_sim.words import BYTE

if TYPE_CHECKING:
    from cm_sim.engine.executable import Instance

KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
THREAD_OPERATIONS = 3_000_000  # the least work that is worth waking a thread for


class Part:
    """A run of leaves, with the stack of records and the table that one thread needs to sweep it."""

    def __init__(self, sweeper: Sweeper, leaves: range, finish: bool) -> None:
        call, axis = sweeper.call, sweeper.call.sweep.axis
        self.nodes, merges = tree.climb(leaves)
        self._merges = np.array(merges or (0,), np.int64)
        if finish:  # the nodes left over merge from right to left
            self._merges[-1] += max(0, len(self.nodes) - 1)
        stride = -(-call.record // LINE) * LINE
        depth = 1 + int(np.max(np.arange(len(self._merges)) - np.cumsum(self._merges) + self._merges))
        self.records = aligned_empty((depth, stride), BYTE)[:, : call.record]
        origin = sweeper.world.positions(axis).start
        start, stop = (min(leaf * axis.leaf, axis.size) - origin for leaf in (leaves.start, leaves.stop))
        leaf = axis.leaf
        if not call.sweep.sums:
            leaf, self._merges = max(1, stop - start), np.zeros(1, np.int64)
        table = frame.SweepTable(
            *sweeper.work,
            *sweeper.merge,
            stride,
            call.sweep.block,
            leaf,
            start,
            stop,
            address_of(self._merges),
        )
        self.table = np.array(table, np.int64)
        self.buffers: dict[int, np.ndarray] = {}
        offset = 0
        for x in call.sweep.sums:
            self.buffers[sweeper.plan.slot(x)] = self.records[0, offset:]
            offset += volume(x.grid) * x.dtype.itemsize


class Sweeper:
    def __init__(self, instance: Instance, call: SweepCall) -> None:
        self.call, self.frame, self.plan, self.world = call, instance.frame, instance.plan, instance.world
        self.work, self.merge = (
            instance.entry(call.work),
            instance.entry(call.merge) if call.merge else (0, 0),
        )
        axis = call.sweep.axis
        self._leaves = self.world.leaves(axis)
        self._exchanges = bool(axis.split and axis.size and call.record and self.world.size > 1)
        self._whole = Part(self, self._leaves, finish=not self._exchanges)
        self.table = self._whole.table
        for slot, array in self._whole.buffers.items():
            instance.bind(slot, array)
        self._sweep = KERNEL(instance.loaded.addresses[frame.SWEEPER])
        self._parts: dict[int, list[tuple[Part, np.ndarray, np.ndarray]]] = {}
        self._frame_address, self._origin = address_of(self.frame), address_of(self._whole.records)
        self._merge_kernel = KERNEL(self.merge[0])

    def _threads(self, threads: int) -> int:
        return max(1, min(threads, len(self._leaves), self.call.operations // THREAD_OPERATIONS))

    def needs_host(self, threads: int) -> bool:
        return self._exchanges or self._threads(threads) > 1

    def _private(self, number: int, threads: int) -> tuple[Part, np.ndarray, np.ndarray]:
        """One thread's part, and the slots that it fills with addresses of its own."""
        part = Part(self, share_of(self._leaves, number, threads), finish=False)
        for x in self.call.sweep.scratch:
            if ("buffer", x) in self.plan.slots:
                part.buffers[self.plan.slot(x)] = scratch = aligned_empty((self.plan.size(x),), BYTE)
                scratch[:] = 0
        return (
            part,
            np.array(list(part.buffers), int),
            np.array([*map(address_of, part.buffers.values())], int),
        )

    def _merge_records(self, left: np.ndarray, right: np.ndarray) -> None:
        self.frame[frame.LEFT] = address_of(left) - self._origin
        self.frame[frame.RIGHT] = address_of(right) - self._origin
        self._merge_kernel(self._frame_address, self.merge[1])

    def _shared_out(self, threads: int) -> list[Part]:
        if threads not in self._parts:
            self._parts[threads] = [self._private(number, threads) for number in range(threads)]
        frames = np.tile(np.pad(self.frame, (0, LINE)), (threads, 1))
        for words, (_, slots, addresses) in zip(frames, self._parts[threads], strict=True):
            words[slots] = addresses
        parts = [part for part, _, _ in self._parts[threads]]
        pointers = [
            (address_of(words), address_of(part.table)) for words, part in zip(frames, parts, strict=True)
        ]
        in_parallel(lambda number: self._sweep(*pointers[number]), threads)
        for words in frames[frames[:, frame.BAD_AXIS] != 0]:
            self.frame[[frame.BAD_AXIS, frame.BAD_ADDRESS]] = words[[frame.BAD_AXIS, frame.BAD_ADDRESS]]
        return parts

    def run(self, threads: int) -> None:
        threads, parts = self._threads(threads), [self._whole]
        if threads > 1:
            parts = self._shared_out(threads)
        else:
            self._sweep(self._frame_address, address_of(self.table))
        if self.call.record:
            partials = [pair for part in parts for pair in zip(part.nodes, part.records, strict=False)]
            world, result = self.world if self._exchanges else None, self._whole.records[0]
            total = tree.total(partials, self._merge_records, self.call.sweep.axis.leaves, world, result)
            if address_of(total) != self._origin:
                result[:] = total
