"""How much memory the host has left."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path


def available_bytes() -> int:
    """Free memory, within the limits that a container or a batch system has set through control groups."""
    import psutil

    free = [int(psutil.virtual_memory().available)]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no limit is written "max"
                free.append(int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()))
    return min(free)
