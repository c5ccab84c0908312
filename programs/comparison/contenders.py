"""From comma lists to the settings that are compared."""

from __future__ import annotations

import math
from itertools import product
from typing import Any, NamedTuple

from cm_sim import MachineError
from trainer import Settings, unused_options
from trainer.data import Dataset

CONSTANTS = ("rate", "momentum", "batch", "decay")
LISTS = ("optimizer", *CONSTANTS, "mapping")  # none of them changes the starting weights
DEFAULTS: dict[str, Any] = {
    "optimizer": ("polak-ribiere", "steepest-descent", "backprop", "lbfgs"),
    "trials": 5,
}
MOST_COMBINATIONS = 200


class Contender(NamedTuple):
    """`method` names the optimiser and any constants that vary; `settings` has its defaults filled in."""

    method: str
    settings: Settings

    @property
    def label(self) -> str:
        return f"{self.method}, {self.settings.mapping}"


def contenders(options: dict[str, Any], dataset: Dataset) -> tuple[list[Contender], list[str]]:
    """Every combination of the lists, and a note on each that cannot be run.

    An option goes to the optimisers that take it. It is refused if none does, and so is a listed value that
    fits no combination.
    """
    options = DEFAULTS | options
    lists = {name: list(dict.fromkeys(options[name])) for name in LISTS if name in options}
    if (count := math.prod(map(len, lists.values()))) > MOST_COMBINATIONS:
        raise MachineError(f"the lists make {count:,} combinations; give at most {MOST_COMBINATIONS}")
    unwanted = set.intersection(*(set(unused_options(name)) for name in lists["optimizer"]))
    found: dict[Settings, Contender] = {}
    used: set[tuple[str, Any]] = set()
    refusals: list[tuple[dict[str, Any], MachineError]] = []
    for values in product(*lists.values()):
        chosen = dict(zip(lists, values, strict=True))
        dropped = set(unused_options(chosen["optimizer"])) - unwanted
        given = {name: value for name, value in (options | chosen).items() if name not in dropped}
        chosen = {name: value for name, value in chosen.items() if name in given}
        try:
            settings = Settings(**given).resolved(dataset)
        except MachineError as error:
            refusals.append((chosen, error))
            continue
        used.update(chosen.items())
        varied = [f"{name} {given[name]:.10g}" for name in CONSTANTS if name in chosen and lists[name][1:]]
        found.setdefault(settings, Contender(" ".join([settings.name, *varied]), settings))
    for chosen, refusal in refusals:
        if not used.issuperset(chosen.items()):
            raise refusal
    return [*found.values()], [*dict.fromkeys(f"Left out: {error}." for _, error in refusals)]
