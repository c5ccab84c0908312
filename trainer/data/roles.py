"""Decide what each column is: numbers, categories, or nothing to learn from."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np

from trainer.data.table import DataError, Table, simplified

MOST_CATEGORIES = 1000
FEW = 20
REMEDY = "correct it, leave the cell empty, or use --categorical {0} or --ignore {0}"
DIGITS = re.compile(r"[-+]?[\d.,\s']*\d")
QUANTITY = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,\s']*\D{0,12}")  # 12 kg, $1,200, 40%


def holds_categories(table: Table, column: int, remedy: str) -> bool:
    """Whether a column is text. Numbers with a few words among them, or with units, are refused."""
    if column not in table.words:
        return False
    labels, codes = table.labels(column)
    counts = np.bincount(codes)
    words = table.words[column]
    numbers = int(np.count_nonzero(~np.isnan(table.numbers[:, column])))
    dressed = DIGITS if len(labels) <= FEW else QUANTITY
    wordy = np.unique(codes[words])
    numbers += sum(int(counts[k]) for k in wordy if dressed.fullmatch(labels[k]))
    if 2 * numbers >= np.count_nonzero(words | ~np.isnan(table.numbers[:, column])):
        table.require_numbers(column, remedy)
    _refuse_slips(table, column, remedy)
    return True


def _refuse_slips(table: Table, column: int, remedy: str) -> None:
    """A rare spelling beside a common one is a slip, not a category. Common a and A are two categories."""
    labels, codes = table.labels(column)
    counts = np.bincount(codes)
    commonest: dict[str, int] = {}
    for k in np.argsort(-counts, kind="stable"):
        usual = commonest.setdefault(simplified(labels[k]), k)
        if labels[usual] and 4 * counts[k] <= counts[usual]:
            raise DataError(
                f"{table.place(int((codes == k).argmax()), column)}: {labels[k]!r} is elsewhere spelled "
                f"{labels[usual]!r}; {remedy}"
            )


def input_roles(
    table: Table, columns: Sequence[int], categorical: Collection[int], notes: list[str]
) -> tuple[list[int], list[int]]:
    """The columns of numbers and those of categories. Those that only tell rows apart go to `notes`."""
    numeric, categories = [], []
    for column in columns:
        if column in categorical:
            categories.append(column)
        elif column in table.words and holds_categories(table, column, REMEDY.format(table.names[column])):
            if len(table.labels(column)[0]) > max(FEW, len(table) // 2):
                notes.append(f"Left out {table.title(column)}, whose text differs in most rows.")
            else:
                categories.append(column)
        elif _numbers_rows(table, column):
            notes.append(f"Left out {table.title(column)}, which numbers the rows.")
        else:
            numeric.append(column)
    for column in categories:
        _refuse_many(table, column, f"leave it out with --ignore {table.names[column]}")
    if not numeric and not categories:
        raise DataError(" ".join([f"{table.source} has no input columns beside its target.", *notes]))
    return numeric, categories


def _numbers_rows(table: Table, column: int) -> bool:
    if table.text is None:  # an array's columns were all put there on purpose
        return False
    if simplified(table.names[column]).replace(":", "") not in ("id", "rowid", "rownames", "unnamed0"):
        return False
    values = table.numbers[:, column]
    return bool((values == np.round(values)).all()) and len(np.unique(values)) == len(values)


def _refuse_many(table: Table, column: int, remedy: str) -> None:
    count = len(table.labels(column)[0])
    if count > MOST_CATEGORIES:
        raise DataError(
            f"{table.source}: {table.title(column)} has {count:,} different values, and the limit for "
            f"categories or classes is {MOST_CATEGORIES:,}; {remedy}"
        )


def one_hot_classes(values: np.ndarray) -> bool:
    """Whether each row holds one 1, among 0s or among -1s."""
    return bool(((values == 1).sum(axis=1) == 1).all()) and len(np.unique(values)) == 2


def choose_task(table: Table, columns: Sequence[int], rows: np.ndarray, task: str) -> str:
    """Classification or regression: as asked if the targets allow it, or else as they suggest."""
    if task == "regression" or len(columns) > 1:
        for column in columns:
            table.require_numbers(column, "regression, and several targets at once, need numbers")
        if task != "regression" and one_hot_classes(table.block(rows, columns)):
            return "classification"
        if task == "classification":
            raise DataError(
                f"{table.source}: classification takes one target column, or several with a single 1 in "
                "each row; choose one with --target, or use --task regression"
            )
        return "regression"
    (column,) = columns
    if task == "auto":
        if holds_categories(table, column, "correct it, or use --task classification"):
            if len(table.labels(column)[0]) > max(FEW, len(rows) // 2, 26):
                raise DataError(
                    f"{table.source}: the target, {table.title(column)}, differs in most rows; choose "
                    "another with --target, or insist with --task classification"
                )
        elif not _look_like_classes(table.block(rows, columns)[:, 0]):
            return "regression"
    _refuse_many(table, column, "choose another --target, or use --task regression")
    return "classification"


def _look_like_classes(values: np.ndarray) -> bool:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 2:
        return True
    if (distinct != np.round(distinct)).any() or len(values) < 2 * len(distinct):
        return False
    numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    return len(distinct) <= FEW or bool(
        numbered and len(distinct) <= 200 and 4 * counts.min() >= counts.mean()
    )
