"""What the instructions mean, one processor after another, on Python numbers and lists."""

import math
import operator

import numpy as np

DTYPES = [
    "int64",
    "float64",
    "bool",
    "float32",
    "uint8",
    "int32",
    "uint64",
    "int8",
    "int16",
    "uint16",
    "uint32",
]


def stored(value, dtype):
    """A Python number after a stay in a word of that type."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return bool(value)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(dtype.type(value))
    lowest = int(np.iinfo(dtype).min)
    return (int(value) - lowest) % 2 ** (8 * dtype.itemsize) + lowest


def smaller(a, b):
    return a if a != a or a < b else b


def larger(a, b):
    return a if a != a or a > b else b


COMBINERS = {
    "add": operator.add,
    "mul": operator.mul,
    "min": smaller,
    "max": larger,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def combiner(op, dtype):
    function = {**COMBINERS, "copy": lambda a, b: a, "overwrite": lambda a, b: b}[op]
    return lambda a, b: stored(function(a, b), dtype)


def identity(op, dtype):
    kind = np.dtype(dtype).kind
    if kind in "iu":
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    else:
        low, high = (False, True) if kind == "b" else (-math.inf, math.inf)
    return stored({"mul": 1, "min": high, "max": low, "and": -1}.get(op, 0), dtype)


def total_type(op, dtype):
    kind = np.dtype(dtype).kind
    return dtype if op not in ("add", "mul") or kind == "f" else "uint64" if kind == "u" else "int64"


def reduce(values, active, combine, start):
    for value, on in zip(values, active, strict=True):
        start = combine(start, value) if on else start
    return start


def scan(values, active, flags, combine, start, exclusive=False, reverse=False, mode="segment", idle=0):
    result, running = [idle] * len(values), None
    for k in reversed(range(len(values))) if reverse else range(len(values)):
        if mode == "segment" and flags[k] and not reverse:
            running = None
        if active[k]:
            before = start if running is None else running
            if mode == "start" and flags[k]:
                running = None
            running = values[k] if running is None else combine(running, values[k])
            result[k] = before if exclusive else running
        if mode == "segment" and flags[k] and reverse:
            running = None
    return result


def segment_totals(values, active, flags, combine, start):
    segment = np.cumsum(flags).tolist()
    totals = {
        number: reduce(
            values, [on and s == number for on, s in zip(active, segment, strict=True)], combine, start
        )
        for number in set(segment)
    }
    return [totals[s] if on else 0 for on, s in zip(active, segment, strict=True)]


def order(values, active):
    """The active addresses by ascending value, NaN last."""
    addresses = [k for k, on in enumerate(active) if on]
    return sorted(addresses, key=lambda k: (1, 0) if values[k] != values[k] else (0, values[k]))


def extreme(values, active, best):
    addresses = [k for k, on in enumerate(active) if on]
    undefined = [k for k in addresses if values[k] != values[k]]
    return undefined[0] if undefined else best(addresses, key=values.__getitem__, default=-1)


def send(messages, into, combine):
    """`messages` are (address, value) pairs, in order."""
    arrived = {}
    for address, value in messages:
        arrived[address] = combine(arrived[address], value) if address in arrived else value
    return [arrived.get(k, old) for k, old in enumerate(into)]


def padded(values, length, fill=0):
    return [*values, *[fill] * (length - len(values))]
