"""Update rules for any array library `xp`. They work in place where the library allows it."""

from __future__ import annotations

from typing import Any

from benchmarks.jobs import Job

Memory = tuple[Any, list[Any], list[Any]]  # the number of updates, and two arrays for each part


def first_memory(job: Job, xp: Any, parts: list[Any]) -> Memory:
    if job.optimizer not in ("adam", "rprop") and not job.momentum:
        return 0, [None] * len(parts), [None] * len(parts)
    second = job.rate if job.optimizer == "rprop" else 0
    return 0, [xp.zeros_like(part) for part in parts], [xp.full_like(part, second) for part in parts]


def updated(
    job: Job, xp: Any, parts: list[Any], slopes: list[Any], memory: Memory
) -> tuple[list[Any], Memory]:
    rule, count = {"adam": _adam, "rprop": _rprop}.get(job.optimizer, _descent), memory[0] + 1
    results = [rule(job, xp, count, *each) for each in zip(parts, slopes, *memory[1:], strict=True)]
    parts, first, second = map(list, zip(*results, strict=True))
    return parts, (count, first, second)


def _descent(job: Job, xp: Any, count: Any, part: Any, slope: Any, move: Any, unused: Any) -> tuple[Any, ...]:
    slope *= job.rate * job.gradient_scale
    if job.momentum:
        move *= job.momentum
        move += slope
    part -= move if job.momentum else slope
    return part, move, unused


def _adam(job: Job, xp: Any, count: Any, part: Any, slope: Any, mean: Any, square: Any) -> tuple[Any, ...]:
    mean *= job.momentum
    mean += (1 - job.momentum) * job.gradient_scale * slope
    square *= 0.999
    square += 0.001 * job.gradient_scale**2 * (slope * slope)
    root = (1 - 0.999**count) ** 0.5
    part -= job.rate * root / (1 - job.momentum**count) * mean / (xp.sqrt(square) + 1e-8 * root)
    return part, mean, square


def _rprop(job: Job, xp: Any, count: Any, part: Any, slope: Any, before: Any, steps: Any) -> tuple[Any, ...]:
    signs = xp.sign(slope)
    agreement = signs * before
    steps = xp.clip(
        xp.where(agreement > 0, 1.2 * steps, xp.where(agreement < 0, 0.5 * steps, steps)), 1e-30, 50
    )
    signs *= agreement >= 0
    part -= signs * steps
    return part, signs, steps
