"""Two threads, and two ranks, against one core. Run as a module, this is the process that is timed."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cm_sim as cm
from benchmarks.jobs import Job
from benchmarks.processes import output, program
from benchmarks.rows import Disagreement, Figures, Options, Row, Unavailable
from benchmarks.timing import seconds

JOBS = {
    "batch epoch": (Job((64, 64, 10), 50_000), 100),
    "epoch of 256 encoder trials": (Job((10, 5, 10), 10, inputs="encoder", trials=256), 4000),
    "on-line epoch of 8 trials": (
        Job((323, 30, 10), 5500, "float32", "online", inputs="bitmaps", trials=8),
        40,
    ),
}


def _work(name: str, threads: int, seed: int, repeats: int) -> None:
    job, epochs = JOBS[name]
    job = replace(job, seed=seed)
    with cm.Machine(threads=threads) as machine:
        digest = job.train(2).weights_sha256
        best = min(max(machine.world.gather(seconds(partial(job.train, epochs)))) for _ in range(repeats))
    if machine.world.rank == 0:
        print(digest, best / epochs)


def rows(options: Options) -> Iterator[Row]:
    repeats = 1 + int(2 * options.patience)

    def launch(name: str, ranks: int, threads: int) -> tuple[str, float]:
        launcher = [program("mpiexec"), "-n", ranks] if ranks > 1 else []
        command = [sys.executable, "-m", __name__, name, threads, options.seed, repeats]
        digest, each = output([*launcher, *command], options.cores[: ranks * threads]).split()[-2:]
        return digest, float(each)

    def measure(name: str, ranks: int, threads: int) -> Figures:
        if len(options.cores) < 2:
            raise Unavailable("needs two cores")
        # In turns, since the speed of a shared host drifts.
        runs = [launch(name, *side) for _ in range(repeats) for side in ((1, 1), (ranks, threads))]
        digests, times = zip(*runs, strict=True)
        if len(set(digests)) > 1:
            raise Disagreement("the weights are not those from one core")
        return Figures(min(times[1::2]), {"ours on one core": min(times[::2])})

    for name, (job, _) in JOBS.items():
        yield Row(f"two threads, {name}, {job.shape}", partial(measure, name, 1, 2), 1.8)
        yield Row(f"two ranks, {name}, {job.shape}", partial(measure, name, 2, 1), 1.8)


if __name__ == "__main__":
    _work(sys.argv[1], *map(int, sys.argv[2:]))
