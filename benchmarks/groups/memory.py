"""The host's memory under the mapping with the largest virtual grid. Run as a module, this is what is measured."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import trainer
from benchmarks.groups.usps import TRAIN
from benchmarks.processes import output
from benchmarks.rows import Disagreement, Figures, Options, Row
from trainer.data import load


def _work(path: str, mapping: str) -> None:
    dataset = load(path, target=0, holdout=0)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far, which reading may have set
    result = trainer.train(dataset, trainer.Settings(hidden=(30,), epochs=20, mapping=mapping))
    print(result.weights_sha256, re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _peaks(options: Options) -> Figures:
    def peak(mapping: str) -> tuple[str, int]:
        command = [sys.executable, "-m", __name__, options.file(TRAIN).resolve(), mapping]
        output(command)  # compiling takes memory of its own
        digest, kibibytes = output(command).split()[-2:]
        return digest, 1024 * int(kibibytes)

    (found, both), (expected, patterns) = peak("per-both"), peak("per-pattern")
    if found != expected:
        raise Disagreement("the two mappings give different weights")
    return Figures(both, {"ours, per-pattern": patterns}, "bytes")


def rows(options: Options) -> Iterator[Row]:
    # Two runs of one command differ by up to a hundredth.
    yield Row("peak resident memory in training, per-both, USPS, 256-30-10", partial(_peaks, options), 0.99)


if __name__ == "__main__":
    _work(*sys.argv[1:])
