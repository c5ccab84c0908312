"""Column statistics, and the scaling that `auto` derives from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainer.data.rows import chunks
from trainer.data.table import Table


@dataclass(frozen=True)
class Moments:
    """For each column, over the values that are present."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # the sum of squared deviations
    range: np.ndarray

    @classmethod
    def of(cls, table: Table, rows: np.ndarray, columns: Sequence[int]) -> Moments:
        """One pass in fixed chunks, merged by Chan's formula, which does not cancel for large means."""
        count, mean, squares = np.zeros((3, len(columns)))
        low, high = np.full((2, len(columns)), np.nan)
        for chunk in chunks(len(rows), len(columns)):
            block = table.block(rows[chunk], columns)
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            gaps = np.isnan(block)
            added = len(block) - gaps.sum(axis=0)
            block[gaps] = 0
            centre = block.sum(axis=0) / np.maximum(added, 1)
            block -= centre
            block[gaps] = 0
            share = added / np.maximum(count + added, 1)
            squares += np.square(block, out=block).sum(axis=0) + (centre - mean) ** 2 * count * share
            mean += (centre - mean) * share
            count += added
        return cls(count, mean, squares, np.nan_to_num(high - low))


def input_factors(moments: Moments, shares: np.ndarray, rows: int) -> np.ndarray:
    """A factor for each numeric column, and then for each flag that is set in that share of the rows.

    Dividing by the range, not the deviation, keeps a rarely inked pixel from shouting. All inputs are then
    scaled alike, to a mean square of 2 / sqrt(inputs). A constant column gets 0: it taught nothing.
    """
    ranges = np.concatenate([moments.range, shares < 1])
    variances = np.concatenate([moments.squares / rows, shares * (1 - shares)])
    factors = np.divide(1, ranges, out=np.zeros_like(ranges), where=(ranges > 0) & (variances > 0))
    total = (variances * factors * factors).sum()
    return factors * np.sqrt(2 * np.sqrt(len(factors)) / total) if total else factors
