"""Train a 64-32-10 network on the digits, with each rank holding its share of the patterns."""

import cm_sim as cm
import trainer
from trainer.data import load

data = load("digits", holdout=0).train

with cm.Machine("cm2", processors=8192) as machine:
    network = trainer.Layered((64, 32, 10), "tanh", trainer.Loss("cross-entropy", "softmax"))
    pattern = cm.Axis("pattern", len(data), split=True)
    inputs = cm.field(data.inputs, pattern, network.input)
    targets = cm.field(data.targets, pattern, network.output)

    cost = trainer.NetworkCost(network, trainer.Patterns(pattern, inputs, targets), decay=1.0)
    end = trainer.minimize(cost, network.initial(0), trainer.optimizers.LBFGS(), epochs=40)

    outputs = trainer.feedforward(network, end.weights, inputs)
    right = cm.argmax(outputs, network.output) == cm.argmax(targets, network.output)
    summary = f"cost {end.figures.cost.item()!r}, {cm.reduce(right, pattern).item()} of {len(data)} right"

if machine.world.rank == 0:  # every rank reads the results back, and one prints them
    print(summary, machine.report(), sep="\n")
