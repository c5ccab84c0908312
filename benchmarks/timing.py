"""Check that contestants agree, then time them in turns."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

import cm_sim as cm
from benchmarks.rows import Disagreement, Figures, Options, Unavailable

Call = Callable[[], Any]
Peers = Mapping[str, Callable[[], Call]]  # each function prepares its peer's call
Stepped = Callable[[int], Any]  # runs that many steps, such as epochs, from the same start each time

OURS = "cm-sim"
OUTCLASSED = 3  # a peer this many times slower than another is not timed again
MOST_ROUNDS = 200


@cache
def library(name: str) -> ModuleType:
    """An optional library, set up for timing."""
    try:
        module = importlib.import_module(name)
    except ImportError:
        raise Unavailable("not installed") from None
    if name == "jax":
        module.config.update("jax_enable_x64", True)
    if name == "torch":
        module.set_num_threads(cm.world().cores)
        module.set_grad_enabled(False)
    return module


def jitted(function: Callable[..., Any], *arrays: Any) -> Call:
    """`function(jax.numpy, *arrays)` compiled by JAX, with the arrays already loaded."""
    jax = library("jax")
    compiled, loaded = jax.jit(partial(function, jax.numpy)), jax.device_put(arrays)
    return lambda: jax.block_until_ready(compiled(*loaded))


def on_tensors(function: Callable[..., Any], *arrays: Any) -> Call:
    """`function(torch, *arrays)`, with the arrays already loaded."""
    torch = library("torch")
    return partial(function, torch, *map(torch.tensor, arrays))


def seconds(call: Call) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def best_times(calls: Mapping[str, Call], patience: float) -> dict[str, float]:
    """The calls take turns, so that a slow spell of the computer meets them all."""
    best, began = {name: seconds(call) for name, call in calls.items()}, time.perf_counter()
    for _ in range(MOST_ROUNDS if patience else 0):
        for name in _contenders(best):
            best[name] = min(best[name], seconds(calls[name]))
        if time.perf_counter() - began > patience:
            break
    return best


def _contenders(times: Mapping[str, float]) -> list[str]:
    fastest = min((each for name, each in times.items() if name != OURS), default=0)
    return [name for name, each in times.items() if name == OURS or each <= OUTCLASSED * fastest]


def check(name: str, found: Any, expected: Any, tolerance: float) -> None:
    """The difference must be within `tolerance` of our result's length. Whole numbers must be equal."""
    with cm.observe():
        theirs, ours = (x.to_numpy() if isinstance(x, cm.Field) else np.asarray(x) for x in (found, expected))
    if theirs.shape != ours.shape:
        raise Disagreement(f"{name} gives shape {theirs.shape}, and we give {ours.shape}")
    if ours.dtype.kind != "f":
        if not np.array_equal(theirs, ours):
            raise Disagreement(f"{name} differs in {np.count_nonzero(theirs != ours)} places")
    elif not (gap := np.linalg.norm(theirs - ours)) <= tolerance * (length := np.linalg.norm(ours)):
        raise Disagreement(f"{name} differs by {gap:.2g}, in a result of length {length:.2g}")


def _prepared(peers: Mapping[str, Callable[[], Any]]) -> tuple[dict[str, Any], list[str]]:
    ready, notes = {}, []
    for name, prepare in peers.items():
        try:
            ready[name] = prepare()
        except Unavailable as reason:
            notes.append(f"{name}: {reason}")
    return ready, notes


def figures_of(times: Mapping[str, float], notes: list[str] | None = None) -> Figures:
    peers = {name: each for name, each in times.items() if name != OURS}
    return Figures(times[OURS], peers, notes=notes or [])


def race(options: Options, ours: Call, peers: Peers, tolerance: float | None = 1e-9) -> Figures:
    """No tolerance means that results cannot be compared."""
    calls, notes = _prepared(peers)
    expected = ours()
    for name, call in calls.items():
        found = call()
        if tolerance is not None:
            check(name, found, expected, tolerance)
    expected = found = None
    return figures_of(best_times({OURS: ours, **calls}, options.patience), notes)


def stepped_race(
    options: Options,
    ours: Stepped,
    peers: Mapping[str, Callable[[], Stepped]],
    steps: int,
    short: int,
    agree: Callable[[str, Any], None],
) -> Figures:
    """Seconds for each of `steps`. A peer first runs `short` steps for `agree` to judge; if it is outclassed
    there, that is its time.
    """
    runs, notes = _prepared(peers)
    for name, run in runs.items():
        agree(name, run(short))
    times = {name: seconds(partial(run, short)) / short for name, run in runs.items()}
    calls = {OURS: partial(ours, steps)} | {name: partial(runs[name], steps) for name in _contenders(times)}
    calls[OURS]()
    for name, each in best_times(calls, options.patience).items():
        times[name] = min(each / steps, times.get(name, np.inf))
    return figures_of(times, notes)
