"""Table 3 of the 1989 optimisation paper, and its argument about a duplicated training set."""

from __future__ import annotations

from itertools import chain
from pathlib import Path

import click

from programs.cli.reproduce import experiment
from programs.experiments.kramer import mapping_option
from programs.experiments.letters import claims, copies, figures, tables
from programs.experiments.letters.plan import PRINTED, READINGS, Plan, load_letters
from programs.experiments.runs import run_all, write_trials
from programs.experiments.study import Study
from programs.experiments.summaries import Claims
from trainer.data.loading import SCALES

MOST_STARTS = 1000


@experiment("letters")
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    help="A file of labelled rows, or a folder with train.csv and test.csv.  [default: synthetic letters]",
)
@click.option(
    "--test", type=click.Path(exists=True), metavar="FILE", help="The test rows, if --data is a file."
)
@click.option("--target", metavar="COLUMN", help="The labels, by name or number from 0.  [default: last]")
@click.option("--scale", type=click.Choice(SCALES), default="none", help="Scale the inputs.  [default: none]")
@click.option(
    "--starts",
    type=click.IntRange(1, MOST_STARTS),
    help="Starting points from which to measure what incremental learning saves.  [default: 10; quick: 3]",
)
@mapping_option
def command(
    study: Study,
    data: Path | None,
    test: str | None,
    target: str | None,
    scale: str,
    starts: int | None,
    mapping: str,
) -> None:
    """Table 3 of Kramer and Sangiovanni-Vincentelli (1989): a 100-10-26 network learns capital letters.

    Set Ri has the first 2^i rows of each class, up to R6. The paper's own letters are not available, so
    expect its trends rather than its figures. --quick stops at R3.
    """
    dataset = load_letters(data, test, target, scale, study.seed)
    plan = Plan(dataset, study.quick, study.seed, starts or (3 if study.quick else 10), mapping)
    study.begin(data=dataset.fingerprint, starts=plan.starts, mapping=mapping)
    study.say(dataset.description)
    for warning in plan.warnings():
        study.say(warning)
    study.results["data"] = {"description": dataset.description, "synthetic": dataset.synthetic}
    if plan.picture:
        study.plot("letters.png", lambda path: figures.sheet(path, plan))
    runs = run_all(study, [*plan.jobs(), *copies.jobs(plan)])
    machine = study.description
    cells = {reading: tables.cells(plan, reading, runs, machine) for reading in READINGS}
    savings, repeats = tables.savings(plan, runs, machine), copies.rows(plan, runs, machine)
    for reading in READINGS:
        study.table(tables.table_3(plan, reading, cells[reading]))
    study.table(tables.cell_table(plan, [*chain(*cells.values())], machine, [*runs.values()]))
    study.table(savings)
    study.table(copies.table(plan, repeats))
    online = chain(*(claims.online(*each) for each in cells.items()))
    study.table(Claims([*claims.incremental(cells[PRINTED], savings.rows), *online, *copies.claims(repeats)]))
    write_trials(study, runs)
    study.plot("epochs.png", lambda path: figures.epochs(path, plan, cells))
    study.plot("copies.png", lambda path: figures.presentations(path, plan, repeats))
