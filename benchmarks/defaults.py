"""Default settings beside a standardised scikit-learn network of the same size, on the same splits.

    python benchmarks/defaults.py [FOLDER] [--only NAME ...]

FOLDER holds the public files named in PUBLIC; docs/data.md says whose they are. The sets that come with
scikit-learn need no folder. The result is a Markdown table of held-out accuracy, or 100 R^2.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import cm_sim as cm
import trainer
from trainer.data import Dataset, from_arrays, load

PUBLIC: dict[str, dict[str, Any]] = {
    "iris": {"source": "tables/iris.csv"},
    "penguins": {"source": "tables/penguins.csv", "target": "species"},
    "breast-cancer": {"source": "tables/breast-cancer-wisconsin.data", "ignore": 0},
    "sonar": {"source": "tables/sonar.csv"},
    "heart": {"source": "libsvm/heart_scale"},
    "diabetes": {"source": "fann/diabetes.train", "test": "fann/diabetes.test"},
    "robot": {"source": "fann/robot.train", "test": "fann/robot.test"},
    "capitals": {"source": "letters/train.csv", "test": "letters/test.csv"},
    "usps": {"source": "usps/zip.train.gz", "test": "usps/zip.test.gz", "target": 0},
    "mnist": {"source": "mnist/t10k-images-idx3-ubyte.gz"},
    "letter-recognition": {"source": "tables/letter-recognition.data", "target": 0},
}
BUNDLED = {
    "digits": datasets.load_digits,
    "wine": datasets.load_wine,
    "diagnostic-cancer": datasets.load_breast_cancer,
    "diabetes-progress": datasets.load_diabetes,
}
SMALL_ROWS, SMALL_SEEDS, LARGE_SEEDS = 1000, 50, 5


def loaders(folder: Path | None) -> dict[str, Callable[..., Dataset]]:
    """For each set, a function of the seed."""
    found: dict[str, Callable[..., Dataset]] = {}
    for name, options in PUBLIC.items() if folder else ():
        paths = {key: folder / options[key] for key in ("source", "test") if key in options}
        found[name] = partial(load, **(options | paths))
    for name, fetch in BUNDLED.items():
        found[name] = partial(from_arrays, *fetch(return_X_y=True), holdout=0.2)
    return found


def ours(data: Dataset, seed: int) -> tuple[float, tuple[int, ...]]:
    """The score, and the hidden widths that were chosen."""
    with cm.Machine(threads=1):
        result = trainer.train(data, trainer.Settings(seed=seed), history=False)
    (trial,) = result.trials
    return trial.test_r2 if data.task == "regression" else trial.test_accuracy, result.settings.hidden


def theirs(data: Dataset, seed: int, hidden: tuple[int, ...]) -> float:
    """It gets the same filled gaps, one-hot categories and standardised targets."""
    regression = data.task == "regression"
    network = (MLPRegressor if regression else MLPClassifier)(hidden_layer_sizes=hidden, random_state=seed)
    train, test = (
        (each.inputs, each.targets.squeeze() if regression else each.labels)
        for each in (data.train, data.test)
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        return make_pipeline(StandardScaler(), network).fit(*train).score(*test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=[*PUBLIC, *BUNDLED], metavar="NAME")
    arguments = parser.parse_args()
    print(
        "| Set | Training rows | Inputs | Seeds | cm-sim | scikit-learn | Difference |\n|---"
        + "|--:" * 6
        + "|"
    )
    means = []
    for name, loader in loaders(arguments.folder).items():
        if arguments.only and name not in arguments.only:
            continue
        rows, inputs = (loaded := cache(loader))(seed=0).train.inputs.shape
        scores = []
        for seed in range(SMALL_SEEDS if rows < SMALL_ROWS else LARGE_SEEDS):
            score, hidden = ours(loaded(seed=seed), seed)
            scores.append((100 * score, 100 * theirs(loaded(seed=seed), seed, hidden)))
        first, second = np.array(scores).T
        error = np.std(first - second, ddof=1) / np.sqrt(len(scores))
        means.append((first.mean(), second.mean()))
        print(
            f"| {name} | {rows:,} | {inputs} | {len(scores)} | {first.mean():.1f} | {second.mean():.1f} "
            f"| {(first - second).mean():+.1f} ± {error:.1f} |",
            flush=True,
        )
    first, second = np.mean(means, axis=0)
    print(f"| mean | | | | {first:.1f} | {second:.1f} | {first - second:+.1f} |")


if __name__ == "__main__":
    main()
