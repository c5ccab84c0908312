"""What each primitive means, in NumPy, on values that one process holds whole.

Each function takes the result's axes, shape and type as a `Result`, then its operands.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from cm_sim.axes import Axes, Axis, split_axis, union, without
from cm_sim.errors import AddressError
from cm_sim.operations import OPERATIONS, identity, ufunc


class Operand(Protocol):
    @property
    def axes(self) -> Axes: ...
    @property
    def data(self) -> Any: ...


class Share(NamedTuple):
    """An array with named dimensions."""

    axes: Axes
    data: np.ndarray


class Result(NamedTuple):
    axes: Axes
    shape: tuple[int, ...]
    dtype: np.dtype


@lru_cache(maxsize=8192)
def _alignment(axes: Axes, grid: Axes) -> tuple[tuple[int, ...], tuple[Any, ...]]:
    order = tuple(axes.index(axis) for axis in grid if axis in axes)
    return order, (*(slice(None) if axis in axes else None for axis in grid), Ellipsis)


def aligned(x: Operand, grid: Axes) -> np.ndarray:
    """The operand with one dimension for each axis of the grid, ready to broadcast."""
    if x.axes == grid:
        return x.data
    order, widen = _alignment(x.axes, grid)
    return x.data.transpose(order)[widen]


def axes_of(x: Operand | None) -> Axes:
    return () if x is None else x.axes


def bad_address(address: int, axis: Axis) -> AddressError:
    return AddressError(
        f"address {address} is outside axis {axis.name!r}, whose {axis.size} positions count from 0; "
        "correct the index, or switch those processors off with cm.where"
    )


def check_addresses(addresses: np.ndarray, axis: Axis) -> None:
    if addresses.size and not (addresses.min() >= 0 and addresses.max() < axis.size):
        raise bad_address(int(addresses[(addresses < 0) | (addresses >= axis.size)][0]), axis)


def map(result: Result, *operands: Operand, operation: str) -> np.ndarray:
    entry, arrays = OPERATIONS[operation], [aligned(x, result.axes) for x in operands]
    if entry.kind == "function":  # NumPy picks a routine, and so the last bit, by the strides
        arrays = [np.asarray(array, order="C") for array in arrays]
    values = np.asarray(entry.meaning(*arrays))
    return values if values.shape == result.shape else np.broadcast_to(values, result.shape)


def cast(result: Result, x: Operand) -> np.ndarray:
    """Floats become integers by dropping the fraction, held to the type's range; NaN becomes zero."""
    if x.data.dtype.kind != "f" or result.dtype.kind not in "iu":
        return x.data.astype(result.dtype)
    limits = np.iinfo(result.dtype)
    inside = np.where(x.data == x.data, x.data, 0).astype(result.dtype)
    low, high = result.dtype.type(limits.min), result.dtype.type(limits.max)
    return np.where(x.data >= float(limits.max), high, np.where(x.data <= float(limits.min), low, inside))


def reduce(result: Result, x: Operand, *, axis: Axis, combiner: str) -> np.ndarray:
    start = identity(combiner, result.dtype)
    return np.asarray(ufunc(combiner).reduce(x.data, x.axes.index(axis), result.dtype, initial=start))


def dot(result: Result, x: Operand, y: Operand, *, axis: Axis, combiner: str = "add") -> np.ndarray:
    # Not matmul: BLAS changes its order of summation with its thread count.
    grid = (*result.axes, axis)
    numbers = [[grid.index(each) for each in axes] for axes in (x.axes, y.axes, result.axes)]
    return np.asarray(np.einsum(x.data, numbers[0], y.data, numbers[1], numbers[2], order="C"))


def running(values: np.ndarray, restarts: np.ndarray | None, combiner: str) -> np.ndarray:
    """The running value down the first dimension, combined strictly in order and begun anew at restarts."""
    if restarts is None:
        if combiner == "copy":
            return np.broadcast_to(values[:1], values.shape)
        return ufunc(combiner).accumulate(values, 0, values.dtype)
    # As one line, with a restart at the head of each row. Long segments are taken one by one, and the rest
    # together, a position at a time, so that Python makes at most 2 sqrt(n) passes.
    line, flags = np.moveaxis(values, 0, -1).flatten(), np.moveaxis(restarts, 0, -1).flatten()
    flags[:: max(1, len(values))] = True
    heads = np.flatnonzero(flags)
    lengths = np.diff(heads, append=len(line))
    if combiner == "copy":
        line = np.repeat(line[heads], lengths)
    else:
        combine, long = ufunc(combiner), lengths > math.isqrt(len(line))
        for head, length in zip(heads[long], lengths[long], strict=True):
            combine.accumulate(line[head : head + length], out=line[head : head + length])
        places, left = heads[~long], lengths[~long]
        while len(places := places[left > 1] + 1):
            left = left[left > 1] - 1
            line[places] = combine(line[places - 1], line[places])
    return np.moveaxis(line.reshape(*values.shape[1:], len(values)), -1, 0)


def get(
    result: Result, x: Operand, index: Operand, active: Operand | None = None, *, axis: Axis
) -> np.ndarray:
    if 0 in result.shape:  # nobody asks
        return np.zeros(result.shape, result.dtype)
    addresses = aligned(index, result.axes)
    if active is not None:
        addresses = np.where(aligned(active, result.axes), addresses, 0)
    if x.data.size == 0:  # no address of an empty axis is good, not even the 0 of an inactive processor
        asking = np.broadcast_to(True if active is None else aligned(active, result.axes), result.shape)
        check_addresses(np.broadcast_to(addresses, result.shape)[asking], axis)
        return np.zeros(result.shape, result.dtype)
    check_addresses(addresses, axis)
    coordinates = [
        addresses if each == axis else aligned(Share((each,), np.arange(length)), result.axes)
        for each, length in zip(x.axes, x.data.shape, strict=True)
    ]
    return np.broadcast_to(x.data[tuple(coordinates)], result.shape)


def message_grid(x: Axes, index: Axes, active: Axes, into: Axes, axis: Axis) -> Axes:
    """The processors that send. Messages combine in the order of this grid, whose split axis comes first."""
    grid = union(x, index, active, without(into, axis))
    split = split_axis(grid)
    return grid if split is None else (split, *without(grid, split))


def messages(
    x: Operand, index: Operand, into: Operand, active: Operand | None, axis: Axis
) -> tuple[list[np.ndarray], np.ndarray]:
    """The messages of a send in order: their coordinates along each axis of `into`, and their values."""
    grid = message_grid(x.axes, index.axes, axes_of(active), into.axes, axis)
    sources = [
        index if each == axis else Share((each,), np.arange(length))
        for each, length in zip(into.axes, into.data.shape, strict=True)
    ]
    *columns, values, sending = np.broadcast_arrays(
        *(aligned(each, grid) for each in (*sources, x)), True if active is None else aligned(active, grid)
    )
    *columns, values = (each.ravel() if active is None else each[sending] for each in (*columns, values))
    check_addresses(columns[into.axes.index(axis)], axis)
    return columns, values


def deliver(places: np.ndarray, coordinates: list[np.ndarray], values: np.ndarray, combiner: str) -> None:
    """Combine messages with what the places hold; under "copy" the last message stays."""
    if combiner == "copy":
        places[tuple(coordinates)] = values
    else:
        ufunc(combiner).at(places, tuple(coordinates), values)


def received(
    into: np.ndarray, coordinates: list[np.ndarray], values: np.ndarray, combiner: str
) -> np.ndarray:
    places = into.copy()
    if combiner != "copy":
        places[tuple(coordinates)] = identity(combiner, places.dtype)
    deliver(places, coordinates, values, combiner)
    return places


def send(
    result: Result,
    into: Operand,
    x: Operand,
    index: Operand,
    active: Operand | None = None,
    *,
    axis: Axis,
    combiner: str,
) -> np.ndarray:
    return received(into.data, *messages(x, index, into, active, axis), combiner)


def shift(result: Result, x: Operand, by: Operand, *, axis: Axis) -> np.ndarray:
    return np.roll(x.data, -int(by.data), x.axes.index(axis))


def _window(x: Operand, axis: Axis, start: int, length: int) -> tuple[slice, ...]:
    return (slice(None),) * x.axes.index(axis) + (slice(start, start + length),)


def view(result: Result, x: Operand, *, axis: Axis, start: int, parts: Axes) -> np.ndarray:
    return x.data[_window(x, axis, start, math.prod(part.size for part in parts))].reshape(result.shape)


def place(result: Result, into: Operand, x: Operand, *, axis: Axis, start: int, parts: Axes) -> np.ndarray:
    at, places = into.axes.index(axis), into.data.copy()
    window = places[_window(into, axis, start, math.prod(part.size for part in parts))]
    window[...] = aligned(x, into.axes[:at] + parts + into.axes[at + 1 :]).reshape(window.shape)
    return places


def order(result: Result, x: Operand, *, axis: Axis) -> np.ndarray:
    """The address of the smallest value, then of the next; equal values stay in order, and NaN goes last."""
    at = x.axes.index(axis)
    if x.data.dtype.kind == "f" or x.data.itemsize > 4 or not 256 < axis.size < 2**31:
        return np.argsort(x.data, at, kind="stable")
    # With its address in the low bits every key is distinct, and NumPy's vectorised sort can take it.
    addresses = aligned(Share((axis,), np.arange(axis.size)), x.axes)
    return np.sort((x.data.astype(np.int64) << 31) | addresses, at) & (2**31 - 1)


def sort(result: Result, x: Operand, *, axis: Axis) -> np.ndarray:
    values = np.sort(x.data, x.axes.index(axis))
    if values.dtype.kind == "f" and np.signbit(x.data[x.data == 0]).any():  # equal, yet not the same
        return np.sort(x.data, x.axes.index(axis), kind="stable")
    return values


def rank(result: Result, x: Operand, *, axis: Axis) -> np.ndarray:
    ranks, addresses = np.empty(x.data.shape, np.int64), Share((axis,), np.arange(axis.size))
    np.put_along_axis(ranks, order(result, x, axis=axis), aligned(addresses, x.axes), x.axes.index(axis))
    return ranks
