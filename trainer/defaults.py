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
        "decay": 4.0,
        "init_range": None,
        "epochs": 400,
    }
