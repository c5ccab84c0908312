"""How columns become a network's inputs and targets, and its outputs become answers again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from trainer.data.rows import LazyRows, Matrix, chunks
from trainer.data.sampling import Holdout
from trainer.data.scaling import Moments, input_factors
from trainer.data.table import MISSING, DataError, Table, counted, listing, ordinary


@dataclass(frozen=True)
class Inputs:
    """The inputs are the numeric columns, then a flag for each that had gaps, then one for each category."""

    numeric: list[str]
    fill: list[float]  # stands in for a missing value of each numeric column
    flagged: list[int]  # positions in `numeric`
    categories: dict[str, list[str]]
    offset: list[float]  # an input is (value - offset) * factor
    factor: list[float]

    @cached_property
    def names(self) -> list[str]:
        return [*self.numeric, *self.categories]

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.flagged) + sum(map(len, self.categories.values()))

    @cached_property
    def scaled(self) -> bool:
        return any(self.offset) or set(self.factor) != {1.0}

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return np.array(self.fill), np.array(self.offset), np.array(self.factor)

    @classmethod
    def fit(
        cls,
        table: Table,
        rows: np.ndarray,
        numeric: list[int],
        categorical: list[int],
        scaled: bool,
        weights: np.ndarray | None = None,
    ) -> Inputs:
        moments = Moments.of(table, rows, numeric, weights)
        flagged = np.flatnonzero((moments.count < moments.rows) & (moments.count > 0))
        shares = [1 - moments.count[flagged] / moments.rows]
        categories = {}
        for column in categorical:
            labels, codes = table.labels(column)
            counts = np.bincount(codes[rows], weights)
            seen = np.flatnonzero(counts)
            categories[table.names[column]] = [labels[k] for k in seen]
            shares.append(counts[seen] / counts.sum())
        share = np.concatenate(shares)
        offset = np.concatenate([moments.mean, share])
        factor = input_factors(moments, share)
        return cls(
            [table.names[column] for column in numeric],
            moments.mean.tolist(),
            flagged.tolist(),
            categories,
            (offset if scaled else np.zeros_like(offset)).tolist(),
            (factor if scaled else np.ones_like(factor)).tolist(),
        )

    def encode(
        self, table: Table, rows: np.ndarray, columns: Sequence[int | None], notes: list[str]
    ) -> LazyRows:
        """`columns` says where the table has each of `names`; None is a sparse table's column of zeros."""
        numeric = columns[: len(self.numeric)]
        present = np.array([column for column in numeric if column is not None], int)
        for each in present.tolist() if table.words else ():
            table.require_numbers(each)
        lookups = []
        for column, known in zip(columns[len(numeric) :], self.categories.values(), strict=True):
            if column is None:
                codes = np.full(len(rows), known.index("0") if "0" in known else -1)
            else:
                codes = table.lookup(column, known)[rows]
                if (new := rows[codes < 0]).size:
                    labels, found = table.labels(column)
                    notes.append(
                        f"{table.place(new[0], column)}: {labels[found[new[0]]]!r} did not occur in "
                        f"training, so it counts as no category ({counted(new.size, 'such row')})."
                    )
            lookups.append((codes, np.arange(len(known))))
        fill, offset, factor = self._arrays

        def fetch(part: np.ndarray) -> np.ndarray:
            stored = table.stored(rows[part], present)
            complete = ordinary(stored)
            values = (
                stored.astype(np.float64, order="C")
                if complete
                else table.checked(stored, rows[part], present)
            )
            if len(present) < len(numeric):
                values, given = np.zeros((len(part), len(numeric))), values
                values[:, [column is not None for column in numeric]] = given
            flags = [np.isnan(values[:, self.flagged])] if self.flagged else []
            flags += [codes[part, None] == each for codes, each in lookups]
            if not complete:
                np.copyto(values, fill, where=np.isnan(values))
            encoded = np.concatenate([values, *flags], axis=1) if flags else values
            if self.scaled:
                encoded -= offset
                encoded *= factor
            return encoded

        return LazyRows((len(rows), self.width), fetch)


@dataclass(frozen=True)
class Targets:
    """One output for each class, or one for each column of values, which is (value - offset) / spread."""

    names: list[str]
    classes: list[str] | None
    offset: list[float]
    spread: list[float]

    @property
    def width(self) -> int:
        return len(self.offset)

    @classmethod
    def fit(
        cls,
        table: Table,
        rows: np.ndarray,
        columns: list[int],
        task: str,
        scaled: bool,
        weights: np.ndarray | None = None,
    ) -> Targets:
        names = [table.names[column] for column in columns]
        if task == "regression":
            moments = Moments.of(table, rows, columns, weights)
            deviation = np.sqrt(moments.squares / moments.rows)
            spread = np.where(scaled & (moments.range > 0) & (deviation > 0), deviation, 1.0)
            return cls(names, None, (moments.mean * scaled).tolist(), spread.tolist())
        classes = names
        if len(columns) == 1:
            labels, codes = table.labels(columns[0])
            classes = [labels[k] for k in np.flatnonzero(np.bincount(codes[rows]))]
        return cls(names, classes, [0.0] * len(classes), [1.0] * len(classes))

    def encode(
        self, table: Table, rows: np.ndarray, columns: list[int]
    ) -> tuple[LazyRows, np.ndarray | None]:
        """The targets, and for classification each row's class number."""
        shape = (len(rows), self.width)
        if self.classes is None or len(columns) > 1:
            for column in columns:
                table.require_numbers(column)
        if self.classes is None:
            return LazyRows(
                shape, lambda part: (table.block(rows[part], columns) - self.offset) / self.spread
            ), None
        labels = class_numbers(table, rows, columns, self.classes)
        if (unknown := rows[labels < 0]).size:
            found, codes = table.labels(columns[0])
            raise DataError(
                f"{table.place(unknown[0], columns[0])}: the class {found[codes[unknown[0]]]!r} is not among "
                f"the training classes ({listing(self.classes)}); correct it, or remove such rows"
            )
        outputs = np.arange(len(self.classes))[-self.width :]
        return LazyRows(shape, lambda part: labels[part, None] == outputs), labels


def class_numbers(table: Table, rows: np.ndarray, columns: list[int], classes: Sequence[str]) -> np.ndarray:
    if len(columns) > 1:
        return table.block(rows, columns).argmax(axis=1)
    return table.lookup(columns[0], classes)[rows]


def answered_rows(table: Table, columns: list[int], literal: bool) -> np.ndarray:
    """The rows that have all their targets. With `literal`, NA and the like are labels, not gaps."""
    answered = np.ones(len(table), bool)
    for column in set(columns) & table.words.keys():
        labels, codes = table.labels(column)
        answered &= np.array(
            [bool(label) if literal else label.casefold() not in MISSING for label in labels]
        )[codes]
    numeric = [column for column in columns if column not in table.words]
    for chunk in chunks(len(table), len(numeric)) if numeric else ():
        answered[chunk] &= ~np.isnan(table.block(np.arange(chunk.start, chunk.stop), numeric)).any(axis=1)
    return np.flatnonzero(answered)


@dataclass(frozen=True)
class Encoding:
    """Everything learned about the columns from the training rows. It is saved with the model."""

    columns: list[str]  # all those of the training table
    named: bool
    inputs: Inputs
    targets: Targets
    holdout: Holdout  # how the training rows were chosen, so that a later run does not test on them

    @property
    def task(self) -> str:
        return "regression" if self.targets.classes is None else "classification"

    @property
    def classes(self) -> list[str] | None:
        return self.targets.classes

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Encoding:
        inputs, targets = Inputs(**stored["inputs"]), Targets(**stored["targets"])
        if (
            not len(inputs.offset) == len(inputs.factor) == inputs.width
            or len(targets.spread) != targets.width
        ):
            raise DataError("the stored encoding's parts do not fit together")
        return cls(stored["columns"], stored["named"], inputs, targets, Holdout(*stored["holdout"]))

    def with_single_output(self) -> Encoding:
        """For two classes: one output, which is 1 for the second."""
        return replace(self, targets=replace(self.targets, offset=[0.0], spread=[1.0]))

    @cached_property
    def _layouts(self) -> list[dict[str, int]]:
        """Each column's position in a table with them all, in one without the targets, and in one of inputs."""
        targets, used = set(self.targets.names), set(self.inputs.names)
        untargeted = [name for name in self.columns if name not in targets]
        layouts = (self.columns, untargeted, [name for name in self.columns if name in used])
        return [{name: column for column, name in enumerate(layout)} for layout in layouts]

    def locate(self, table: Table, names: Sequence[str]) -> list[int | None]:
        """Where another table has those columns: by name if both have headers, and otherwise by position."""
        if self.named and table.named:
            found = [table.find(name) for name in names]
            if table.sparse:
                return found
        else:
            layout = next((layout for layout in self._layouts if len(layout) == len(table.names)), None)
            if table.sparse or layout is None:
                raise DataError(
                    f"{table.source} has {counted(len(table.names), 'column')}, where the training data had "
                    f"{len(self._layouts[1]):,} and the target; give the same columns, in the same format"
                )
            found = [*map(layout.get, names)]
        if None in found:
            absent = [name for name, column in zip(names, found, strict=True) if column is None]
            raise DataError(
                f"{table.source} lacks the training data's column {listing(absent)}; "
                f"it has {listing(table.names)}"
            )
        return found

    def encode(
        self, table: Table, rows: np.ndarray | None = None, notes: list[str] | None = None, lazy: bool = False
    ) -> Matrix:
        """The inputs for those rows (by default all): lazy if the table is, and bool if unscaled and all 0 or 1.

        `lazy` suits rows that will be read once: scaled inputs are then encoded on their way to the machine.
        """
        rows = np.arange(len(table)) if rows is None else rows
        columns = self.locate(table, self.inputs.names)
        encoded = self.inputs.encode(table, rows, columns, [] if notes is None else notes)
        if isinstance(table.numbers, LazyRows) or encoded.large or (lazy and self.inputs.scaled):
            return encoded
        inputs = encoded[:]
        bits = (((part := inputs[chunk]) == part.astype(bool)).all() for chunk in chunks(*inputs.shape))
        return inputs.astype(bool) if not self.inputs.scaled and all(bits) else inputs

    def classify(self, outputs: np.ndarray) -> np.ndarray:
        """The class number that each row of outputs stands for."""
        return self.probabilities(outputs).argmax(axis=-1)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """A share for each class. Logistic outputs need not sum to one, so they are divided by their sum."""
        if self.classes is not None and len(self.classes) > self.targets.width:
            return np.concatenate([1 - outputs, outputs], axis=-1)
        positive = np.maximum(outputs, np.finfo(float).tiny)
        return positive / positive.sum(axis=-1, keepdims=True)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """A label for each row of outputs, or its values in the targets' own units."""
        if self.classes is None:
            return outputs * self.targets.spread + self.targets.offset
        return np.array(self.classes, object)[self.classify(outputs)]
