"""The processes of a job, and the messages between them."""

from __future__ import annotations

import atexit
import os
import pickle
import socket
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from cm_sim.axes import Axes, Axis

T = TypeVar("T")
Parcels = Sequence[tuple[int, np.ndarray]]  # contiguous arrays, each with the rank at the other end

CHUNK_BYTES = 1 << 30  # MPI counts are 32-bit
DATA, FAREWELL = 0, 1  # message tags
PATIENCE = 3.0  # seconds for which a failing rank waits for the others to meet the same error


@dataclass
class Traffic:
    """What this rank has sent for programs. Observers' messages count towards the time alone."""

    seconds: float = 0.0
    messages: int = 0
    bytes: int = 0


def _cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


class World:
    """The ranks of an mpi4py communicator, or this process alone.

    Every rank makes the same calls in the same order, so a count of calls tells who has left early.
    """

    def __init__(self, communicator: Any = None) -> None:
        self.rank: int = communicator.rank if communicator else 0
        self.size: int = communicator.size if communicator else 1
        self.traffic = Traffic()
        self._calls = 0
        cores = _cores()
        self.cores = len(cores)  # this rank's fair share of its host
        if self.size > 1:
            self._data, self._failures = communicator.Dup(), communicator.Dup()
            self._departed: dict[int, int] = {}
            host = socket.gethostname()
            rivals = sum(name == host and bool(cores & theirs) for name, theirs in self.gather((host, cores)))
            self.cores = max(1, len(cores) // rivals)
            atexit.register(self._leave)

    # Who holds what

    def leaves(self, axis: Axis, rank: int | None = None) -> range:
        """The leaves of `axis` that a rank holds."""
        if not axis.split:
            return range(axis.leaves)
        return share_of(range(axis.leaves), self.rank if rank is None else rank, self.size)

    def positions(self, axis: Axis, rank: int | None = None) -> range:
        """The positions along `axis` that a rank holds."""
        if self.size == 1 or not axis.split:
            return range(axis.size)
        leaves = self.leaves(axis, rank)
        return range(min(leaves.start * axis.leaf, axis.size), min(leaves.stop * axis.leaf, axis.size))

    def shape(self, axes: Axes) -> tuple[int, ...]:
        return tuple([len(self.positions(axis)) for axis in axes])

    # Messages of programs

    def transfer(self, sends: Parcels, receives: Parcels) -> None:
        """Send some arrays and fill others."""
        began, requests = time.perf_counter(), []
        for rank, array in receives:
            requests += [self._data.Irecv(chunk, rank, DATA) for chunk in _chunks(array)]
        for rank, array in sends:
            for chunk in _chunks(array):
                requests.append(self._data.Isend(chunk, rank, DATA))
                self.traffic.messages += 1
                self.traffic.bytes += len(chunk)
        self._wait(requests, began)

    def deal(self, parts: Sequence[np.ndarray], lengths: Sequence[int] | None = None) -> list[np.ndarray]:
        """Send `parts[r]` to rank r, and return what each rank sent here. Parts differ only in length."""
        if lengths is None:
            sent, received = np.array([len(part) for part in parts]), np.empty(self.size, int)
            self._wait([self._data.Ialltoall(sent, received)], time.perf_counter())
            self.traffic.messages += self.size - 1
            self.traffic.bytes += (self.size - 1) * sent.itemsize
            lengths = received.tolist()
        own = parts[self.rank]
        others = [rank for rank in range(self.size) if rank != self.rank]
        arrived = {rank: np.empty((lengths[rank], *own.shape[1:]), own.dtype) for rank in others}
        self.transfer([(rank, np.ascontiguousarray(parts[rank])) for rank in others], list(arrived.items()))
        return [arrived.get(rank, own) for rank in range(self.size)]

    # Messages of observers

    def gather(self, value: T) -> list[T]:
        """Every rank's small Python value, on every rank."""
        if self.size == 1:
            return [value]
        began, packed = time.perf_counter(), np.frombuffer(pickle.dumps(value), np.uint8)
        lengths = np.empty(self.size, int)
        length = np.array([len(packed)])
        self._wait([self._data.Iallgather(length, lengths)], began)
        joined = np.empty(lengths.sum(), np.uint8)
        self._wait([self._data.Iallgatherv(packed, (joined, lengths))], time.perf_counter())
        return [pickle.loads(part.tobytes()) for part in np.split(joined, np.cumsum(lengths)[:-1])]

    def any(self, flag: bool) -> bool:
        """Whether the flag is set on some rank: how ranks agree on a decision of the host's."""
        return any(self.gather(flag))

    def _wait(self, requests: list[Any], began: float) -> None:
        """Poll rather than block: signals get through, and a rank that shares its core gives way."""
        self._calls += 1
        while requests and not type(requests[0]).Testall(requests):
            waited = time.perf_counter() - began
            if waited > 0.02:
                time.sleep(min(waited / 50, 0.002))
                self._check_departures()
            else:
                os.sched_yield()
        self.traffic.seconds += time.perf_counter() - began

    # Leaving

    def _leave(self) -> None:
        from mpi4py import MPI

        if not MPI.Is_finalized():
            calls = np.array([self._calls])
            others = [rank for rank in range(self.size) if rank != self.rank]
            requests = [self._failures.Isend(calls, rank, FAREWELL) for rank in others]
            while len(self._departed) < len(others):
                self._collect_farewells()
                time.sleep(0.001)
            MPI.Request.Waitall(requests)

    def _collect_farewells(self) -> None:
        from mpi4py import MPI

        status, calls = MPI.Status(), np.zeros(1, int)
        while self._failures.Iprobe(MPI.ANY_SOURCE, FAREWELL, status):
            self._failures.Recv(calls, status.source, FAREWELL)
            self._departed[status.source] = int(calls[0])

    def _check_departures(self) -> None:
        self._collect_farewells()
        for rank, calls in self._departed.items():
            if calls < self._calls:
                self._abort(f"cmsim: rank {rank} exited while the other ranks still needed it", 1)

    def fail(self, message: str, status: int = 1) -> NoReturn:
        """End the whole job, with the message printed once whether one rank fails or all do."""
        if self.size > 1:
            everyone, deadline = self._failures.Ibarrier(), time.monotonic() + PATIENCE
            while not everyone.Test():
                if time.monotonic() > deadline:
                    self._abort(f"[rank {self.rank}] {message}", status)
                time.sleep(0.005)
        if self.rank == 0:
            print(message, file=sys.stderr, flush=True)
        sys.exit(status)

    def _abort(self, message: str, status: int) -> None:
        time.sleep(min(0.2 * self.rank, 2.0))  # the lowest rank with something to say ends the others
        sys.stdout.flush()
        print(message, file=sys.stderr, flush=True)
        time.sleep(0.05)  # launchers drop output that is still in flight
        self._data.Abort(status)


def share_of(items: range, part: int, parts: int) -> range:
    """One of `parts` runs of nearly equal length. The first part is empty only if all are."""
    return items[-(-len(items) * part // parts) : -(-len(items) * (part + 1) // parts)]


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    data = array.reshape(-1, copy=False).view(np.uint8)
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
