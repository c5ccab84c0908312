"""The trainer as scikit-learn estimators. docs/models.md explains the parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import cm_sim as cm
from cm_sim.costs import format_bytes
from trainer.data import DataError, Table, load
from trainer.data.builtin import Source
from trainer.data.formats import densified
from trainer.memory import available_bytes
from trainer.model_file import Model
from trainer.optimizers import Optimizer
from trainer.settings import Settings
from trainer.training import train

ARRAYS: dict[str, Any] = {
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": "allow-nan",
    "accept_sparse": "csr",
}


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):
    # As in Settings: None is chosen to suit the data.
    hidden: int | Sequence[int] | None = None
    optimizer: str | Optimizer = "polak-ribiere"
    activation: str | None = None
    loss: str | None = None
    epochs: int | None = None
    decay: float | None = None
    init_range: float | None = None
    tau: float | None = None
    epsilon: float | None = None
    rate: float | None = None
    momentum: float | None = None
    batch: int | None = None
    order: str | None = None
    trials: int = 1
    dtype: str = "float64"
    mapping: str | None = None
    wiring: str | None = None
    scale: str = "auto"
    random_state: Any = 0
    # As in cm.Machine.
    machine: str = "cm2"
    processors: int | None = None
    threads: int | None = None
    communicator: Any = None
    compiled: bool = True

    def _fit(self, X: Any, y: np.ndarray, classes: list[str] | None = None, **options: Any) -> Self:
        """For classification y holds positions in `classes`."""
        if issparse(X):
            self._require_room(*X.shape)
        table = self._table(X).with_targets("y", y)
        dataset = load(Source(table), holdout=0, scale=self.scale, lazy=True, **options)
        encoding = replace(dataset.encoding, targets=replace(dataset.encoding.targets, classes=classes))
        given = {part.name: getattr(self, part.name) for part in fields(Settings) if hasattr(self, part.name)}
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        with self._machine(self.communicator) as machine:
            if machine.world.size > 1 and len(set(machine.world.gather(dataset.fingerprint))) > 1:
                raise cm.MachineError(
                    "the ranks gave fit different data; give each all the rows, or set communicator=False"
                )
            self.result_ = train(dataset, Settings(**given, seed=machine.world.gather(seed)[0]))
        self.model_ = Model.of(self.result_, encoding)
        self.report_ = machine.report()
        self.n_iter_ = self.result_.trials[self.result_.best].epochs
        return self

    def _require_room(self, rows: int, columns: int) -> None:
        """Training would refuse too, but only after a pass over every zero for the columns' statistics."""
        world = self._machine(self.communicator).world
        need, free = 4 * rows * columns // world.size, min(world.gather(available_bytes()))
        if need > free:
            raise cm.MachineError(
                f"X is {rows:,} x {columns:,}, and the machine holds its zeros too, which takes at least "
                f"{format_bytes(need)} where {format_bytes(free)} is free; use fewer columns, as from TruncatedSVD"
            )

    def _machine(self, communicator: Any) -> cm.Machine:
        return cm.Machine(
            self.machine,
            self.processors,
            threads=self.threads,
            communicator=communicator,
            compiled=self.compiled,
        )

    def _table(self, X: Any) -> Table:
        table = Table.of_array("X", densified(X) if issparse(X) else X)
        if hasattr(self, "feature_names_in_"):
            table.names, table.named = self.feature_names_in_.tolist(), True
        return table

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "model_")
        # Encoding looks at every value, so scikit-learn's pass for infinities is needed only for its message.
        array = validate_data(self, X, reset=False, **ARRAYS | {"ensure_all_finite": False})
        try:
            inputs = self.model_.encoding.encode(self._table(array), lazy=True)
            # Each rank predicts alone, so that one of them may do so while the others do not.
            with self._machine(False), cm.observe():
                return self.model_.outputs(inputs)
        except DataError:
            assert_all_finite(array, allow_nan=True, input_name="X")
            raise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Clones share the communicator, which cannot be copied."""
        parameters = self.get_params(deep=False)
        shared = parameters.pop("communicator")
        return type(self)(**clone(parameters, safe=False), communicator=shared)

    def __getstate__(self) -> dict[str, Any]:
        """A communicator means nothing in another process."""
        return super().__getstate__() | {"communicator": False if self.communicator is False else None}


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, _Estimator):
    """A network that classifies, trained on the emulated machine.

    After `fit`, `report_` is the modelled cost, `result_` the trials' figures and history, and `model_` what
    `cmsim predict` takes once it is saved.
    """

    class_weight: str | Mapping[Any, float] | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        inputs, labels = validate_data(self, X, y, **ARRAYS)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise cm.MachineError(f"y has one class, {self.classes_[0]}; a classifier needs two or more")
        weights = self.class_weight
        if weights is not None and weights != "balanced":
            weights = dict(
                enumerate(compute_class_weight(self.class_weight, classes=self.classes_, y=labels))
            )
        names = [str(label) for label in self.classes_]
        return self._fit(
            inputs, numbers, names, task="classification", class_weights=weights, sample_weight=sample_weight
        )

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        outputs = self._outputs(X)
        return self.model_.encoding.probabilities(outputs)

    def predict(self, X: ArrayLike) -> np.ndarray:
        numbers = self.predict_proba(X).argmax(axis=1)
        return self.classes_[numbers]


class Regressor(RegressorMixin, _Estimator):
    """A network that predicts one value or several. Its fitted attributes are those of `Classifier`."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        inputs, values = validate_data(self, X, y, multi_output=True, y_numeric=True, **ARRAYS)
        self._target_shape = values.shape[1:]
        return self._fit(inputs, values, task="regression", sample_weight=sample_weight)

    def predict(self, X: ArrayLike) -> np.ndarray:
        outputs = self._outputs(X)
        return self.model_.encoding.decode(outputs).reshape(-1, *self._target_shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
