"""Statistics of trials. Every trial counts, however it ended."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from textwrap import fill

import numpy as np
from numpy.typing import ArrayLike

from programs.experiments.tables import NOTE_WIDTH, Column, Row, Table
from trainer import Stop, Trial

CONFIDENCE = 0.95
RESAMPLES = 2000
FEWEST_TO_RESAMPLE = 16  # a bootstrap of fewer trials gives far too narrow an interval


def mean(values: Sequence[float] | np.ndarray) -> float | None:
    return float(np.mean(values)) if len(values) else None


def deviation(values: Sequence[float] | np.ndarray) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def geometric_mean(values: ArrayLike) -> float:
    return float(np.exp(np.mean(np.log(values))))


def margin(values: Sequence[float] | np.ndarray) -> float | None:
    """Half the width of Student's interval for the mean."""
    from scipy.special import stdtrit

    if (spread := deviation(values)) is None:
        return None
    return float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * spread / math.sqrt(len(values))


def ees_interval(trials: Sequence[Trial]) -> tuple[float | None, float | None]:
    """The bootstrap interval of the expected epochs to solution. None is an open or unknown end."""
    if len(trials) < FEWEST_TO_RESAMPLE:
        return None, None
    epochs, hits = np.array([(trial.normalized_epochs, trial.solved) for trial in trials]).T
    random = np.random.default_rng(0)
    picks = (random.integers(len(trials), size=len(trials)) for _ in range(RESAMPLES))
    draws = [epochs[each].sum() / solved if (solved := hits[each].sum()) else math.inf for each in picks]
    ends = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], method="nearest")
    low, high = (float(end) if math.isfinite(end) else None for end in ends)
    return low, high


def ees_interval_text(row: Row) -> str:
    high = "no bound" if row["ees_high"] is None else f"{row['ees_high']:,.0f}"
    return f"{row['ees_low']:,.0f} to {high}"


def evaluations_per_search(trials: Sequence[Trial]) -> float | None:
    """The first epoch of a descent only looks at the starting point."""
    searches = sum(trial.iterations for trial in trials)
    return sum(trial.epochs - 1 for trial in trials) / searches if searches else None


def stop_counts(trials: Sequence[Trial]) -> Row:
    counts = Counter(trial.stop for trial in trials)
    return {_stop_key(stop): counts[stop] for stop in Stop if stop != Stop.INTERRUPTED}


def stops_text(row: Row) -> str:
    """A row's `stop_counts` in words."""
    return ", ".join(f"{count:,} {stop}" for stop in Stop if (count := row.get(_stop_key(stop))))


def _stop_key(stop: Stop) -> str:
    return f"stopped_{stop.replace('-', '_')}"


def claim(says: str, found: str, holds: bool) -> Row:
    return {"claim": says, "found": found, "holds": bool(holds)}


class Claims(Table):
    """What the paper says, each with what was found and a verdict."""

    def __init__(self, rows: Sequence[Row]) -> None:
        super().__init__("claims", "The paper's claims, in these runs", (Column("claim", ""),), rows)

    def __str__(self) -> str:
        lines = [self.title]
        for row in self.rows:
            lines.append(f"{'holds' if row['holds'] else 'FAILS'}  {row['claim']}")
            lines.append(fill(row["found"], NOTE_WIDTH, initial_indent=" " * 9, subsequent_indent=" " * 9))
        return "\n".join(lines)
