"""`cmsim reproduce`: a paper's experiment, beside its published figures."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import click

from programs.cli.data_options import Command
from programs.cli.train_options import machine_options
from programs.experiments.study import Study
from programs.output import out_options

# Each is the `command` of the module of its name in programs.experiments.
EXPERIMENTS = {
    "encoder": "Table 1 of the 1989 optimisation paper, and its convergence plots.",
    "parity": "Its Table 2: expected epochs to solution among bad minima.",
    "letters": "Its Table 3: incremental, naive and on-line learning.",
    "ordering": "Dendek and Mandziuk's ordering of training patterns.",
}

_FOLDER_OPTIONS = (
    out_options(
        "FOLDER",
        "For CSV, JSON and plots.  [default: new, in runs/]",
        resume="Keep the finished parts of the run in --out.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print results.json and nothing else."),
)
_OPTIONS = (
    click.option("--quick", is_flag=True, help="A smaller form that takes under a minute."),
    click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="For the starts."
    ),
    machine_options(),
    *_FOLDER_OPTIONS,
)
_SHARED = ("quick", "seed", "machine", "processors", "threads", "out", "resume", "overwrite", "as_json")


def _with(options: Sequence[Callable[[Command], Command]], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def folder_options(command: Command) -> Command:
    """Add the arguments `out`, `resume`, `overwrite` and `as_json` of a `Study`."""
    return _with(_FOLDER_OPTIONS, command)


def experiment(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of `function(study, **its own options)`, with the options that all experiments share."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def run(**options: Any) -> None:
            with Study(name, **{key: options.pop(key) for key in _SHARED}) as study:
                function(study, **options)

        return click.command(name)(_with(_OPTIONS, run))

    return decorate


class Experiments(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(EXPERIMENTS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return (
            importlib.import_module(f"programs.experiments.{name}").command if name in EXPERIMENTS else None
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Experiments"):
            formatter.write_dl(list(EXPERIMENTS.items()))


@click.group("reproduce", cls=Experiments, options_metavar="", subcommand_metavar="EXPERIMENT [OPTIONS]")
def command() -> None:
    """Rerun a paper's experiment, and print its published figures beside ours."""
