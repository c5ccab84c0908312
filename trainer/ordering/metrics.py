"""Metrics on the parts of a pattern, as machine programs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import cm_sim as cm

Metric = Callable[[cm.Field, cm.Field, cm.Axis], cm.Field]


def pattern_axes(rows: int) -> tuple[cm.Axis, cm.Axis]:
    """The split axis of patterns, and the second name for it that makes all pairs."""
    if rows < 1:
        raise cm.MachineError("there are no patterns to order; give at least one row")
    return cm.Axis("pattern", rows, split=True), cm.Axis("other", rows, varying=True)


@dataclass(frozen=True)
class Subspace:
    """One part of every pattern, with its metric: the distances are `measure(near, far, *constants)`.

    `near` is a tree of fields on `pattern`, and `far` a tree of fields on `other`.
    """

    pattern: cm.Axis
    other: cm.Axis
    measure: Callable[..., cm.Field]
    near: Any
    far: Any
    constants: tuple[Any, ...] = ()

    def distances(self) -> cm.Field:
        """The distance between each pattern and each other one."""
        return _distances(self)

    def distances_from(self, row: cm.Value) -> cm.Field:
        """The distance between each pattern and the one in that row."""

        def fetch(x: cm.Field) -> cm.Field:
            # From a stored matrix each pattern fetches its one entry. A spread would occupy all pairs.
            return cm.get(x, self.other, cm.spread(row, self.pattern) if self.pattern in x.axes else row)

        return self.measure(self.near, cm.tree_map(fetch, self.far), *self.constants)

    def window(self, start: int, block: cm.Axis) -> Subspace:
        """This subspace with only a stretch of the other patterns, on the axis `block`."""
        far = cm.tree_map(lambda x: cm.view(x, self.other, block, start=start), self.far)
        return replace(self, other=block, far=far)

    def stored(self) -> Subspace:
        """The same distances, worked out now and looked up afterwards."""
        return Subspace(self.pattern, self.other, _looked_up, None, self.distances())


@cm.program
def _distances(subspace: Subspace) -> cm.Field:
    return subspace.measure(subspace.near, subspace.far, *subspace.constants)


def _looked_up(_: None, distances: cm.Field) -> cm.Field:
    return distances


def subspace(values: Any, metric: Metric, dtype: DTypeLike | None = None) -> Subspace:
    """Rows of `values` under a metric of your own.

    `metric(x, y, feature)` gets two fields that share the axis `feature`, and reduces that axis away.
    """
    if len(getattr(values, "shape", ())) != 2:
        values = np.atleast_1d(values)
        values = values.reshape(len(values), -1 if values.size else 0)
    rows, width = values.shape
    (pattern, other), feature = pattern_axes(rows), cm.Axis("feature", width, serial=True)
    with cm.phase("distances"):
        near = cm.field(values, pattern, feature, dtype=dtype)
        return Subspace(pattern, other, _measured, near, cm.rename(near, pattern, other), (metric, feature))


def _measured(near: cm.Field, far: cm.Field, metric: Metric, feature: cm.Axis) -> cm.Field:
    # With `far` first, one pattern's distances lie side by side in a stored matrix.
    distances, pairs = metric(far, near, feature), {*near.axes, *far.axes} - {feature}
    if not isinstance(distances, cm.Field) or set(distances.axes) != pairs:
        raise cm.AxisError(
            "a metric must give one distance for each pair of patterns; "
            "combine its two fields, and remove the feature axis with cm.reduce or cm.dot"
        )
    return distances


def _euclidean(x: cm.Field, y: cm.Field, feature: cm.Axis) -> cm.Field:
    difference = x - y  # not |x|^2 + |y|^2 - 2xy, which cancels
    return cm.sqrt(cm.dot(difference, difference, feature))


def _hamming(x: cm.Field, y: cm.Field, feature: cm.Axis) -> cm.Field:
    return cm.reduce(x != y, feature).astype(np.int32)


def _discrete(x: cm.Field, y: cm.Field, feature: cm.Axis) -> cm.Field:
    return cm.reduce(x != y, feature, "or")


def euclidean(values: Any) -> Subspace:
    """The straight-line distance between rows."""
    return subspace(values, _euclidean, np.float64)


def hamming(values: Any) -> Subspace:
    """The number of columns in which two rows differ."""
    return subspace(values, _hamming)


def discrete(values: Any) -> Subspace:
    """0 between equal rows, and 1 between any others."""
    return subspace(values, _discrete)
