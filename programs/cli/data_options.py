"""The DATA argument and the options about it, which several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from trainer.data import Dataset, Dialect, load
from trainer.data.delimited import DELIMITERS
from trainer.data.loading import HOLDOUT, SCALES, TASKS

Command = Callable[..., Any]

_DATA: dict[str, dict[str, Any]] = {
    "target": {
        "metavar": "COLUMNS",
        "help": "Columns to predict, by name or number from 0.  [default: last]",
    },
    "test": {"metavar": "FILE", "help": "Test on this file."},
    "holdout": {"type": float, "help": f"Share of rows to test on, without --test.  [default: {HOLDOUT}]"},
    "scale": {"type": click.Choice(SCALES), "help": "Centre and scale the columns.  [default: auto]"},
    "task": {"type": click.Choice(TASKS), "help": "What kind of target this is.  [default: auto]"},
    "ignore": {"metavar": "COLUMNS", "help": "Columns to leave out."},
    "categorical": {"metavar": "COLUMNS", "help": "Columns whose values are categories, even if numbers."},
    "class_weights": {"metavar": "WEIGHTS", "help": "'balanced', or pairs such as yes=5,no=1."},
    "labels": {"metavar": "FILE", "help": "The targets, if they are in a file of their own."},
    "test_labels": {"metavar": "FILE", "help": "The same for --test."},
}


@dataclass(frozen=True)
class DataRequest:
    """What the command line says about the data. `options` holds only those that were given."""

    source: str
    options: dict[str, Any]
    dialect: Dialect

    def load(self, seed: int = 0, **defaults: Any) -> Dataset:
        """Read the data. `defaults` go to `trainer.data.load`, which the user may override."""
        return load(self.source, seed=seed, dialect=self.dialect, **(defaults | self.options))


def dialect_options(command: Command) -> Command:
    """Add the options on how text is written. The command receives them as `dialect`."""

    @click.option("--header/--no-header", default=None, help="Whether the first row names the columns.")
    @click.option("--delimiter", type=click.Choice(list(DELIMITERS)), help="What stands between cells.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
    @functools.wraps(command)
    def wrapper(header: bool | None, delimiter: str | None, decimal: str | None, **others: Any) -> Any:
        return command(dialect=Dialect(header, delimiter, decimal), **others)

    return wrapper


def data_options(command: Command) -> Command:
    """Add DATA and its options. The command receives them as `data`, a DataRequest."""

    @dialect_options
    @functools.wraps(command)
    def wrapper(data: str, dialect: Dialect, **others: Any) -> Any:
        given = {name: value for name in _DATA if (value := others.pop(name)) is not None}
        return command(data=DataRequest(data, given, dialect), **others)

    for name, settings in reversed(_DATA.items()):
        click.option(f"--{name.replace('_', '-')}", **settings)(wrapper)
    return click.argument("data")(wrapper)
