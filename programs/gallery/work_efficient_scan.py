"""Prefix sums by adding pairs and scanning those: 2 lg n rounds, linear work."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example
from programs.gallery.problems import prefix_sums


def _sums(x: Field, i: Axis, level: int) -> Field:
    if i.size < 2:
        return x
    pair = Axis(f"level {level}", (i.size + 1) // 2, split=True)
    parent, second = cm.address(i) >> 1, cm.address(i) & 1 == 1
    pair_sums = cm.send(x, parent, cm.broadcast(0, pair), pair, "add")
    before_pair = cm.shift(_sums(pair_sums, pair, level + 1), pair, -1, fill=0)
    return cm.get(before_pair, pair, parent) + cm.select(second, cm.shift(x, i, -1), 0) + x


@cm.program
def work_efficient_scan(x: Field, i: Axis) -> Field:
    return _sums(x, i, 1)


def example(size: int, rng: np.random.Generator) -> Example:
    return prefix_sums(work_efficient_scan, size, rng)
