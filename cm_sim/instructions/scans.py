"""Instructions that combine values along an axis: reductions, dot products, scans and sorting."""

from __future__ import annotations

import numpy as np

from cm_sim.axes import Axes, Axis, union, without
from cm_sim.context import bare, current
from cm_sim.errors import MachineError
from cm_sim.fields import (
    BOOL,
    INDEX,
    Field,
    Value,
    apply,
    as_field,
    common_type,
    converted,
    flag_of,
    literal,
    masked,
    primitive,
    widened,
)
from cm_sim.instructions.checks import check_along, check_combiner
from cm_sim.instructions.moves import get, send, shift
from cm_sim.instructions.sources import address, broadcast
from cm_sim.operations import COMBINERS, identity


def _total_type(dtype: np.dtype, op: str) -> np.dtype:
    """Sums and products of booleans and short integers are 64 bits wide, as in NumPy."""
    if op in ("add", "mul") and dtype.kind != "f":
        return np.dtype(np.uint64) if dtype.kind == "u" else INDEX
    return dtype


def _along(kind: str, dtype: np.dtype, axis: Axis, *operands: Field) -> tuple[Axes, Field | None]:
    """Check and charge an instruction that works along an axis. Returns its grid and mask."""
    context = current()
    grid, mask = context.scope(union(*(x.axes for x in operands)))
    check_along(context, kind, axis, grid)
    for x in dict.fromkeys(operands):
        context.charge_delivery(x, grid)
    context.charge(kind, dtype, grid, (axis,))
    return grid, mask


def _reduced(total: Field, axis: Axis, mask: Field | None) -> Field:
    return total if mask is None or axis in mask.axes else masked(total, mask)


def reduce(x: Value, axis: Axis, op: str = "add") -> Field:
    """The active values along the axis, combined. With none active, the operator's identity."""
    x = as_field(x)
    check_combiner(op, x, "cm.reduce")
    x = converted(x, _total_type(x.dtype, op))
    grid, mask = _along("reduce", x.dtype, axis, x)
    values = masked(widened(x, grid), mask, identity(op, x.dtype))
    return _reduced(
        primitive("reduce", without(grid, axis), x.dtype, values, axis=axis, combiner=op), axis, mask
    )


def dot(x: Value, y: Value, axis: Axis) -> Field:
    """The sum of x * y along the axis. It is charged as that, but the product is never stored."""
    dtype = _total_type(common_type("multiply", x, y), "add")
    x, y = converted(x, dtype), converted(y, dtype)
    grid, mask = _along("reduce", dtype, axis, x, y)
    current().charge("multiply", dtype, grid)
    x, y = masked(x, mask), masked(y, mask)
    return _reduced(primitive("dot", without(grid, axis), dtype, x, y, axis=axis, combiner="add"), axis, mask)


def scan(
    x: Value,
    axis: Axis,
    op: str = "add",
    segments: Field | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    mode: str = "segment",
) -> Field:
    """Each active processor gets the combination of the active values up to its own, within its segment.

    "copy" hands on the first active value. In "segment" mode a flag marks a segment's low-address end and counts
    even if inactive, and an exclusive scan starts each segment with the identity. In "start" mode an active flag
    marks the first place in the direction of travel, where an exclusive scan gives the previous segment's total.
    """
    if mode not in ("segment", "start"):
        raise MachineError(f"cm.scan has no mode {mode!r}; use 'segment' or 'start'")
    x = as_field(x)
    check_combiner(op, x, "cm.scan", (*COMBINERS, "copy"))
    x = converted(x, _total_type(x.dtype, op))
    flags = None if segments is None else flag_of(segments, "the segment flags")
    grid, mask = _along("scan", x.dtype, axis, x, *([] if flags is None else [flags]))

    def run(values: Field, restart: Field | None, combiner: str, exclusive: bool) -> Field:
        operands = [widened(values, grid)] + ([] if restart is None else [restart])
        options = {"axis": axis, "combiner": combiner, "reverse": bool(reverse), "exclusive": bool(exclusive)}
        return primitive("scan", grid, values.dtype, *operands, **options)

    with bare():
        start = identity(op, x.dtype)
        if flags is not None and mode == "start":
            flags = masked(flags, mask)
        elif flags is not None and reverse:
            flags = shift(widened(flags, union(flags.axes, (axis,))), axis, 1, fill=False)
        restart = flags
        if op == "copy" and mask is not None:
            restart = mask & (run(mask.astype(INDEX), flags, "add", False) == literal(1, INDEX))
        result = run(masked(x, mask, start), restart, op, exclusive)
        if exclusive and mode == "segment" and restart is not None:
            result = masked(result, ~restart, start)
        result.mask = None
        return masked(result, mask)


def _extreme(x: Value, axis: Axis, op: str) -> Field:
    x = as_field(x)
    grid, mask = _along("reduce", x.dtype, axis, x)
    context = current()
    context.charge("spread", x.dtype, grid, (axis,))
    context.charge("add", x.dtype, grid)
    context.charge("reduce", INDEX, grid, (axis,))
    with bare():
        best = reduce(masked(widened(x, grid), mask, identity(op, x.dtype)), axis, op)
        found = masked((x == best) | (x != x), mask)
        nowhere = identity("min", INDEX)
        first = reduce(masked(address(axis), found, nowhere), axis, "min")
        return _reduced(masked(first, first != literal(nowhere, INDEX), -1), axis, mask)


def argmin(x: Value, axis: Axis) -> Field:
    """The lowest address of the smallest active value, or of NaN; -1 if none is active."""
    return _extreme(x, axis, "min")


def argmax(x: Value, axis: Axis) -> Field:
    """The lowest address of the largest active value, or of NaN; -1 if none is active."""
    return _extreme(x, axis, "max")


def _sorted(name: str, x: Field, axis: Axis, grid: Axes, mask: Field | None) -> Field:
    """The primitive "rank", "order" or "sort", among the active processors alone."""
    with bare():
        x = widened(x, grid)
        if mask is None:
            return primitive(name, grid, x.dtype if name == "sort" else INDEX, x, axis=axis)
        order = primitive("order", grid, INDEX, x, axis=axis)
        active = get(widened(mask, grid), axis, order)
        places = scan(active, axis, exclusive=True)
        values, index = {
            "rank": (places, order),
            "order": (order, places),
            "sort": (get(x, axis, order), places),
        }[name]
        # Inactive processors add nothing, at a place that exists.
        index = apply("minimum", index, axis.size - 1)
        result = send(
            masked(values, active), index, broadcast(0, *grid, dtype=values.dtype), axis, _merger(values)
        )
        return masked(result, mask) if name == "rank" else result


def _merger(x: Field) -> str:
    return "or" if x.dtype == BOOL else "add"


def rank(x: Value, axis: Axis) -> Field:
    """Each active value's place in ascending order, from 0. Equal values keep their order, and NaN is last."""
    x = as_field(x)
    return _sorted("rank", x, axis, *_along("sort", x.dtype, axis, x))


def _sent_to_rank(name: str, x: Field, axis: Axis) -> Field:
    grid, mask = _along("sort", x.dtype, axis, x)
    current().charge("send", x.dtype if name == "sort" else INDEX, grid, (axis,), fan_in=1)
    return _sorted(name, x, axis, grid, mask)


def sort(x: Value, axis: Axis) -> Field:
    """The active values sent to their ranks: ascending from address 0, with zeros after them."""
    return _sent_to_rank("sort", as_field(x), axis)


def argsort(x: Value, axis: Axis) -> Field:
    """The addresses of the active values sent to their ranks, so that `get` with it sorts."""
    return _sent_to_rank("order", as_field(x), axis)
