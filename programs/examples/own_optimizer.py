"""A new optimiser, which gets compilation, ranks, trials and costs with no further work."""

from dataclasses import dataclass

import cm_sim as cm
import trainer
from trainer.data import load


@dataclass(frozen=True)
class BarzilaiBorwein(trainer.Optimizer):
    """Gradient descent, at the rate that the curvature along the last step suggests."""

    longest: float = 1.0  # no step is longer than this

    def start(self, weights: cm.Field, axis: cm.Axis) -> dict[str, cm.Field]:
        return {"weights": weights, "gradient": 0 * weights}

    def update(self, memory: dict[str, cm.Field], point: trainer.Point) -> trainer.Move:
        step, change = point.weights - memory["weights"], point.gradient - memory["gradient"]
        curvature = cm.dot(step, change, point.axis)
        limit = self.longest / cm.sqrt(cm.dot(point.gradient, point.gradient, point.axis))
        rate = cm.select(curvature > 0, cm.minimum(cm.dot(step, step, point.axis) / curvature, limit), limit)
        memory = {"weights": point.weights, "gradient": point.gradient}
        return trainer.Move(point.weights - rate * point.gradient, memory)


if __name__ == "__main__":
    with cm.Machine("cm2") as machine:
        result = trainer.train(
            load("encoder:10"), trainer.Settings(BarzilaiBorwein(), trials=20, epochs=1000)
        )
    if machine.world.rank == 0:
        print(f"{result.ees:.1f} expected epochs to solution", machine.report(), sep="\n")
