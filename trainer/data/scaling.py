"""Column statistics, and the scaling that `auto` derives from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainer.data.rows import chunks
from trainer.data.table import Table, ordinary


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
            values = table.stored(rows[chunk], columns)
            least, most = _extremes(np.minimum, values), _extremes(np.maximum, values)
            if ordinary(least) and ordinary(most):
                block, gaps = values.astype(np.float64, order="C"), np.zeros((0, len(columns)), bool)
            else:
                block = table.block(rows[chunk], columns)
                least, most, gaps = _extremes(np.fmin, block), _extremes(np.fmax, block), np.isnan(block)
            low, high, missing = np.fmin(low, least), np.fmax(high, most), np.flatnonzero(gaps)
            added = len(block) - gaps.sum(axis=0)
            block.put(missing, 0)
            centre = _totals(block) / np.maximum(added, 1)
            block -= centre
            block.put(missing, 0)
            share = added / np.maximum(count + added, 1)
            squares += _totals(block, block) + (centre - mean) ** 2 * count * share
            mean += (centre - mean) * share
            count += added
        return cls(count, mean, squares, np.nan_to_num(high - low))


def _extremes(choose: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Of each column. NumPy pays for each row that it reduces, so short rows are first taken half against half."""
    while len(values) > values.shape[1] + 16:
        half = (len(values) + 1) // 2
        values = choose(values[:half], values[-half:])
    return choose.reduce(values)


def _totals(*factors: np.ndarray) -> np.ndarray:
    """Each column's sum of products, without storing them. A lone column is summed in pairs, which rounds less."""
    if factors[0].shape[1] == 1:
        return np.prod(factors, axis=0).sum(axis=0)
    return np.einsum(",".join(["ij"] * len(factors)) + "->j", *factors)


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
