"""`cmsim order`: order training patterns by their metric space."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import cm_sim as cm
from cm_sim.costs.text import printable
from programs.cli.data_options import DataRequest, data_options
from trainer.ordering import METRICS, MODELS, pattern_space

Command = Callable[..., Any]
PROGRESS_SECONDS = 5.0


def _metric_options(command: Command) -> Command:
    click.option("--shape", metavar="HxW", help="The pictures' size for shifted-hamming, such as 19x17.")(
        command
    )
    metric = "The distance between inputs, for models I to IV.  [default: euclidean]"
    return click.option("--metric", type=click.Choice(METRICS), help=metric)(command)


def order_options(command: Command) -> Command:
    """Add the options on how patterns are presented: order, schedule, metric and shape, None unless given."""
    order = "shuffle (anew each epoch), random (fixed), I, II, III, IV, or a file.  [default: shuffle]"
    schedule = (
        "When that order is used, rather than a fixed random one: always, decay[:EPOCHS], switch:EPOCH or "
        "alternate:K.  [default: decay for I to IV, else always]"
    )
    click.option("--schedule", metavar="SCHEDULE", help=schedule)(_metric_options(command))
    return click.option("--order", metavar="ORDER", help=order)(command)


@click.command()
@data_options
@click.option(
    "--model",
    type=click.Choice(MODELS),
    required=True,
    help="I and II begin with outlying patterns and end with typical ones; III and IV are their reverses.",
)
@_metric_options
@click.option("--seed", type=click.IntRange(0), default=0, help="Chooses the rows that --holdout leaves out.")
@click.option("--machine", default="cm2", show_default=True, help="The modelled machine, or a TOML file.")
@click.option("--processors", type=int, help="Its size.  [default: the machine's own]")
@click.option("--threads", type=int, help="For each rank.  [default: its share of the cores]")
@click.option("--out", type=Path, metavar="FOLDER", help="For run.json, which `train` and `cost` can read.")
@click.option("--overwrite", is_flag=True, help="Replace the order in --out.")
@click.option("--json", "as_json", is_flag=True, help="Print run.json and nothing else.")
def command(
    data: DataRequest,
    model: str,
    metric: str | None,
    shape: str | None,
    seed: int,
    machine: str,
    processors: int | None,
    threads: int | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Print the row numbers of DATA, from 0, in the order of one of Dendek and Mandziuk's models.

    Every row is ordered unless --holdout is given. A summary, with the modelled cost, goes to standard error.
    """
    for name in data.options.keys() & {"test", "test_labels", "class_weights"}:
        raise click.UsageError(f"--{name.replace('_', '-')} has no bearing on an order; leave it out")
    host = cm.Machine(machine, processors, threads=threads)
    saved = None if out is None else _claim(out, overwrite)
    dataset = data.load(seed=seed, holdout=0, one_class=True)
    began = time.perf_counter()
    with host:
        space = pattern_space(dataset, metric, shape, _progress())
        order = dataset.train.rows[space.order(model).to_numpy()].tolist()
    seconds = time.perf_counter() - began - host.compile_seconds
    settings = {"data": data.source, **data.options, "model": model, "metric": metric or "euclidean"}
    document = {
        **host.to_dict(),
        "settings": {**settings, "shape": shape, "seed": seed},
        "order": order,
        "mean_distances": dict(zip(("input", "output"), space.means, strict=True)),
        "distances_stored": space.stored,
        "measured": {**host.measured(), "order_seconds": max(host.world.gather(seconds))},
    }
    if host.world.rank:
        return
    if saved:
        saved.write_text(json.dumps(document), encoding="utf-8")
    if as_json:
        click.echo(json.dumps(document))
        return
    summary = [
        printable(dataset.description),
        f"Model {model}, {settings['metric']} metric. Mean distance: {space.means[0]:.4g} between inputs, "
        f"{space.means[1]:.4g} between outputs. Distances were {'stored' if space.stored else 'recomputed'}.",
        str(host.report()),
        f"Measured on this host: {seconds:.2f} s.",
    ]
    click.echo("\n\n".join(summary), err=True)
    if saved:
        click.echo(f"The order is in {printable(str(saved))}.", err=True)
    else:
        click.echo("\n".join(map(str, order)))


def _claim(folder: Path, overwrite: bool) -> Path:
    """The file to write, checked before any work."""
    saved = folder / "run.json"
    folder.mkdir(parents=True, exist_ok=True)
    # All ranks agree before any goes on, so none sees the file that this run writes.
    if cm.world().any(saved.exists()):
        if not overwrite:
            raise click.UsageError(f"{saved} exists; name another --out, or add --overwrite")
        if b'"distances_stored"' not in saved.read_bytes():
            raise click.UsageError(f"{saved} is not an order, so it is left alone; name another --out")
    return saved


def _progress() -> Callable[[str, int, int], None]:
    last = time.monotonic()

    def show(step: str, done: int, rows: int) -> None:
        nonlocal last
        if cm.world().rank == 0 and time.monotonic() - last > PROGRESS_SECONDS:
            last = time.monotonic()
            click.echo(f"{step}: {done:,} of {rows:,} patterns", err=True)

    return show
