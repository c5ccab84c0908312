"""Segmented quicksort: every segment splits about its first key at once; lg n rounds on random keys."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example
from programs.gallery.problems import sorting

State = tuple[Field, Field]  # the keys, and a flag at the head of each segment


@cm.program
def quicksort(keys: Field, i: Axis) -> Field:
    def unsorted(state: State) -> Field:
        return cm.reduce(cm.shift(state[0], i, -1, fill=state[0]) > state[0], i, "or")

    def partition(state: State) -> State:
        keys, heads = state
        pivot = cm.scan(keys, i, "copy", heads)
        start = place = cm.scan(cm.address(i), i, "copy", heads)
        leads = heads
        for part in (keys < pivot, keys == pivot, keys > pivot):
            number = cm.scan(part, i, "add", heads, exclusive=True)
            place, leads = cm.select(part, start + number, place), cm.select(part, number == 0, leads)
            start = start + cm.segment_reduce(part, i, "add", heads)
        return cm.send(keys, place, keys, i), cm.send(leads, place, heads, i)

    return cm.loop(unsorted, partition, (keys, cm.address(i) == 0))[0]


def example(size: int, rng: np.random.Generator) -> Example:
    return sorting(quicksort, size, rng)
