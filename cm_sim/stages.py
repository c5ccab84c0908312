"""A long loop, run in stages between which the host may look on."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple

import numpy as np

from cm_sim.axes import Axis
from cm_sim.context import bare, current, entered
from cm_sim.fields import Field, Value, as_field
from cm_sim.instructions.control import loop_state, repeat, tested
from cm_sim.instructions.moves import send, view
from cm_sim.instructions.sources import broadcast, field
from cm_sim.program import program
from cm_sim.trees import Tree
from cm_sim.words import INDEX

STAGE_SECONDS = 0.25
STAGE_STEPS = 1024  # at most; fewer when there are so many trials that their records would crowd memory

Record = Callable[..., dict[str, Value]]


class Stage(NamedTuple, Generic[Tree]):
    state: Tree
    finished: bool
    steps: np.ndarray  # taken in this stage, by each trial if there are trials
    history: dict[str, np.ndarray]  # the records, by [step] or [trial, step], valid up to `steps`


@program
def _advance(
    test: Callable[..., Value],
    step: Callable[..., Tree],
    record: Record,
    going: Field,
    state: Tree,
    arguments: tuple[Any, ...],
    over: Axis | None,
    stage: Axis,
    limit: Field,
) -> tuple[Field, Tree, Field, dict[str, Field]]:
    with bare():
        samples = {name: as_field(x) for name, x in sorted(record(state, *arguments).items())}
        blank = [
            broadcast(0, *going.axes, stage, *(a for a in x.axes if a != over), dtype=x.dtype)
            for x in samples.values()
        ]
        none = broadcast(0, *going.axes)

    def watch(state: Tree, notes: list[Field]) -> list[Field]:
        taken, *columns = notes
        values = record(state, *arguments)
        return [taken + 1] + [
            send(values[name], taken, column, stage, "overwrite")
            for name, column in zip(samples, columns, strict=True)
        ]

    going, state, (taken, *columns) = repeat(
        lambda state: test(state, *arguments),
        lambda state: step(state, *arguments),
        *(going, state, over, limit, watch, (none, *blank)),
    )
    return going, state, taken, dict(zip(samples, columns, strict=True))


def _nothing(*_: Any) -> dict[str, Value]:
    return {}


def iterate(
    test: Callable[..., Value],
    step: Callable[..., Tree],
    state: Tree,
    *arguments: Any,
    over: Axis | None = None,
    record: Record = _nothing,
    resumed: bool = False,
) -> Iterator[Stage[Tree]]:
    """`cm.loop`, compiled, as a generator that yields a `Stage` a few times a second and once at the end.

    `test`, `step` and `record` are called with the state and then `arguments`. `record` names values to keep
    after every step, uncharged. Stages end by the clock, but the final state and ledger are those of `cm.loop`.
    To go on from a stage's state, restore the machine's ledger too and pass `resumed=True`. All ranks get the
    same stages; to leave early they must agree, as with `machine.world.any(flag)`.
    """
    context = current()
    machine, steps = context.machine, 1
    crowded = over is not None and over.size > STAGE_STEPS and record is not _nothing
    stage = Axis("steps of a stage", STAGE_STEPS // 16 if crowded else STAGE_STEPS, serial=True)
    with entered(context._replace(charged=context.charged and not resumed)):
        state = loop_state(state, over)
        going = tested(lambda state: test(state, *arguments), state, over)
    finished = False
    while not finished:
        began = time.perf_counter() - machine.compile_seconds
        with entered(context):
            limit = field(steps, dtype=INDEX)
            going, state, taken, columns = _advance(
                test, step, record, going, state, arguments, over, stage, limit
            )
        seconds = time.perf_counter() - machine.compile_seconds - began
        with entered(context), bare():
            finished, counts = not going.to_numpy().any(), taken.to_numpy()
            used = Axis("steps taken", int(counts.max(initial=0)))
            history = {name: view(column, stage, used).to_numpy() for name, column in columns.items()}
        wanted = steps * STAGE_SECONDS / max(*machine.world.gather(seconds), 1e-6)
        steps = int(np.clip(wanted, 1, stage.size))
        yield Stage(state, finished, counts, history)
