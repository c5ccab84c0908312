"""Back-propagation written by hand, for NumPy and for PyTorch, where it is faster than autograd."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers.rules import first_memory, updated
from benchmarks.timing import Stepped, library


def _logistic(x: np.ndarray) -> np.ndarray:
    """In place. This is faster than SciPy's expit, which is not vectorised."""
    np.exp(np.negative(x, x), x)
    x += 1
    return np.reciprocal(x, x)


def _softmax(x: np.ndarray) -> np.ndarray:
    x -= x.max(-1, keepdims=True)
    np.exp(x, x)
    x /= x.sum(-1, keepdims=True)
    return x


NUMPY = SimpleNamespace(
    logistic=_logistic,
    tanh=lambda x: np.tanh(x, x),
    relu=lambda x: np.maximum(x, 0, out=x),
    softmax=_softmax,
    linear=lambda x: x,
)
TORCH = SimpleNamespace(
    logistic=lambda x: x.sigmoid_(),
    tanh=lambda x: x.tanh_(),
    relu=lambda x: x.relu_(),
    softmax=lambda x: x.softmax(-1),
    linear=lambda x: x,
)
SLOPES: dict[str, Callable[[Any], Any]] = {
    "logistic": lambda y: y * (1 - y),
    "tanh": lambda y: 1 - y * y,
    "relu": lambda y: y > 0,
}


def gradient(job: Job, functions: Any, parts: list[Any], inputs: Any, targets: Any) -> tuple[Any, list[Any]]:
    """The outputs, and the gradient of the summed error."""
    signals, last = [inputs], len(parts) - 2
    for at in range(0, len(parts), 2):
        sums = signals[-1] @ parts[at]
        sums += parts[at + 1][..., None, :]
        signals.append(getattr(functions, job.output if at == last else job.activation)(sums))
    outputs = signals.pop()
    delta = outputs - targets
    if job.loss == "squared" and job.output == "logistic":
        delta *= SLOPES["logistic"](outputs)
    slopes: list[Any] = []
    for at in range(last, -1, -2):
        signal = signals.pop()
        slopes[:0] = signal.mT @ delta, delta.sum(-2)
        if at:
            delta = delta @ parts[at].mT
            delta *= SLOPES[job.activation](signal)
    return outputs, slopes


def _training(job: Job, xp: Any, functions: Any, load: Callable[[np.ndarray], Any]) -> Stepped:
    inputs, targets = map(load, job.arrays)
    batches = [
        (inputs[at : at + job.batch], targets[at : at + job.batch]) for at in range(0, job.rows, job.batch)
    ]

    def run(epochs: int) -> list[Any]:
        parts = [load(part) for part in job.parts()]
        memory = first_memory(job, xp, parts)
        for _ in range(epochs):
            for batch in batches:
                parts, memory = updated(job, xp, parts, gradient(job, functions, parts, *batch)[1], memory)
        return parts

    return run


def with_numpy(job: Job) -> Stepped:
    return _training(job, np, NUMPY, np.asarray)


def with_torch(job: Job) -> Stepped:
    torch = library("torch")
    return _training(job, torch, TORCH, torch.tensor)
