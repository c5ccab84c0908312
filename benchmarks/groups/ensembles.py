"""Many independent networks at once."""

from collections.abc import Iterator

from benchmarks.jobs import Job, epoch_row
from benchmarks.rows import Options, Row


def rows(options: Options) -> Iterator[Row]:
    encoders = Job((10, 5, 10), 10, inputs="encoder", trials=100, seed=options.seed)
    yield epoch_row(options, "epoch of 100 encoder trials", encoders, 2000, 5)
    bitmaps = Job((323, 30, 10), 1000, "float32", "online", inputs="bitmaps", trials=8, seed=options.seed)
    yield epoch_row(options, "on-line epoch of 8 trials, bitmaps", bitmaps, 30, 10)
    tables = Job((13, 9, 3), 150, activation="tanh", loss="cross-entropy", trials=30, seed=options.seed)
    yield epoch_row(options, "batch epoch of 30 trials", tables, 400)
