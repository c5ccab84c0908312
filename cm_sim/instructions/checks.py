"""The rules that several instructions share."""

from __future__ import annotations

from collections.abc import Collection

from cm_sim.axes import Axes, Axis, names, union
from cm_sim.context import Context
from cm_sim.errors import AxisError, MachineError
from cm_sim.fields import Field, common_type
from cm_sim.operations import COMBINERS


def check_along(context: Context, instruction: str, axis: Axis, axes: Axes) -> None:
    """An instruction is about to move values along `axis` of a field on `axes`."""
    if axis not in axes:
        union((axis,), tuple(each for each in axes if each.name == getattr(axis, "name", None)))
        raise AxisError(
            f"cannot {instruction} along {axis.name!r}: the field is on {names(axes)}; "
            "name one of its axes, or add that one with cm.spread"
        )
    if context.running is not None and axis in context.running.mask.axes:
        raise AxisError(
            f"cannot {instruction} along {axis.name!r} inside a loop over it, whose trials are independent; "
            "do it after the loop, or use a loop without `over`"
        )


def check_combiner(op: object, x: Field, instruction: str, allowed: Collection[object] = COMBINERS) -> None:
    if op not in allowed:
        raise MachineError(f"{instruction} has no operator {op!r}; use {', '.join(map(repr, allowed))}")
    if op in COMBINERS:
        common_type(COMBINERS[op], x)
