"""Textbook data-parallel algorithms. Each module has one program, and `example`, which poses it a problem."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import cm_sim as cm

NAMES = (
    "scan",
    "hillis-steele-scan",
    "work-efficient-scan",
    "sort",
    "radix-sort",
    "bitonic-sort",
    "quicksort",
    "list-ranking",
    "connected-components",
    "sparse-matvec",
    "cannon",
    "jacobi",
    "life",
    "line-of-sight",
)


class Example(NamedTuple):
    problem: str
    program: Any  # from `cm.program`
    arguments: tuple[Any, ...]
    expected: Callable[[], np.ndarray]  # the answer, by NumPy or SciPy


def module_of(name: str) -> ModuleType:
    if name not in NAMES:
        raise cm.MachineError(f"the gallery has no program {name!r}; use one of {', '.join(NAMES)}")
    return importlib.import_module(f"programs.gallery.{name.replace('-', '_')}")
