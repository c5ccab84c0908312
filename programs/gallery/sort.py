"""Sorting by the machine's own instruction, for comparison."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example
from programs.gallery.problems import sorting


@cm.program
def sort(keys: Field, i: Axis) -> Field:
    return cm.sort(keys, i)


def example(size: int, rng: np.random.Generator) -> Example:
    return sorting(sort, size, rng)
