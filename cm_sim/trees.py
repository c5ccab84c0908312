"""Nested dictionaries, lists, tuples and dataclasses, seen as a structure and a flat list of leaves."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

Tree = TypeVar("Tree")
Structure = tuple[type, tuple[Hashable, ...], tuple[Any, ...]] | None  # None is a leaf


def _children(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, dict):
        return tree
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {part.name: getattr(tree, part.name) for part in dataclasses.fields(tree)}
    return {} if tree is None else None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []

    def visit(node: Any) -> Structure:
        children = _children(node)
        if children is None:
            leaves.append(node)
            return None
        # Sorted, so that two dictionaries match however they were written.
        keys = tuple(sorted(children, key=repr) if isinstance(node, dict) else children)
        return type(node), keys, tuple(visit(children[key]) for key in keys)

    return leaves, visit(tree)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    def build(node: Structure, supply: Iterator[Any]) -> Any:
        if node is None:
            return next(supply)
        kind, keys, parts = node
        values = [build(part, supply) for part in parts]
        if issubclass(kind, dict):
            return dict(zip(keys, values, strict=True))
        if issubclass(kind, tuple | list):
            return kind(*values) if hasattr(kind, "_fields") else kind(values)
        if kind is type(None):
            return None
        instance: Any = object.__new__(kind)
        for key, value in zip(keys, values, strict=True):
            object.__setattr__(instance, str(key), value)
        return instance

    return build(structure, iter(leaves))


def paths(structure: Structure, prefix: str = "") -> list[str]:
    """A dotted name for each leaf."""
    if structure is None:
        return [prefix]
    _, keys, parts = structure
    dot = "." if prefix else ""
    return [
        path for key, part in zip(keys, parts, strict=True) for path in paths(part, f"{prefix}{dot}{key}")
    ]


def named_leaves(tree: Any) -> dict[str, Any]:
    """Each leaf of a tree under its dotted name, in the order that `tree_map` visits them."""
    leaves, structure = flatten(tree)
    return dict(zip(paths(structure), leaves, strict=True))


def tree_map(function: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """A tree of the same structure, holding `function` of the corresponding leaves."""
    leaves, structure = flatten(tree)
    columns = [leaves, *(flatten(other)[0] for other in others)]
    return unflatten(structure, [function(*row) for row in zip(*columns, strict=True)])
