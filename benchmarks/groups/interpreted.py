"""Instructions outside a compiled program: their overhead on small fields, and their pace on large ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.groups import elementwise, moves, scans, sorting
from benchmarks.instructions import Pair, against_numpy
from benchmarks.rows import Figures, Options, Row

SMALL, LARGE, LIMIT = 64, 4_000_000, 30e-6
PAIRS = elementwise.PAIRS | scans.PAIRS | moves.PAIRS | sorting.PAIRS
CHOSEN = (
    *("add", "compare", "select", "exp", "random", "add-reduce", "dot", "argmin", "max-scan"),
    *(
        "segmented copy-scan",
        "shift",
        "spread",
        "get",
        "send, a permutation",
        "send with add",
        "sort, uint32",
    ),
)


def _overhead(options: Options, pair: Pair) -> Figures:
    return Figures(against_numpy(options, pair, SMALL, compiled=False).ours, {"the limit": LIMIT})


def rows(options: Options) -> Iterator[Row]:
    options = replace(options, patience=options.patience / 4)
    for name in CHOSEN:
        yield Row(f"{name}, {SMALL} values", partial(_overhead, options, PAIRS[name]))
    for name in CHOSEN:
        yield Row(f"{name}, {LARGE:,} values", partial(against_numpy, options, PAIRS[name], LARGE, False))
