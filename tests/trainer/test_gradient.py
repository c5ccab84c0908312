"""Networks and their gradients, against definitions written in NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit, softmax

import cm_sim as cm
import trainer
from trainer.optimizers import Adam, Backprop, Minibatch, Online
from trainer.ordering import Presentation

HIDDEN = {"logistic": expit, "tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}
OUTPUT = {"logistic": expit, "linear": lambda x: x, "softmax": lambda x: softmax(x, axis=-1)}
LOSSES = [
    ("squared", "logistic"),
    ("squared", "linear"),
    ("cross-entropy", "softmax"),
    ("cross-entropy", "logistic"),
]


def outputs(network, weights, signal):
    for depth, (below, above) in enumerate(pairwise(network.widths), 2):
        layer, weights = np.split(weights, [(below + 1) * above])
        layer = layer.reshape(below + 1, above)
        function = OUTPUT[network.loss.output] if depth == len(network.widths) else HIDDEN[network.activation]
        signal = function(signal @ layer[:-1] + layer[-1])
    return signal


def error(network, weights, x, t, importance):
    y = outputs(network, weights, x)
    if network.loss.name == "squared":
        each = (y - t) ** 2 / 2
    else:
        each = -t * np.log(y) - (0 if network.loss.output == "softmax" else (1 - t) * np.log1p(-y))
    return importance @ each.sum(axis=1)


def differences(function, weights, h=1e-6):
    return np.array([function(weights + e) - function(weights - e) for e in h * np.eye(len(weights))]) / (
        2 * h
    )


def example(network, rows=7):
    random = np.random.default_rng(len(network.widths))
    x = random.normal(size=(rows, network.widths[0]))
    t = np.eye(network.widths[-1])[random.integers(network.widths[-1], size=rows)]
    importance, axis = random.uniform(0.5, 2, rows), cm.Axis("pattern", rows)
    fields = cm.field(x, axis, network.input), cm.field(t, axis, network.output), cm.field(importance, axis)
    return x, t, importance, trainer.Patterns(axis, *fields)


@pytest.mark.parametrize("widths", [(3, 2), (3, 4, 3), (2, 5, 4, 3)])
@pytest.mark.parametrize("activation", HIDDEN)
@pytest.mark.parametrize("loss", LOSSES)
def test_gradient_matches_finite_differences(widths, activation, loss):
    network = trainer.Layered(widths, activation, trainer.Loss(*loss))
    x, t, importance, patterns = example(network)
    weights = network.initial(5, 1.0)
    point, w = trainer.gradient(network, weights, patterns, 0.3), weights.to_numpy()

    def cost(w):
        return error(network, w, x, t, importance) + 0.15 * w @ w

    assert point.cost.item() == pytest.approx(cost(w), rel=1e-12)
    assert point.max_bit_error.item() == pytest.approx(((outputs(network, w, x) - t) ** 2).max() / 2)
    np.testing.assert_allclose(point.gradient.to_numpy(), differences(cost, w), atol=1e-6)
    found = trainer.feedforward(network, weights, patterns.inputs).to_numpy(patterns.axis, network.output)
    np.testing.assert_allclose(found, outputs(network, w, x), atol=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_saturated_units_stay_finite(loss):
    network = trainer.Layered((3, 4, 3), "relu", trainer.Loss(*loss))
    point = trainer.gradient(network, network.initial(1, 1e6, "float32").astype(float), example(network)[3])
    assert np.isfinite([point.cost.item(), *point.gradient.to_numpy()]).all()


def test_glorot_ranges():
    weights = trainer.Layered((100, 50, 4)).initial(0).to_numpy()
    for layer, fans in ((weights[:5050], 150), (weights[5050:], 54)):
        assert (
            0.95
            < min(layer.max(), -layer.min()) / np.sqrt(6 / fans)
            <= abs(layer).max() / np.sqrt(6 / fans)
            <= 1
        )


def in_order(axis, rows):
    return Presentation("given", positions=cm.field(rows, cm.Axis("row", len(rows)))).start(0, axis)


@pytest.mark.parametrize(("momentum", "decay"), [(0, 0), (0.5, 0), (0.5, 0.7)])
def test_online_updates_after_every_pattern(momentum, decay):
    network = trainer.Layered((3, 4, 3), "tanh", serial=False)
    x, t, importance, patterns = example(network)
    rows, start = [3, 0, 6, 2, 5, 1, 4], network.initial(2, 1.0)
    optimizer = Online(0.3, momentum, order=in_order(patterns.axis, rows))
    end = trainer.minimize(trainer.NetworkCost(network, patterns, decay), start, optimizer, epochs=2)
    w, direction, errors = start.to_numpy(), 0, []
    for k in 2 * rows:

        def own(w, k=k):
            return error(network, w, x[[k]], t[[k]], importance[[k]])

        errors.append(own(w))
        direction = momentum * direction - differences(own, w) - decay / 7 * w
        w = w + 0.3 * direction
    np.testing.assert_allclose(end.weights.to_numpy(), w, atol=1e-8)
    assert end.figures.error.item() == pytest.approx(sum(errors[7:]))


@pytest.mark.parametrize("rule", [Backprop(0.1, 0.9), Adam(0.1, 0.9)])
def test_minibatches_count_each_pattern_once(rule):
    network = trainer.Layered((3, 4, 3), "tanh")
    x, t, importance, patterns = example(network)
    rows, start = [3, 0, 6, 2, 5, 1, 4], network.initial(2, 1.0)
    optimizer = Minibatch(rule, cm.Axis("batch", 3), order=in_order(patterns.axis, rows))
    end = trainer.minimize(trainer.NetworkCost(network, patterns, 0.9), start, optimizer, epochs=2)
    w, mean, square = start.to_numpy(), 0, 0
    for step, k in enumerate(2 * [rows[:3], rows[3:6], rows[6:]], 1):
        # Each of the three minibatches bears a third of the decay.
        slopes = (differences(lambda w, k=k: error(network, w, x[k], t[k], importance[k]), w) + 0.3 * w) / 3
        if isinstance(rule, Adam):
            mean, square = 0.9 * mean + 0.1 * slopes, 0.999 * square + 0.001 * slopes**2
            w = w - 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        else:
            mean = 0.9 * mean + slopes
            w = w - 0.1 * mean
    np.testing.assert_allclose(end.weights.to_numpy(), w, atol=1e-6)
