"""Split radix sort: for each bit, the keys with a 0 move ahead of those with a 1."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example
from programs.gallery.problems import sorting


@cm.program
def radix_sort(keys: Field, i: Axis) -> Field:
    def split(bit: Field, keys: Field) -> Field:
        zero = (keys >> bit.astype(keys.dtype)) & 1 == 0
        zeros_before = cm.scan(zero, i, "add", exclusive=True)
        ones_before = cm.address(i) - zeros_before
        place = cm.select(zero, zeros_before, cm.reduce(zero, i, "add") + ones_before)
        return cm.send(keys, place, keys, i)

    return cm.for_each(8 * keys.dtype.itemsize, split, keys)


def example(size: int, rng: np.random.Generator) -> Example:
    return sorting(radix_sort, size, rng)
