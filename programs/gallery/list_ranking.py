"""Each cell's distance from the end of a linked list, by pointer jumping: lg n rounds."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example

END = -1


@cm.program
def list_ranking(following: Field, cell: Axis) -> Field:
    def jump(state: tuple[Field, Field]) -> tuple[Field, Field]:
        pointer, distance = state
        with cm.where(pointer != END):
            further = cm.get(pointer, cell, pointer)
            return cm.assign(pointer, further), cm.assign(
                distance, distance + cm.get(distance, cell, pointer)
            )

    start = following, (following != END).astype(int)
    return cm.loop(lambda state: cm.reduce(state[0] != END, cell, "or"), jump, start)[1]


def example(size: int, rng: np.random.Generator) -> Example:
    cell, path, following = Axis("cell", size, split=True), rng.permutation(size), np.full(size, END)
    following[path[:-1]] = path[1:]
    arguments = cm.field(following, cell), cell
    return Example(f"{size:,} cells", list_ranking, arguments, lambda: size - 1 - np.argsort(path))
