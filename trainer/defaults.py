"""Settings that give a good model with no tuning. docs/data.md has the evidence."""

from __future__ import annotations

from typing import Any

from trainer.data import Dataset


def default_settings(dataset: Dataset) -> dict[str, Any]:
    """The settings to use where the user gives none. An `init_range` of None means Glorot's range."""
    if dataset.defaults:
        return dict(dataset.defaults)
    regression = dataset.task == "regression"
    # The error is summed over rows, so a fixed decay restrains a small table and hardly touches a large one.
    # With few inputs there is little room to overfit, and following a curve takes larger weights.
    decay = (6 if regression else 4) * min(1, dataset.train.inputs.shape[1] / 8)
    return {
        "hidden": (64,),
        "activation": "relu",
        "loss": "squared" if regression else "cross-entropy",
        "decay": decay,
        "init_range": None,
        "epochs": 400,
    }
