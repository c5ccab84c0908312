"""Prefix sums by the machine's own scan instruction, for comparison."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example
from programs.gallery.problems import prefix_sums


@cm.program
def scan(x: Field, i: Axis) -> Field:
    return cm.scan(x, i, "add")


def example(size: int, rng: np.random.Generator) -> Example:
    return prefix_sums(scan, size, rng)
