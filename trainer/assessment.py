"""How well weights do on a set of patterns. This is an observer's work, so it is not charged."""

from __future__ import annotations

from dataclasses import dataclass

import cm_sim as cm
from cm_sim import Field
from trainer.network import Network
from trainer.objective import Patterns, outputs_of

# Below this many weights x patterns x trials, interpreting one pass takes about a millisecond.
WORTH_COMPILING = 100_000


@dataclass(frozen=True)
class Assessor:
    """Gives NAME_rmse for each named set, with NAME_accuracy for classes or NAME_r2 for values.

    The RMSE is the root of the mean, over patterns, of the squared error summed over outputs.
    """

    network: Network
    sets: dict[str, Patterns]
    units: Field | None = None  # for regression, the size of each output's unit in the target's own

    def __call__(self, weights: Field) -> dict[str, Field]:
        with cm.observe():
            return {
                f"{name}_{figure}": value
                for name, patterns in self.sets.items()
                for figure, value in self._figures(weights, patterns).items()
            }

    def _figures(self, weights: Field, patterns: Patterns) -> dict[str, Field]:
        unit, (pattern, inputs, targets, _) = self.network.output, patterns
        outputs = outputs_of(self.network, weights, inputs)
        squares = cm.reduce((outputs - targets) ** 2, pattern)
        if self.units is not None:
            spread = cm.reduce((targets - cm.reduce(targets, pattern) / pattern.size) ** 2, pattern)
            rmse = cm.sqrt(cm.dot(squares, self.units**2, unit) / pattern.size)
            return {"rmse": rmse, "r2": 1 - cm.reduce(squares / spread, unit) / unit.size}
        if unit.size == 1:
            right = cm.reduce((outputs > 0.5) == (targets > 0.5), unit, "and")
        else:
            right = cm.reduce((cm.argmax(outputs, unit) == cm.address(unit)) & (targets > 0.5), unit, "or")
        rmse = cm.sqrt(cm.reduce(squares, unit) / pattern.size)
        return {"rmse": rmse, "accuracy": cm.reduce(right, pattern) / pattern.size}

    def once(self, weights: Field, trials: int) -> dict[str, Field]:
        work = trials * self.network.weight.size * sum(each.axis.size for each in self.sets.values())
        return self(weights) if work < WORTH_COMPILING else _assess(self, weights)


@cm.program
def _assess(assessor: Assessor, weights: Field) -> dict[str, Field]:
    return assessor(weights)
