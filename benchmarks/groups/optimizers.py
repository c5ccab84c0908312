"""Each optimiser: epochs of the fixed rules, and the line-search methods against SciPy's."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.jobs import Job, epoch_row
from benchmarks.peers.by_hand import NUMPY, gradient
from benchmarks.rows import Figures, Options, Row
from benchmarks.timing import OURS, best_times, check, figures_of

EVALUATIONS = 60
METHODS = {"polak-ribiere": "CG", "fletcher-reeves": "CG", "lbfgs": "L-BFGS-B"}


class _Enough(Exception):
    """SciPy has no limit on evaluations that holds inside a line search."""


def _scipy_costs(job: Job, evaluations: int) -> list[float]:
    from scipy.optimize import minimize

    (inputs, targets), costs = job.arrays, []

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        outputs, slopes = gradient(job, NUMPY, job.parts(weights[None]), inputs, targets)
        costs.append(-np.log(np.einsum("ij,ij->i", outputs, targets)).sum())
        if len(costs) == evaluations:
            raise _Enough
        return costs[-1], job.joined(slopes)[0]

    with suppress(_Enough):
        minimize(objective, job.start[0], jac=True, method=METHODS[job.optimizer], tol=0)
    return costs


def _time_to_cost(options: Options, job: Job) -> Figures:
    """The goal is the lowest cost that both reach within so many evaluations."""
    ours, theirs = job.train(EVALUATIONS).history[0]["cost"], np.array(_scipy_costs(job, EVALUATIONS))
    check("SciPy's first cost", theirs[0], ours[0], 1e-9)
    goal = max(np.nanmin(ours), np.nanmin(theirs))
    epochs, evaluations = (int(np.argmax(costs <= goal)) + 1 for costs in (ours, theirs))
    calls: dict[str, Callable[[], Any]] = {
        OURS: partial(job.train, epochs),
        f"SciPy {METHODS[job.optimizer]}": partial(_scipy_costs, job, evaluations),
    }
    return figures_of(best_times(calls, options.patience), [f"{epochs} epochs against {evaluations}"])


def _shuffling(options: Options, job: Job) -> Figures:
    calls = {OURS: partial(job.train, 40, shuffled=True), "ours, in stored order": partial(job.train, 40)}
    return figures_of({name: each / 40 for name, each in best_times(calls, options.patience).items()})


def rows(options: Options) -> Iterator[Row]:
    options, rng = replace(options, patience=options.patience / 2), np.random.default_rng([options.seed, 3])
    for widest, count, dtype, epochs in ((20, 320, "float64", 200), (200, 3200, "float32", 20)):
        widths = (*rng.integers(widest // 3, widest, size=2).tolist(), int(rng.integers(3, 14)))
        job = Job(widths, count, dtype, activation="tanh", loss="cross-entropy", seed=options.seed)
        for name in ("backprop", "online", "sgd", "adam"):
            yield epoch_row(
                options, f"epoch of {name} with momentum", replace(job, optimizer=name, momentum=0.9), epochs
            )
        # Rprop follows signs, so in float32 a slope near zero would send the contestants different ways.
        job = replace(job, dtype="float64")
        yield epoch_row(options, "epoch of rprop", replace(job, optimizer="rprop"), epochs)
        for name in METHODS:
            yield Row(
                f"{name} to the same cost, {job.shape}",
                partial(_time_to_cost, options, replace(job, optimizer=name)),
            )
    job = Job((323, 30, 10), 5500, "float32", "online", inputs="bitmaps", seed=options.seed)
    yield Row(f"on-line epoch, reshuffled, bitmaps, {job.shape}", partial(_shuffling, options, job), None)
