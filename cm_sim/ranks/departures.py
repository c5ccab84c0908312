"""How ranks leave a job, so that none waits for one that has gone.

A rank that leaves sends the others a farewell and waits for theirs. If all have left in step, they end in
good order. Otherwise one of them says what happened and aborts the job.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import Any, NamedTuple

FAREWELL = 1  # a message tag
PATIENCE = 4.0  # seconds for which a failing rank waits for busy ones, which may be about to fail likewise
GRACE = 0.2  # seconds for farewells that are under way
ACCOUNTS = 3  # different messages that are printed, at most


class Farewell(NamedTuple):
    rank: int  # in the whole job
    clock: int
    status: int
    message: str


class Company:
    """The ranks of one communicator, of which it has a private copy.

    `clock` ticks as each exchange begins and ends, so it is odd within one. Every rank makes the same
    exchanges in the same order, so their clocks tell who has left early.
    """

    def __init__(self, communicator: Any) -> None:
        self.communicator = communicator.Dup()
        self.clock = 0
        self.farewells: list[Farewell] = []
        companies.append(self)

    def listen(self) -> list[Farewell]:
        while (arrived := self.communicator.improbe(tag=FAREWELL)) is not None:
            self.farewells.append(arrived.recv())
        return self.farewells

    def check(self) -> None:
        """From within an exchange: end the job if a rank has left without finishing it."""
        if any(farewell.clock <= self.clock for farewell in self.listen()):
            leave(0, "")

    def announce(self, farewell: Farewell) -> list[Any]:
        self.farewells.append(farewell)
        others = set(range(self.communicator.size)) - {self.communicator.rank}
        return [self.communicator.isend(farewell, rank, FAREWELL) for rank in others]


companies: list[Company] = []


def say(message: str) -> None:
    """One write, so that the launcher does not mix it with other ranks' output."""
    with contextlib.suppress(OSError, ValueError):  # a closed pipe must not keep the job alive
        sys.stdout.flush()
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(message and message + "\n")
        sys.stderr.flush()


def account(farewells: list[Farewell], ranks: int) -> str:
    """What ended a job of so many ranks. Each message appears once, and names its ranks unless it is all."""
    causes: dict[tuple[int, str], list[int]] = {}
    for farewell in sorted(farewells):
        if farewell.status:
            causes.setdefault((farewell.status, farewell.message), []).append(farewell.rank)
    if not causes:
        return f"cmsim: rank {_speaker(farewells).rank} exited while the other ranks still needed it"
    lines = []
    for (status, message), who in list(causes.items())[:ACCOUNTS]:
        label = f"rank {who[0]}" + f" and {len(who) - 1} more" * (len(who) > 1)
        if len(who) == ranks:
            lines.append(message)
        else:
            lines.append(f"[{label}] {message}" if message else f"cmsim: {label} exited with status {status}")
    return "\n".join(lines)


def _speaker(farewells: list[Farewell]) -> Farewell:
    """The first rank that failed; else the one that left soonest."""
    return min(farewells, key=lambda each: (0, 0, each.rank) if each.status else (1, each.clock, each.rank))


def leave(status: int, message: str) -> None:
    """Return when MPI can be finalised in good order; or else abort the job."""
    from mpi4py import MPI

    job, ours = MPI.COMM_WORLD, companies[:]
    companies.clear()
    say("")
    requests = [
        request for each in ours for request in each.announce(Farewell(job.rank, each.clock, status, message))
    ]
    whole = any(each.communicator.size == job.size for each in ours)
    began, orderly = time.monotonic(), False
    while not any(farewell.clock % 2 for each in ours for farewell in each.listen()):
        waited = time.monotonic() - began
        if all(len(each.farewells) == each.communicator.size for each in ours):
            orderly = whole or not status  # ranks outside every company cannot know of a failure
            break
        if status and waited > PATIENCE:
            break
        time.sleep(min(0.0002 + waited / 20, 0.02))
    if not orderly:
        _linger(ours, GRACE if ours else min(GRACE * job.rank, 2.0))
    heard = {farewell.rank: farewell for each in ours for farewell in each.listen()}
    farewells = list(heard.values()) or [Farewell(job.rank, 0, status, message)]
    speaker = _speaker(farewells)
    if orderly:
        MPI.Request.Waitall(requests)
        if status and speaker.rank == job.rank:
            say(account(farewells, job.size))
        elif speaker.status:
            time.sleep(GRACE)  # Open MPI kills the speaker when the first rank exits with a failure
        return
    if speaker.rank != job.rank:
        time.sleep(2.0)  # the speaker ends this rank, unless it has died meanwhile
    say(account(farewells, job.size))
    time.sleep(GRACE / 2)  # launchers drop output that is still in flight
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the library's own notice would only bury ours
    job.Abort(speaker.status or 1)


def _linger(ours: list[Company], seconds: float) -> None:
    """Wait for late farewells. MPI moves messages only when it is called, so one look can miss them."""
    for _ in range(10):
        time.sleep(seconds / 10)
        for each in ours:
            each.listen()
