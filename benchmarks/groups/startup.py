"""Whole commands, from the launch of the process to its end, on up to two cores."""

import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.processes import output, program
from benchmarks.rows import Figures, Options, Row
from benchmarks.timing import OURS, best_times, seconds


def _warm(options: Options, limit: float, *arguments: str) -> Figures:
    call = partial(output, [program("cmsim"), *arguments], options.cores[:2])
    call()
    return Figures(best_times({OURS: call}, options.patience)[OURS], {"the limit": limit})


def _cold_demo(options: Options) -> Figures:
    command, printed = [program("mpiexec"), "-n", 2, program("cmsim"), "train", "digits"], []
    with tempfile.TemporaryDirectory() as empty:
        taken = seconds(lambda: printed.append(output(command, options.cores[:2], CM_SIM_CACHE=empty)))
    notes = [] if "Compiling" in printed[0] else ["it did not say that it was compiling"]
    return Figures(taken, {"the limit": 15}, notes=notes)


def rows(options: Options) -> Iterator[Row]:
    yield Row("cmsim --help", partial(_warm, options, 0.3, "--help"))
    yield Row("cmsim train parity:2, cached", partial(_warm, options, 2, "train", "parity:2"))
    yield Row("mpiexec -n 2 cmsim train digits, with an empty cache", partial(_cold_demo, options))
