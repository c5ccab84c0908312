"""The estimators beside scikit-learn's, each with its scaling of the inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import trainer
from benchmarks.jobs import Job
from benchmarks.rows import Disagreement, Figures, Options, Row
from benchmarks.timing import race

EPOCHS, BATCH, RATE = 20, 200, 0.001  # the last two are scikit-learn's defaults


def _fitted(job: Job) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Our estimator and scikit-learn's, after the same number of Adam's steps; and their data."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    (inputs, targets), hidden, classes = job.arrays, job.widths[1:-1], job.task == "classification"
    targets = targets.argmax(1) if classes else targets / targets.std(0)
    ours = (trainer.Classifier if classes else trainer.Regressor)(
        hidden, "adam", epochs=EPOCHS, batch=BATCH, rate=RATE, decay=0, dtype=job.dtype
    )
    network = (MLPClassifier if classes else MLPRegressor)(
        hidden_layer_sizes=hidden, max_iter=EPOCHS, n_iter_no_change=EPOCHS, alpha=0, random_state=0
    )
    theirs = make_pipeline(StandardScaler(), network)
    return ours.fit(inputs, targets), theirs.fit(inputs, targets), inputs, targets


def _fit(options: Options, job: Job) -> Figures:
    ours, theirs, *data = _fitted(job)
    scores = [model.score(*data) for model in (ours, theirs)]
    if scores[0] < scores[1] - 0.1:  # they start from different weights
        raise Disagreement(f"we score {scores[0]:.2f} on the training rows, and scikit-learn {scores[1]:.2f}")
    return race(options, partial(ours.fit, *data), {"scikit-learn": lambda: partial(theirs.fit, *data)}, None)


def _predict(options: Options, job: Job, count: int) -> Figures:
    ours, theirs, inputs, _ = _fitted(job)
    parts, scaler, encoding = job.parts(ours.model_.weights), theirs[0], ours.model_.encoding.inputs
    theirs[-1].coefs_, theirs[-1].intercepts_ = parts[::2], parts[1::2]
    scaler.mean_, scaler.scale_ = np.array(encoding.offset), 1 / np.array(encoding.factor)
    inputs = np.resize(inputs, (count, inputs.shape[1]))
    peers = {"scikit-learn": lambda: partial(theirs.predict_proba, inputs)}
    return race(options, partial(ours.predict_proba, inputs), peers, 1e-5)


def rows(options: Options) -> Iterator[Row]:
    rng = np.random.default_rng([options.seed, 4])
    for widest, count, dtype in ((40, 600, "float64"), (300, 5000, "float32")):
        job = Job((*rng.integers(widest // 3, widest, size=2).tolist(), 7), count, dtype, seed=options.seed)
        for name, task in (("Classifier", "classification"), ("Regressor", "regression")):
            yield Row(
                f"{name}.fit, {EPOCHS} epochs of adam, {job.shape}",
                partial(_fit, options, replace(job, task=task)),
            )
        for asked in (100, 100_000):
            shape = replace(job, rows=asked).shape
            yield Row(f"predict_proba, {shape}", partial(_predict, options, replace(job, rows=600), asked))
