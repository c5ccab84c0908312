"""What the environment says about how this process was started, and about its share of the host."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path
from typing import NamedTuple

OPEN_MPI, PMI, SLURM = "Open MPI's mpiexec", "an MPICH-style (PMI) launcher", "Slurm's srun"

# The variables that give the number of ranks and this one's: in the job, then on this host.
VARIABLES = {
    OPEN_MPI: [f"OMPI_COMM_WORLD_{name}" for name in ("SIZE", "RANK", "LOCAL_SIZE", "LOCAL_RANK")],
    PMI: ["PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"],
    SLURM: ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE", "SLURM_LOCALID"],
}
CLAIM = "CM_SIM_RANK"  # a rank's children inherit the launcher's variables, but they are not ranks
QUOTA = Path("/sys/fs/cgroup/cpu.max")


class Launcher(NamedTuple):
    name: str
    size: int
    rank: int
    local_size: int  # 1 if the launcher does not say
    local_rank: int


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else default


def launcher() -> Launcher | None:
    """The launcher of which this process is one of several ranks."""
    for name, (size, rank, local_size, local_rank) in VARIABLES.items():
        if ranks := _number(size, 0):
            ours = _number(rank, 0)
            found = Launcher(name, ranks, ours, _number(local_size, 1), _number(local_rank, ours))
            process, _, place = os.environ.get(CLAIM, "").partition(" ")
            inherited = place == _place(found) and process != str(os.getpid())
            return None if ranks == 1 or inherited else found
    return None


def _place(started: Launcher) -> str:
    return f"{started.rank}/{started.size} {started.name}"


def claim(started: Launcher) -> None:
    os.environ[CLAIM] = f"{os.getpid()} {_place(started)}"


def affinity() -> set[int]:
    """The cores on which this process may run."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def fair_threads(rivals: int = 1, neighbours: int = 1) -> int:
    """Threads for one of `rivals` ranks that may use the same cores, and of `neighbours` on its host."""
    capacity, started = os.cpu_count() or 1, launcher()
    with contextlib.suppress(OSError, ValueError):  # no container, or no limit
        allowed, period = map(int, QUOTA.read_text().split())
        capacity = min(capacity, math.ceil(allowed / period))
    neighbours = max(neighbours, started.local_size if started else 1)
    asked = _number("OMP_NUM_THREADS", 0) or capacity
    return max(1, min(len(affinity()) // rivals, capacity // neighbours, asked))
