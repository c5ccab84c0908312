"""The nested training sets of incremental learning."""

from __future__ import annotations

import numpy as np


def nested_sets(labels: np.ndarray) -> list[np.ndarray]:
    """The positions in each set: set i has the first 2^i rows of every class, and the last has all rows."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    seniority = np.empty(len(labels), np.int64)
    seniority[order] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return [np.flatnonzero(seniority < 2**i) for i in range(int(sizes.max() - 1).bit_length() + 1)]
