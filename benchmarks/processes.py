"""Commands in processes of their own."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.rows import Unavailable

TIMEOUT = 300


def program(name: str) -> str:
    """A program of this environment, or else one on the path."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if found is None:
        raise Unavailable(f"needs {name}")
    return found


def output(command: Sequence[object], cores: Sequence[int] | None = None, **variables: str) -> str:
    """What a command prints, on both streams. It runs on the given cores, or else on ours."""
    ours, words = os.sched_getaffinity(0), [str(word) for word in command]
    os.sched_setaffinity(0, cores or ours)
    try:
        done = subprocess.run(
            words,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            cwd=Path(__file__).parents[1],
            env=os.environ | {"MPIEXEC_TIMEOUT": str(TIMEOUT)} | variables,
        )
    finally:
        os.sched_setaffinity(0, ours)
    if done.returncode:
        raise click.ClickException(f"{' '.join(words)} failed: {done.stderr.strip()}")
    return done.stderr + done.stdout
