"""Settings that give a good model with no tuning. docs/data.md has the evidence."""

from __future__ import annotations

from typing import Any

from trainer.data import Dataset


def default_settings(dataset: Dataset) -> dict[str, Any]:
    """The settings to use where the user gives none. An `init_range` of None means Glorot's range."""
    if dataset.defaults:
        return dict(dataset.defaults)
    return {
        "hidden": (64,),
        "activation": "relu",
        "loss": "squared" if dataset.task == "regression" else "cross-entropy",
        # The error is summed over rows, so a fixed decay restrains a small table and hardly touches a large
        # one. With very few inputs there is little room to overfit, and curves need larger weights.
        "decay": min(4.0, dataset.train.inputs.shape[1] / 2),
        "init_range": None,
        "epochs": 400,
    }
