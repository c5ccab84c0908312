"""The one tree in which the leaves of an axis are summed, whoever holds them.

A node is an aligned run of leaves whose length is a power of two. Siblings merge into their parent, and at
the end the nodes that have no sibling merge from right to left. Ranks and threads pass on whole nodes, so the
order of every addition depends on the number of leaves alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cm_sim.ranks.world import World, share_of

Node = tuple[int, int]  # first leaf, number of leaves
Partial = tuple[Node, np.ndarray]
Merge = Callable[[np.ndarray, np.ndarray], object]  # combines the right partial into the left one


def push(stack: list[Node], node: Node) -> int:
    """Put a node on a stack of earlier ones and merge siblings. Returns the number of merges."""
    first, length = node
    merges = 0
    while stack and stack[-1][1] == length and stack[-1][0] % (2 * length) == 0:
        first, length, merges = stack.pop()[0], 2 * length, merges + 1
    stack.append((first, length))
    return merges


@lru_cache(maxsize=1024)
def climb(leaves: range) -> tuple[tuple[Node, ...], tuple[int, ...]]:
    """The largest nodes that cover a run of leaves, and how many merges follow each leaf on the way."""
    stack: list[Node] = []
    merges = tuple(push(stack, (leaf, 1)) for leaf in leaves)
    return tuple(stack), merges


def combine(partials: Iterable[Partial], merge: Merge) -> list[Partial]:
    """Merge consecutive nodes as far as they go."""
    nodes: list[Node] = []
    values: list[np.ndarray] = []
    for node, value in partials:
        for _ in range(push(nodes, node)):
            merge(values[-1], value)
            value = values.pop()
        values.append(value)
    return list(zip(nodes, values, strict=True))


class Round(NamedTuple):
    """One round of the exchange: send every node held to each target, and receive `nodes` from the source."""

    targets: tuple[int, ...]
    sent: int  # nodes in each message
    source: int
    nodes: tuple[Node, ...]


@lru_cache(maxsize=1024)
def plan(leaves: int, rank: int, ranks: int) -> tuple[Round, ...]:
    """A butterfly: in each round a group of ranks swaps nodes with its sibling group, and the two unite."""

    def held(group: range) -> tuple[Node, ...]:
        if not group:
            return ()
        first, last = (share_of(range(leaves), member, ranks) for member in (group[0], group[-1]))
        return climb(range(first.start, last.stop))[0]

    rounds, width = [], 1
    while width < ranks:
        start = rank - rank % width
        ours, theirs = (range(first, min(first + width, ranks)) for first in (start, start ^ width))
        targets = tuple(theirs[rank - start :: len(ours)])
        source = theirs[(rank - start) % len(theirs)] if theirs else rank
        rounds.append(Round(targets, len(held(ours)), source, held(theirs)))
        width *= 2
    return tuple(rounds)


def total(
    partials: Iterable[Partial], merge: Merge, leaves: int, world: World | None, like: np.ndarray
) -> np.ndarray:
    """The root of the tree on every rank, from each rank's own nodes; they are arrays like `like`.

    `world` is None for an axis that is not split. There must be at least one leaf.
    """
    held = combine(partials, merge)
    if world is not None:
        for targets, _, source, nodes in plan(leaves, world.rank, world.size):
            arrived = [(node, np.empty_like(like)) for node in nodes]
            sends = [(target, value) for target in targets for _, value in held]
            world.transfer(sends, [(source, value) for _, value in arrived])
            held = combine(held + arrived if source > world.rank else arrived + held, merge)
    values = [value for _, value in held]
    while len(values) > 1:
        right = values.pop()
        merge(values[-1], right)
    return values[0]
