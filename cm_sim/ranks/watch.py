"""A process that watches over a rank while it starts MPI, and kills it if the start can never finish.

MPI_Init waits for every rank and holds Python's lock meanwhile, and launchers can overlook a rank that
exits without calling it. Every launcher notices a killed one. This file runs as a script, to start quickly.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

LOOK_SECONDS = 1.0
PARENTS = {"hydra_pmi_proxy", "orted", "orterun", "prte", "prted", "prterun"}  # MPICH's, then Open MPI's


@contextlib.contextmanager
def watched(local_size: int, local_rank: int, last_words: str | None, patience: float) -> Iterator[None]:
    """A rank with `last_words` is failing: it waits only for `patience` seconds."""
    orders = json.dumps([os.getpid(), local_size, local_rank, last_words, patience])
    with subprocess.Popen([sys.executable, "-P", __file__], stdin=subprocess.PIPE, bufsize=0) as watcher:
        try:
            assert watcher.stdin is not None
            watcher.stdin.write(orders.encode() + b"\n")
            yield
        finally:
            watcher.kill()


def _ranks_alive(process: int) -> int | None:
    """How many of the ranks on this host still run, if their launcher is one that we know."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for ancestor in psutil.Process(process).parents():
            if os.path.basename(ancestor.exe()) in PARENTS:
                return sum(child.status() != psutil.STATUS_ZOMBIE for child in ancestor.children())
    return None


def _watch(process: int, local_size: int, local_rank: int, last_words: str | None, patience: float) -> None:
    def rank_has_gone(seconds: float) -> bool:
        return bool(select.select([sys.stdin], [], [], seconds)[0])

    deadline, before = time.monotonic() + patience, local_size
    while last_words is None or time.monotonic() < deadline:
        if rank_has_gone(LOOK_SECONDS):
            return
        alive = _ranks_alive(process) or local_size
        if alive <= before < local_size:  # twice running, so the launcher is not still starting them
            break
        before = alive
    if not rank_has_gone(min(0.3 * local_rank, 2.0)):  # the first to speak ends the others
        early = "cmsim: a rank exited before it started MPI, while the other ranks still needed it"
        print(last_words or early, file=sys.stderr, flush=True)
        time.sleep(0.1)
        os.kill(process, signal.SIGKILL)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _watch(*json.loads(sys.stdin.readline()))
