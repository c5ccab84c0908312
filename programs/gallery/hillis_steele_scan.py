"""Prefix sums by doubling shifts (Hillis and Steele): lg n rounds, n lg n work."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example
from programs.gallery.problems import prefix_sums


@cm.program
def hillis_steele_scan(x: Field, i: Axis) -> Field:
    def double(level: Field, sums: Field) -> Field:
        return sums + cm.shift(sums, i, -(1 << level), fill=0)

    return cm.for_each((i.size - 1).bit_length(), double, x)


def example(size: int, rng: np.random.Generator) -> Example:
    return prefix_sums(hillis_steele_scan, size, rng)
