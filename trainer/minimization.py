"""The loop around an optimiser: one epoch to a step, until the stopping rule holds."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain
from typing import Any, NamedTuple

import cm_sim as cm
from cm_sim import Field, Value
from trainer.objective import NetworkCost, Objective, Point
from trainer.optimizers import Optimizer, PolakRibiere
from trainer.optimizers.base import chosen, filled, rounding, trials_of

PATIENCE = 60  # epochs without a lower cost or gradient, beyond a fifth of those that came before


class Stop(StrEnum):
    """Why a trial ended."""

    INTERRUPTED = "interrupted"
    BIT_ERROR = "bit-error"
    GRADIENT = "gradient"
    EPOCH_LIMIT = "epoch-limit"
    NO_PROGRESS = "no-progress"
    DIVERGED = "diverged"

    @property
    def code(self) -> int:
        """Its number on the machine. A trial that is still running has 0."""
        return list(Stop).index(self)


class Restarts(NamedTuple):
    """Up to `limit` new starts for a trial that ends short of tau, from `draw(attempt)`."""

    limit: int
    draw: Callable[[Field], Field]


class Figures(NamedTuple):
    cost: Field
    error: Field
    gradient_norm: Field
    max_bit_error: Field


class Lull(NamedTuple):
    """The lowest cost and gradient norm since `began`, and the epoch at which either last fell."""

    cost: Field
    gradient_norm: Field
    began: Value
    since: Value


class State(NamedTuple):
    """All that a run carries from one epoch to the next."""

    weights: Field  # the answer so far
    figures: Figures  # of the answer
    latest: Figures  # for the history: of the last iteration, which may be worse, or of a later answer
    proposal: Field  # to be evaluated next
    memory: Any
    lull: Lull | None
    epochs: Field
    iterations: Field
    restarts: Field
    code: Field

    def stops(self) -> list[Stop]:
        """Read back why each trial ended."""
        return [list(Stop)[code] for code in self.code.to_numpy().flat]


@dataclass(frozen=True)
class Problem:
    """What to minimise and how, and when to stop: at a maximum bit error of `tau`, at a gradient norm of
    `epsilon`, or after `epochs`. A threshold of 0 is off.
    """

    objective: Objective
    optimizer: Optimizer
    epochs: int
    tau: float = 0.0
    epsilon: float = 0.0
    restarts: Restarts | None = None
    observer: Callable[[Field], dict[str, Field]] | None = None  # more history, from the weights

    def start(self, weights: Field) -> State:
        axis = self.objective.axis
        if axis not in weights.axes or len(weights.axes) > 2 or weights.dtype.kind != "f":
            raise cm.AxisError(
                f"the weights are {weights.dtype} on {weights.axes}; "
                f"give floats on {axis}, with at most one more axis, for trials"
            )
        zero, far, unknown = cm.broadcast(0), filled(math.inf, weights), filled(math.nan, weights)
        figures = Figures(far, unknown, unknown, unknown)
        lull = Lull(far, far, zero, zero) if self.optimizer.descends else None
        code = cm.broadcast(0 if self.epochs else Stop.EPOCH_LIMIT.code)
        memory = self.optimizer.start(weights, axis)
        return State(weights, figures, figures, weights, memory, lull, zero, zero, zero, code)

    def stages(self, state: State, resumed: bool = False) -> Iterator[cm.Stage[State]]:
        """Run from a state, coming back a few times a second."""
        over = next(iter(trials_of(state.weights, self.objective.axis)), None)
        stages = cm.iterate(_going, _step, state, self, over=over, record=_record, resumed=resumed)
        with cm.phase("stopping"):  # the loop's own test is filed under the phase in which it begins
            first = next(stages)
        return chain([first], stages)


def minimize(
    objective: Objective,
    weights: Field,
    optimizer: Optimizer | None = None,
    *,
    epochs: int = 1000,
    tau: float = 0.0,
    epsilon: float = 0.0,
) -> State:
    """Minimise from `weights`, by default with Polak-Ribiere. A second axis holds independent trials."""
    problem = Problem(objective, optimizer or PolakRibiere(), epochs, tau, epsilon)
    return deque(problem.stages(problem.start(weights)), maxlen=1)[0].state


def _going(state: State, problem: Problem) -> Field:
    return state.code == 0


def _record(state: State, problem: Problem) -> dict[str, Value]:
    observed = problem.observer(state.weights) if problem.observer else {}
    return {**state.latest._asdict(), "iterations": state.iterations, **observed}


def _figures(point: Point, problem: Problem) -> Figures:
    unknown = filled(math.nan, point.cost, *point.cost.axes)
    slopes: Field | None = point.gradient
    if problem.optimizer.sweeps:
        assert isinstance(problem.objective, NetworkCost)
        slopes = (
            replace(problem.objective, phase="monitor")(point.weights).gradient if problem.epsilon else None
        )
    norm = unknown if slopes is None else cm.sqrt(cm.dot(slopes, slopes, point.axis))
    error = point.cost if point.error is None else point.error
    return Figures(point.cost, error, norm, unknown if point.max_bit_error is None else point.max_bit_error)


def _step(state: State, problem: Problem) -> State:
    optimizer = problem.optimizer
    point, move = optimizer.epoch(state.memory, state.proposal, problem.objective, state.epochs)
    with cm.phase("stopping"):
        figures, epochs = _figures(point, problem), state.epochs + 1
        if optimizer.sweeps:  # the last pattern's update has not been tried on any other
            finite = cm.isfinite(point.cost + cm.dot(point.weights, point.weights, point.axis))
        else:
            finite = cm.isfinite(point.cost + figures.gradient_norm)
        accepted = finite & move.accepted
        solved = finite & (figures.max_bit_error <= (problem.tau or -1.0))
        flat = accepted & (figures.gradient_norm <= (problem.epsilon or -1.0))
        best = finite & (point.cost <= state.figures.cost + rounding(point.cost))
        kept = finite if optimizer.sweeps else best | solved | (flat & (state.restarts == 0))
        lull, stalled = _watch(state.lull, figures, finite, epochs)
        reasons = {
            Stop.BIT_ERROR: solved,
            Stop.GRADIENT: flat,
            Stop.DIVERGED: ~finite & move.accepted,
            Stop.NO_PROGRESS: move.stuck | stalled,
            Stop.EPOCH_LIMIT: epochs >= problem.epochs,
        }
        code = state.code
        for stop, holds in reversed(reasons.items()):
            code = cm.select(holds, stop.code, code)
        with cm.observe():
            latest = chosen(move.accepted | kept, figures, state.latest)
            # The first epoch of a descent only looks at the starting point.
            iterations = state.iterations + (
                accepted & (state.epochs > 0) if optimizer.descends else accepted
            )
        state = state._replace(
            weights=chosen(kept, point.weights, state.weights),
            figures=chosen(kept, figures, state.figures),
            latest=latest,
            proposal=move.weights,
            memory=move.memory,
            lull=lull,
            epochs=epochs,
            iterations=iterations,
            code=code,
        )
    return _restarted(state, problem, problem.restarts) if problem.restarts else state


def _watch(lull: Lull | None, figures: Figures, finite: Field, epochs: Field) -> tuple[Lull | None, Any]:
    """Near a minimum the cost stops showing progress long before the gradient does, so either counts."""
    if lull is None:
        return None, False
    lower = finite & (figures.cost < lull.cost - rounding(figures.cost))
    flatter = finite & (figures.gradient_norm < 0.99 * lull.gradient_norm)
    since = cm.select(lower | flatter, epochs, lull.since)
    cost = cm.select(lower, figures.cost, lull.cost)
    norm = cm.select(lower | flatter, figures.gradient_norm, lull.gradient_norm)
    return Lull(cost, norm, lull.began, since), 5 * (epochs - since - PATIENCE) > since - lull.began


def _restarted(state: State, problem: Problem, restarts: Restarts) -> State:
    def anew() -> State:
        fresh = problem.start(restarts.draw(state.restarts + 1))
        lull = fresh.lull and fresh.lull._replace(began=state.epochs, since=state.epochs)
        return state._replace(
            proposal=fresh.proposal,
            memory=fresh.memory,
            lull=lull,
            restarts=state.restarts + 1,
            code=fresh.code,
        )

    with cm.phase("restart"):
        missed = (state.code != 0) & (state.code != Stop.BIT_ERROR.code)
        allowed = (state.restarts < restarts.limit) & (state.epochs < problem.epochs)
        return cm.cond(missed & allowed, anew, lambda: state)
