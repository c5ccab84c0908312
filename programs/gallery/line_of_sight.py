"""Which points along a ray an observer can see: one max-scan of their slopes."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example


@cm.program
def line_of_sight(altitude: Field, i: Axis) -> Field:
    """The eye is at altitude zero, one step before the first point."""
    slope = altitude / (cm.address(i) + 1)
    return slope > cm.scan(slope, i, "max", exclusive=True)


def example(size: int, rng: np.random.Generator) -> Example:
    i, altitude = Axis("i", size, split=True), rng.normal(size=size).cumsum() - 10

    def expected() -> np.ndarray:
        horizon = np.maximum.accumulate(altitude / np.arange(1, size + 1))
        return np.diff(horizon, prepend=-np.inf) > 0

    return Example(f"{size:,} points", line_of_sight, (cm.field(altitude, i), i), expected)
