"""A training job on random data, stated once for us and for every peer."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

import trainer
from benchmarks.rows import Figures, Options, Row
from benchmarks.timing import Stepped, check, stepped_race
from trainer.data import Dataset, from_arrays
from trainer.ordering import presentation

INK = 0.25  # the share of a bitmap's pixels that are set
TOLERANCES = {"float32": 5e-3, "float64": 1e-7}  # relative to the change in the weights
PEERS = {
    "JAX": "traced.with_jax",
    "JAX, trials in turn": "traced.with_jax_in_turn",
    "NumPy": "by_hand.with_numpy",
    "PyTorch": "by_hand.with_torch",
    "scikit-learn": "perceptron.with_scikit_learn",
    "FANN": "fann.with_fann",
}


@dataclass(frozen=True)
class Job:
    widths: tuple[int, ...]
    rows: int
    dtype: str = "float64"
    optimizer: str = "backprop"
    activation: str = "logistic"
    loss: str = "squared"
    task: str = "classification"
    inputs: str = "real"  # or "bitmaps", or "encoder"
    momentum: float = 0.0
    trials: int = 1
    mapping: str | None = None
    seed: int = 0

    @property
    def shape(self) -> str:
        return f"{'-'.join(map(str, self.widths))} x {self.rows:,}, {self.dtype}"

    @property
    def batch(self) -> int:
        """Patterns for each update."""
        return {"online": 1, "sgd": 32, "adam": 32}.get(self.optimizer, self.rows)

    @property
    def rate(self) -> float:
        """Small enough for the cost to fall steadily, so that rounding differences do not grow."""
        if self.inputs == "encoder":
            return 1.0
        rates = {"online": 0.01 * (1 - self.momentum) ** 2, "sgd": 0.01, "adam": 1e-4, "rprop": 1e-4}
        return rates.get(self.optimizer, 0.05 / self.rows)

    @property
    def gradient_scale(self) -> float:
        """A minibatch follows its mean gradient, and a whole set its sum."""
        return 1.0 if self.batch == self.rows else 1 / self.batch

    @property
    def output(self) -> str:
        return trainer.Loss.of(self.loss, self.task, self.widths[-1]).output

    @cached_property
    def dataset(self) -> Dataset:
        rng, shape = np.random.default_rng(self.seed), (self.rows, self.widths[0])
        if self.inputs == "encoder":
            return from_arrays(np.eye(self.rows), np.arange(self.rows), scale="none", task=self.task)
        inputs = rng.random(shape) < INK if self.inputs == "bitmaps" else rng.uniform(-1, 1, shape)
        # A random linear rule gives the network something to learn.
        scores = (inputs - inputs.mean(0)) @ rng.normal(size=(shape[1], self.widths[-1])) / shape[1] ** 0.5
        labels = scores.argmax(1)
        labels[: self.widths[-1]] = range(self.widths[-1])
        targets = scores if self.task == "regression" else labels
        return from_arrays(inputs, targets, scale="none", task=self.task)

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and targets, as the peers take them."""
        train = self.dataset.train
        return np.array(train.inputs[:], self.dtype, order="C"), np.array(
            train.targets, self.dtype, order="C"
        )

    @cached_property
    def start(self) -> np.ndarray:
        """Trials x weights."""
        bounds = [np.full((below + 1) * above, below**-0.5) for below, above in pairwise(self.widths)]
        bound = np.concatenate(bounds)
        rng = np.random.default_rng([self.seed, 1])
        return rng.uniform(-bound, bound, (self.trials, len(bound))).astype(self.dtype)

    def parts(self, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """A copy of each layer's matrix and then its biases, after a trial axis if there are several."""
        weights, lead = self.start if weights is None else weights, (self.trials,) * (self.trials > 1)
        shapes = [shape for below, above in pairwise(self.widths) for shape in ((below, above), (above,))]
        pieces = np.split(weights, np.cumsum([np.prod(shape) for shape in shapes])[:-1], axis=-1)
        return [piece.reshape(*lead, *shape).copy() for piece, shape in zip(pieces, shapes, strict=True)]

    def joined(self, parts: list[Any]) -> np.ndarray:
        return np.hstack([np.asarray(part).reshape(self.trials, -1) for part in parts])

    def train(self, epochs: int, shuffled: bool = False) -> trainer.Result:
        """The whole of a user's call, with the patterns in their stored order as the peers take them."""
        given: dict[str, Any] = {"rate": self.rate, "momentum": self.momentum, "batch": self.batch}
        unused = trainer.unused_options(self.optimizer)
        settings = trainer.Settings(
            self.optimizer,
            self.widths[1:-1],
            self.activation,
            self.loss,
            epochs,
            decay=0.0,
            trials=self.trials,
            dtype=self.dtype,
            mapping=self.mapping,
            **{name: value for name, value in given.items() if name not in unused},
        )
        fixed = settings.sweeps and not shuffled
        order = presentation(self.dataset, np.arange(self.rows), epochs=epochs) if fixed else None
        return trainer.train(self.dataset, settings, initial=self.start, presentation=order)

    def peers(self) -> list[str]:
        """Those that can do this job. FANN and scikit-learn are left out where one epoch would take seconds."""
        plain = self.optimizer in ("online", "backprop") and not self.momentum
        work = self.start.size * self.rows
        able = {
            "JAX, trials in turn": self.trials > 1,
            "FANN": plain
            and work < 1e8
            and self.activation == self.output == "logistic"
            and self.loss == "squared",
            "scikit-learn": (self.loss == "cross-entropy" or self.task == "regression")
            and self.optimizer in ("backprop", "sgd", "adam")
            and self.trials == 1,
        }
        return [name for name in PEERS if able.get(name, True)]


def _peer(name: str, job: Job) -> Stepped:
    module, function = PEERS[name].split(".")
    return getattr(importlib.import_module(f"benchmarks.peers.{module}"), function)(job)


def epoch_times(options: Options, job: Job, epochs: int, peers: list[str] | None = None) -> Figures:
    """Seconds an epoch, once every peer has changed the weights as we do."""
    short = 1 if job.batch < job.rows else max(2, epochs // 50)
    # A batch run returns the best weights that it has evaluated, which takes one more epoch.
    change = job.train(short + (job.batch == job.rows)).weights - job.start

    def agree(name: str, parts: list[Any]) -> None:
        # FANN keeps its rate in float32, and holds a unit's output to [0.01, 0.99] when it takes the slope.
        # scikit-learn's Adam adds its floor before it corrects the bias.
        differs = name == "FANN" or (name, job.optimizer) == ("scikit-learn", "adam")
        check(name, job.joined(parts) - job.start, change, 0.02 if differs else TOLERANCES[job.dtype])

    def ours(epochs: int) -> None:
        result = job.train(epochs)
        check("the epoch limit", [epochs] * job.trials, [trial.epochs for trial in result.sets[0].trials], 0)

    prepare = {name: partial(_peer, name, job) for name in peers or job.peers()}
    return stepped_race(options, ours, prepare, epochs, short, agree)


def epoch_row(options: Options, label: str, job: Job, epochs: int, target: float | None = 1.0) -> Row:
    return Row(f"{label}, {job.shape}", partial(epoch_times, options, job, epochs), target)
