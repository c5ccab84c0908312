"""Training from a data set and settings, on the current machine."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import cm_sim as cm
from cm_sim import Field
from trainer.assessment import Assessor
from trainer.capacity import check_memory
from trainer.checkpoints import Checkpoints, Snapshot
from trainer.data import Dataset
from trainer.incremental import nested_sets
from trainer.layout import ORDER, WEIGHTS, Draw, Layout, network_for
from trainer.links import Linked
from trainer.minimization import Problem, Restarts, State, Stop
from trainer.network import Network
from trainer.objective import NetworkCost
from trainer.optimizers.sweeps import Sweep
from trainer.ordering import presentation as presentation_for
from trainer.ordering import refuse_for_full_batch
from trainer.ordering.schedules import Presentation
from trainer.results import History, Result, TrainedSet, Trial, digest
from trainer.settings import ORDER_OPTIONS, Settings


class Progress(NamedTuple):
    epoch: int  # of the trial that has run longest on this set
    limit: int
    running: int  # trials
    cost: float  # the lowest of any trial
    rows: int  # in the set


def train(
    dataset: Dataset,
    settings: Settings | None = None,
    *,
    initial: ArrayLike | None = None,
    network: Network | None = None,
    presentation: Presentation | None = None,
    track: Sequence[str] = (),
    history: bool = True,
    progress: Callable[[Progress], object] | None = None,
    ordering_progress: Callable[[str, int, int], object] = lambda *_: None,
    interrupt: Callable[[], bool] | None = None,
    checkpoints: Checkpoints | None = None,
) -> Result:
    """Train networks. Every rank makes the same call and gets the same result.

    `initial` is one vector of starting weights, or one for each trial. `network` and `presentation` replace
    those that the settings describe. `track` names the sets, "train" or "test", to assess after every epoch.
    `progress` and `interrupt` are called a few times a second; a true `interrupt` on any rank ends the run.
    `ordering_progress` hears how far the ordering of patterns has got: its task, and steps done and in all.
    """
    settings = (settings or Settings()).resolved(dataset)
    layout = Layout(settings, network or network_for(dataset, settings), len(dataset.train))
    if unknown := set(track) - ({"train", "test"} if dataset.test else {"train"}):
        raise cm.MachineError(f"there are no {min(unknown)!r} rows to track; give --test or --holdout")
    if settings.incremental and (presentation or settings.order not in (None, "shuffle", "random")):
        raise cm.MachineError("a fixed order covers all rows, so it cannot serve the sets of --incremental")
    if presentation and not settings.sweeps:
        refuse_for_full_batch(settings.name, presentation)
    check_memory(layout, dataset)
    start = None if initial is None else _starting_weights(initial, layout)
    with cm.phase("setup"):
        run = _Run(dataset, layout, sorted(set(track)), checkpoints)
        if settings.sweeps and presentation is None:
            options: dict[str, Any] = {name: getattr(settings, name) for name in ("epochs", *ORDER_OPTIONS)}
            presentation = presentation_for(dataset, progress=ordering_progress, **options)
        weights = run.begin(start, presentation or Presentation())
    world, stopped = run.machine.world, False
    watched = world.any(progress is not None)  # reading a split field takes every rank
    for rows in run.remaining_sets():
        with cm.phase("setup"):
            problem, assessor = run.problem(rows)
            state, resumed = run.first_state(problem, weights)
        for stage in problem.stages(state, resumed):
            state = stage.state
            if history:
                run.history.add(stage.steps, stage.history)
            news = _progress(state, problem, len(rows)) if watched else None
            if progress and news:
                progress(news)
            stopped = world.any(bool(interrupt and interrupt())) and not stage.finished
            run.save(state, forced=stopped or stage.finished)
            if stopped:
                break
        weights = state.weights
        run.finish_set(state, assessor, len(rows))
        if stopped:
            break
    return run.result(weights)


def _progress(state: State, problem: Problem, rows: int) -> Progress:
    with cm.observe():
        epochs, codes, costs = (x.to_numpy() for x in (state.epochs, state.code, state.latest.cost))
    return Progress(
        int(epochs.max()), problem.epochs, int((codes == 0).sum()), float(np.fmin.reduce(costs, None)), rows
    )


def _starting_weights(initial: ArrayLike, layout: Layout) -> np.ndarray:
    weights = np.atleast_2d(np.asarray(initial, layout.settings.dtype))
    trials, count = layout.settings.trials, layout.network.weight.size
    if weights.shape not in ((1, count), (trials, count)):
        raise cm.MachineError(
            f"the starting weights have shape {weights.shape}; give {count}, or {trials} x {count}"
        )
    if not np.isfinite(weights).all():
        raise cm.MachineError("some starting weights are not finite; start from others")
    return np.broadcast_to(weights, (trials, count))


class _Run:
    """The host's side of a run: loading, bookkeeping and checkpoints."""

    def __init__(
        self, dataset: Dataset, layout: Layout, track: Sequence[str], checkpoints: Checkpoints | None
    ) -> None:
        self.dataset, self.layout, self.settings = dataset, layout, layout.settings
        self.track, self.checkpoints, self.machine = track, checkpoints, cm.current_machine()
        self.sets: list[TrainedSet] = []
        self.history = History()
        self.snapshot: Snapshot | None = None
        self.presentation = Presentation()
        self._began = self._clock()
        self.draw = Draw(layout.network, layout.key(WEIGHTS), self.settings.init_range, self.settings.dtype)

    def _clock(self) -> float:
        return time.perf_counter() - self.machine.compile_seconds

    def begin(self, start: np.ndarray | None, presentation: Presentation) -> Field:
        """Open the checkpoint, and return the starting weights."""
        self.presentation, layout = presentation, self.layout
        if self.checkpoints and (snapshot := self.checkpoints.open(self._identity(start))):
            self.snapshot, self.history = snapshot, History(snapshot.history)
            self.sets = [TrainedSet.from_dict(each) for each in snapshot.notes["sets"]]
            self._began -= snapshot.notes["seconds"]
        if start is None:
            return self.draw(0)
        return cm.field(start if layout.trials else start[0], *layout.trials, layout.network.weight)

    def _identity(self, start: np.ndarray | None) -> dict[str, Any]:
        positions, network = self.presentation.positions, self.layout.network
        with cm.observe():
            return self.settings.to_dict() | {
                "data": self.dataset.fingerprint,
                "starting weights": None if start is None else digest(start),
                "ordered rows": None if positions is None else digest(positions.to_numpy()),
                "links": digest(network.links()) if isinstance(network, Linked) else None,
                "weights": network.weight.size,
                "track": self.track,
            }

    def remaining_sets(self) -> list[Sequence[int] | np.ndarray]:
        train = self.dataset.train
        if not self.settings.incremental or train.labels is None:
            return [range(len(train))]
        return [*nested_sets(train.labels)[len(self.sets) :]]

    def problem(self, rows: Sequence[int] | np.ndarray) -> tuple[Problem, Assessor]:
        """Load a training set, and state what is to be done with it."""
        settings, dataset, network = self.settings, self.dataset, self.layout.network
        share = len(rows) / len(dataset.train)
        if self.sets:  # this set takes the last one's place in the processors' memory
            inputs, last = self.machine.ledger.inputs, ("pattern", self.sets[-1].rows)
            for word, grid in list(inputs):
                if any((each.name, each.size) == last for each in grid):
                    del inputs[word, grid]
        patterns = self.layout.patterns(dataset.train if share == 1 else dataset.train.take(np.asarray(rows)))
        with cm.observe():
            sets = {"train": patterns}
            if dataset.test:
                sets["test"] = self.layout.patterns(dataset.test, "test pattern")
            spread = dataset.encoding.targets.spread
            units = cm.field(spread, network.output, dtype=float) if dataset.task == "regression" else None
        optimizer = self.layout.optimizer(len(rows))
        if isinstance(optimizer, Sweep) and optimizer.order is None:
            optimizer = replace(
                optimizer, order=self.presentation.start(self.layout.key(ORDER), patterns.axis)
            )
        decay = (settings.decay or 0.0) * (1 if settings.constant_decay else share)
        problem = Problem(
            NetworkCost(network, patterns, decay),
            optimizer,
            *(settings.epochs or 0, settings.tau or 0.0, settings.epsilon or 0.0),
            Restarts(settings.restarts, self.draw) if settings.restarts else None,
            Assessor(network, {name: sets[name] for name in self.track}, units) if self.track else None,
        )
        return problem, Assessor(network, sets, units)

    def first_state(self, problem: Problem, weights: Field) -> tuple[State, bool]:
        """The state in which a set's training begins, and whether it came from the checkpoint."""
        state, snapshot, self.snapshot = problem.start(weights), self.snapshot, None
        if snapshot is None:
            return state, False
        self.machine.ledger = cm.Ledger.from_dict(snapshot.notes["ledger"])
        return snapshot.restored(state, *self.layout.trials), True

    def save(self, state: State, forced: bool) -> None:
        if self.checkpoints and (forced or self.checkpoints.due()):
            notes = {
                "sets": [asdict(each) for each in self.sets],
                "ledger": self.machine.ledger.to_dict(),
                "seconds": self._clock() - self._began,
            }
            self.checkpoints.save(Snapshot.of(notes, self.history.columns(), state))

    def finish_set(self, state: State, assessor: Assessor, rows: int) -> None:
        counts = {"epochs": state.epochs, "iterations": state.iterations, "restarts": state.restarts}
        fields = counts | state.figures._asdict() | assessor.once(state.weights, self.settings.trials)
        with cm.observe():
            columns: dict[str, Any] = {name: x.to_numpy().ravel().tolist() for name, x in fields.items()}
            stops: list[Stop] = state.stops()
        trials = []
        for number, stop in enumerate(stops):
            values = {name: column[number] for name, column in columns.items()}
            last = self.sets[-1] if self.sets else None
            earlier = last.trials[number].normalized_epochs * last.rows / rows if last else 0.0
            trials.append(
                Trial.from_dict(values | {"stop": stop, "normalized_epochs": earlier + values["epochs"]})
            )
        self.sets.append(TrainedSet(rows, trials))

    def result(self, weights: Field) -> Result:
        layout, trials = self.layout, self.settings.trials
        with cm.phase("setup"):
            final = weights.to_numpy(*layout.trials, layout.network.weight).reshape(trials, -1)
        seconds = max(self.machine.world.gather(self._clock() - self._began))
        return Result(self.settings, layout.network, final, self.sets, self.history, seconds, layout.split)
