"""Prints the bytes that all ranks send for each instruction, as shares of the field's size."""

import json

import numpy as np

import cm_sim as cm

N = 50_000
i, bins = cm.Axis("i", N, split=True), cm.Axis("bin", 10)
few, whole = cm.Axis("few", 5, split=True, leaf=1), cm.Axis("whole", N)


def neighbour():
    return (cm.address(i) + 3) % N


INSTRUCTIONS = {
    "shift": lambda x: cm.shift(x, i, 2),
    "shift back with fill": lambda x: cm.shift(x, i, -1, fill=0),
    "reduce": lambda x: cm.reduce(x, i),
    "argmax": lambda x: cm.argmax(x, i),
    "scan": lambda x: cm.scan(x, i),
    "segmented scan": lambda x: cm.scan(x, i, "max", segments=x > 0.99999, reverse=True),
    "get from neighbours": lambda x: cm.get(x, i, neighbour()),
    "get from one place": lambda x: cm.get(x, i, cm.address(i) % 2),
    "spread": lambda x: cm.spread_from(x, i, N - 1),
    "send to neighbours": lambda x: cm.send(x, neighbour(), x, i),
    "histogram": lambda x: cm.send(x, (x * 10).astype(int), cm.broadcast(0.0, bins), bins, "add"),
    "few into many": lambda x: cm.send(1.0, cm.address(few), cm.broadcast(0.0, whole), whole, "add"),
    "rename": lambda x: cm.rename(x, i, cm.Axis("k", N, split=True)),
    "scan with a function": lambda x: cm.scan(x, i, cm.maximum),
}

if __name__ == "__main__":
    values, shares = np.random.default_rng(0).random(N), {}
    for name, instruction in INSTRUCTIONS.items():
        with cm.Machine(compiled=False) as machine:
            instruction(cm.field(values, i))
        shares[name] = machine.measured()["mpi_bytes"] / values.nbytes
    if cm.world().rank == 0:
        print(json.dumps(shares))
