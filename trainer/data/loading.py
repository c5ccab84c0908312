"""From a file, a built-in name or arrays to a Dataset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trainer.data.builtin import Source, built_in
from trainer.data.dataset import Dataset, Split
from trainer.data.delimited import Dialect
from trainer.data.encoding import Encoding, Inputs, Targets, answered_rows
from trainer.data.formats import read_table
from trainer.data.roles import choose_task, input_roles
from trainer.data.rows import LazyRows
from trainer.data.sampling import Holdout, hold_out, row_weights, sample_weights
from trainer.data.table import MISSING, DataError, Table, counted, listing

SCALES = ("auto", "none")
TASKS = ("auto", "classification", "regression")
HOLDOUT = 0.2
FEWEST_TO_HOLD_OUT = 20

Columns = str | int | Sequence[str | int] | None


def read(
    source: str | Path,
    dialect: Dialect | None = None,
    *,
    labels: str | Path | None = None,
    expected: Sequence[str] = (),
) -> Source:
    """A built-in set or a file, not yet encoded. To mean a file named as a built-in set, write ./digits."""
    found = built_in(source) if isinstance(source, str) else None
    if found and labels is not None:
        raise DataError(f"--labels: {source} has its own labels")
    return found or Source(read_table(source, dialect, labels=labels, expected=expected))


def load(
    source: str | Path | Source,
    *,
    target: Columns = None,
    test: str | Path | None = None,
    holdout: float | None = None,
    scale: str | None = None,
    seed: int = 0,
    ignore: Columns = None,
    categorical: Columns = None,
    task: str = "auto",
    class_weights: str | Mapping[Any, float] | None = None,
    sample_weight: ArrayLike | None = None,
    labels: str | Path | None = None,
    test_labels: str | Path | None = None,
    dialect: Dialect | None = None,
    encoding: Encoding | None = None,
    one_class: bool = False,
    lazy: bool = False,
) -> Dataset:
    """Read, split and encode data. The arguments are the options of `cmsim train`; see docs/data.md.

    `encoding` is a saved model's, to be used instead of fitting one. `one_class` allows a target that
    never varies, which is a mistake if the aim is to train. `sample_weight` has a weight for each row of the
    source, which counts in the scaling and in the error. `lazy` is that of `Encoding.encode`.
    """
    _check(scale, task, holdout, test, test_labels)
    if not isinstance(source, Source):
        source = read(source, dialect, labels=labels, expected=encoding.columns if encoding else ())
    table, answers = source.table, _answers(source.table)
    notes = list(table.notes)
    forced = table.columns(categorical, "--categorical")
    ignored = table.columns(ignore, "--ignore")
    if encoding:
        targets = _target_columns(table, encoding)
        _refuse_changes(
            encoding, answers, targets, target, task, scale=scale, ignore=ignore, categorical=categorical
        )
        task = encoding.task
    else:
        if answers is table and table.untargeted and target is None:
            raise DataError(f"{table.source} {table.untargeted}; give a file of targets with --labels")
        every = [k for k in range(len(answers.names)) if answers is not table or k not in ignored] or [0]
        targets = answers.columns(target, "--target") or (every[-1:] if answers is table else every)
    if task == "auto" and (source.about or (answers is table and set(targets) & set(forced))):
        task = "classification"
    literal = _has_literal_labels(encoding) if encoding else answers is table and targets[0] in forced
    rows = _answered(answers, targets, literal, notes)
    if not encoding:
        task = choose_task(answers, targets, rows, task)

    tested = source.test if holdout is None else None
    if test is not None:
        tested = read(test, dialect, labels=test_labels, expected=table.names).table
    earlier = encoding.holdout if encoding and encoding.holdout.rows == len(rows) else None
    if holdout is None:
        usual = 0 if source.defaults or len(rows) < FEWEST_TO_HOLD_OUT else HOLDOUT
        holdout = 0 if tested else earlier.share if earlier else usual
    chosen = Holdout(len(rows), float(holdout), int(earlier.seed if earlier else seed))
    if encoding and holdout and chosen != earlier:
        notes.append("If the saved model was trained on some of these rows, the test figures flatter it.")
    rows, held = hold_out(answers, targets if task == "classification" else [], rows, holdout, chosen.seed)
    weights = None if sample_weight is None else sample_weights(sample_weight, table, rows)

    if encoding is None:
        scaled = (scale or ("none" if source.defaults else "auto")) == "auto"
        if ignored:
            notes.append(f"Ignored as asked: {listing([table.names[column] for column in ignored])}.")
        unused = {*ignored, *(targets if answers is table else ())}
        candidates = [column for column in range(len(table.names)) if column not in unused]
        inputs = Inputs.fit(table, rows, *input_roles(table, candidates, forced, notes), scaled, weights)
        encoding = Encoding(
            table.names,
            table.named,
            inputs,
            Targets.fit(answers, rows, targets, task, scaled, weights),
            chosen,
        )
        if encoding.classes and len(encoding.classes) < 2 and not one_class:
            raise DataError(
                f"{answers.source}: the target, {answers.title(targets[0])}, has one class, "
                f"{encoding.classes[0]!r}; choose another with --target"
            )
        if source.single_output and task == "classification":
            encoding = encoding.with_single_output()

    encoding = replace(encoding, holdout=chosen)
    train = replace(_split(table, rows, targets, encoding, notes, lazy), weights=weights)
    if class_weights is not None:
        train = replace(train, weights=row_weights(class_weights, train.labels, encoding.classes, weights))
        notes.append("Errors are weighted by class.")
    testing = _split(table, held, targets, encoding, notes, lazy) if len(held) else None
    if tested:
        notes += tested.notes
        columns = _target_columns(tested, encoding)
        test_rows = _answered(_answers(tested), columns, literal, notes)
        testing = _split(tested, test_rows, columns, encoding, notes, lazy)
    origin = "held out" if not tested else "test rows" if test is None else f"test rows from {test}"
    summary = _summary(source, encoding, train, testing, origin)
    return Dataset(
        table.source,
        train,
        testing,
        encoding,
        " ".join([summary, *notes]),
        dict(source.defaults),
        source.synthetic,
        table.image_shape if encoding.inputs.width == len(table.names) else None,
    )


def from_arrays(inputs: ArrayLike, targets: ArrayLike, *, holdout: float = 0, **options: Any) -> Dataset:
    """A Dataset from one row of `inputs` for each entry of `targets`. The options are those of `load`."""
    arrays = [np.asarray(array) for array in (inputs, targets)]
    first, second = (array.astype(str) if array.dtype == object else array for array in arrays)
    return load(Source(Table.of_array("X", first).with_targets("y", second)), holdout=holdout, **options)


def _check(scale: str | None, task: str, holdout: float | None, test: object, test_labels: object) -> None:
    for option, value, choices in (("--scale", scale or "auto", SCALES), ("--task", task, TASKS)):
        if value not in choices:
            raise DataError(f"{option} {value!r} is not one of {', '.join(choices)}")
    if holdout is not None and not 0 <= holdout < 1:
        raise DataError(f"--holdout {holdout} is not a share; give at least 0 and less than 1, such as 0.2")
    if holdout and test is not None:
        raise DataError("--test and --holdout both choose the test rows; give one of them")
    if test_labels is not None and test is None:
        raise DataError("--test-labels needs --test")


def _refuse_changes(
    encoding: Encoding, answers: Table, targets: list[int], target: Columns, task: str, **options: object
) -> None:
    if options["scale"] == ("auto" if encoding.inputs.scaled else "none"):
        del options["scale"]
    changed = [name for name, value in options.items() if value is not None]
    changed += ["target"] * (answers.columns(target, "--target") not in ([], targets))
    changed += ["task"] * (task not in ("auto", encoding.task))
    if changed:
        raise DataError(f"--{changed[0]}: a saved model fixes its columns and scaling; leave the option out")


def _has_literal_labels(encoding: Encoding) -> bool:
    return any(label.casefold() in MISSING for label in encoding.classes or ())


def _answers(table: Table) -> Table:
    return table if table.targets is None else table.targets


def _target_columns(table: Table, encoding: Encoding) -> list[int]:
    names = encoding.targets.names
    if table.targets is None:
        return [column for column in encoding.locate(table, names) if column is not None]
    if len(table.targets.names) == len(names):
        return list(range(len(names)))
    return table.targets.columns(names, "the target")


def _answered(table: Table, targets: list[int], literal: bool, notes: list[str]) -> np.ndarray:
    rows = answered_rows(table, targets, literal)
    if not len(rows):
        raise DataError(f"{table.source}: no row has a value in the target, {table.title(targets[0])}")
    if len(rows) < len(table):
        first = np.setdiff1d(np.arange(len(table)), rows)[0]
        lost = counted(len(table) - len(rows), "row")
        notes.append(f"Left out {lost} with no target (first: {table.place(first)}).")
    return rows


def _split(
    table: Table, rows: np.ndarray, targets: list[int], encoding: Encoding, notes: list[str], lazy: bool
) -> Split:
    inputs = encoding.encode(table, rows, notes, lazy)
    outputs, labels = encoding.targets.encode(_answers(table), rows, targets)
    return Split(
        inputs, outputs if isinstance(inputs, LazyRows) or outputs.large else outputs[:], rows, labels
    )


def _summary(source: Source, encoding: Encoding, train: Split, test: Split | None, origin: str) -> str:
    table, inputs, classes = source.table, encoding.inputs, encoding.classes
    about = source.about or (
        "" if table.text is None or table.targets else "header" if table.named else "no header"
    )
    text = f"{table.source}{f' ({about})' if about else ''}: {counted(len(train), 'training row')}"
    if test:
        text += f" and {len(test):,} {origin}"
    text += f"; {counted(inputs.width, 'input')}"
    if inputs.width != len(inputs.names):
        text += f" from {counted(len(inputs.names), 'column')}"
    names = listing(encoding.targets.names)
    target = "" if source.about else f" of {names}" if table.named or table.targets else f" of column {names}"
    if classes is None:
        text += f". Regression{target}."
    else:
        text += f". Classification{target} into {len(classes)} classes: {listing(classes, 10)}"
        text += "" if text.endswith("...") else "."
    if classes and train.labels is not None and len(train) >= 4 * len(classes):
        lonely = [classes[k] for k in np.flatnonzero(np.bincount(train.labels) == 1)]
        text += f" Classes with only one training row: {listing(lonely)}." * bool(lonely)
    if inputs.categories:
        text += f" Read as categories: {listing(list(inputs.categories))}."
    if inputs.flagged:
        gaps = listing([inputs.numeric[k] for k in inputs.flagged])
        text += f" Missing values take the training mean, and set a flag, in column {gaps}."
    return text
