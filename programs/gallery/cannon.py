"""Cannon's matrix product: skew both matrices, then multiply and shift n times on an n x n grid."""

import numpy as np

import cm_sim as cm
from cm_sim import Axis, Field
from programs.gallery import Example
from programs.gallery.problems import square_grid


@cm.program
def cannon(a: Field, b: Field, row: Axis, column: Axis) -> Field:
    def step(_: Field, state: tuple[Field, Field, Field]) -> tuple[Field, Field, Field]:
        a, b, product = state
        return cm.shift(a, column, 1), cm.shift(b, row, 1), product + a * b

    skew = (cm.address(row) + cm.address(column)) % row.size
    start = cm.get(a, column, skew), cm.get(b, row, skew), cm.broadcast(0.0, row, column)
    return cm.for_each(row.size, step, start)[2]


def example(size: int, rng: np.random.Generator) -> Example:
    row, column = square_grid(size)
    a, b = rng.normal(size=(2, row.size, column.size))
    arguments = cm.field(a, row, column), cm.field(b, row, column), row, column
    return Example(f"{row.size:,} x {row.size:,} matrices", cannon, arguments, lambda: a @ b)
