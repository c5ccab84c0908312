"""On-line epochs: an update after every pattern."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.jobs import Job, epoch_row
from benchmarks.rows import Options, Row

EPOCHS = 40


def rows(options: Options) -> Iterator[Row]:
    job = Job((323, 30, 10), 5500, "float32", "online", seed=options.seed)
    yield epoch_row(options, "on-line epoch, bitmaps", replace(job, inputs="bitmaps"), EPOCHS, 12)
    yield epoch_row(options, "on-line epoch, real inputs", job, EPOCHS, 5)
