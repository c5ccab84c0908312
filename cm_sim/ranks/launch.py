"""Finding out how this process was started, and starting MPI only if it was by a launcher."""

from __future__ import annotations

import os
import sys
import traceback
from functools import cache
from types import TracebackType
from typing import Any, NamedTuple

from cm_sim.ranks.world import World

# Each launcher's name, and the variables in which it gives the number of ranks and this one's.
LAUNCHERS = (
    ("Open MPI's mpiexec", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("a PMI launcher such as MPICH's mpiexec", "PMI_SIZE", "PMI_RANK"),
    ("Slurm's srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


class Launcher(NamedTuple):
    name: str
    size: int
    rank: int


def launcher() -> Launcher | None:
    for name, size, rank in LAUNCHERS:
        if os.environ.get(size, "").isdigit():
            return Launcher(name, int(os.environ[size]), int(os.environ.get(rank, 0)))
    return None


def library() -> str:
    """The MPI library that mpi4py finds, without starting it."""
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=True)
    from mpi4py import MPI

    return " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].strip("\0").split())


@cache
def world() -> World:
    """The ranks that the launcher started; without a launcher, this process alone."""
    started = launcher()
    if started is None or started.size == 1:
        return World()

    def refuse(reason: str) -> SystemExit:
        # With no working MPI the ranks cannot agree who speaks, so the launcher's numbering decides.
        message = f"cmsim: {started.name} started {started.size} ranks, but {reason}"
        return SystemExit(message if started.rank == 0 else 1)

    try:
        name = library()
    except (ImportError, RuntimeError):
        raise refuse("mpi4py finds no MPI library; load your site's MPI, or install cm-sim[mpich]") from None
    from mpi4py import MPI

    if not MPI.Is_initialized():
        MPI.Init_thread(MPI.THREAD_FUNNELED)
    if MPI.COMM_WORLD.size != started.size:
        raise refuse(f"the library, {name}, sees {MPI.COMM_WORLD.size}; use the mpiexec that came with it")
    return join(MPI.COMM_WORLD)


_joined: list[tuple[Any, World]] = []


def join(communicator: Any) -> World:
    """The world of an mpi4py communicator. From here on an uncaught exception ends the whole job."""
    for known, found in _joined:
        if known is communicator:
            return found
    found = World(communicator)

    def end_job(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        found.fail("".join(traceback.format_exception(kind, error, trace)).rstrip())

    if found.size > 1 and not any(known.size >= found.size for _, known in _joined):
        sys.excepthook = end_job
    _joined.append((communicator, found))
    return found
