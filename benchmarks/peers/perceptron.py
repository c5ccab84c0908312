"""Training with scikit-learn's multi-layer perceptron."""

from __future__ import annotations

from typing import Any

from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.jobs import Job
from benchmarks.timing import Stepped


def with_scikit_learn(job: Job) -> Stepped:
    inputs, targets = job.arrays
    regression = job.task == "regression"
    targets = targets if regression else targets.argmax(1)
    model = (MLPRegressor if regression else MLPClassifier)(
        hidden_layer_sizes=job.widths[1:-1],
        activation=job.activation,
        solver="adam" if job.optimizer == "adam" else "sgd",
        alpha=0,
        batch_size=job.batch,
        learning_rate_init=job.rate * job.gradient_scale * job.batch,  # it always follows the mean gradient
        momentum=job.momentum,
        nesterovs_momentum=False,
        shuffle=False,
        warm_start=True,
        n_iter_no_change=10**9,
        max_iter=1,
    ).fit(inputs, targets)

    def run(epochs: int) -> list[Any]:
        parts = job.parts()
        model.coefs_, model.intercepts_ = parts[::2], parts[1::2]
        model.set_params(max_iter=epochs).fit(inputs, targets)
        return parts

    return run
