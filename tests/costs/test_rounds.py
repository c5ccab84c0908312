"""The round-by-round simulation, against the instructions and against the models' round counts."""

import numpy as np
import pytest

import cm_sim as cm
from cm_sim.costs import Exchange, describe
from cm_sim.costs.rounds import NETWORKS, OPERATIONS, OPERATORS, simulate

COUNTS = [1, 2, 3, 4, 5, 8, 13, 16, 32, 33, 100, 256]


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("op", OPERATORS)
def test_values_equal_the_instructions(network, op):
    for count in COUNTS:
        values, axis = np.random.default_rng(count).integers(-99, 99, count) | 1, cm.Axis("i", count)
        x = cm.field(values, axis)
        expected = {
            "broadcast": cm.broadcast(values[0], axis),
            "reduce": cm.reduce(x, axis, op),
            "scan": cm.scan(x, axis, op),
        }
        for operation, field in expected.items():
            assert simulate(operation, network, values, op).result == field.to_numpy().ravel().tolist()


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_rounds_equal_the_formula_and_the_priced_instruction(network, operation):
    for count in COUNTS:
        rounds = len(simulate(operation, network, [1] * count).rounds)
        assert describe(network, count).cost_model().rounds(Exchange(operation, "int64", count, 1)) == rounds
        axis = cm.Axis("i", count)
        x = cm.address(axis)
        with cm.Machine(network, count) as machine:
            cm.broadcast(7, axis) if operation == "broadcast" else getattr(cm, operation)(x, axis, "add")
        assert machine.report().total.communication_seconds == pytest.approx(rounds * 1e-6)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_messages_use_links_and_only_receivers_change(network, operation):
    simulation = simulate(operation, network, range(1, 28))
    before = simulation.start
    for each in simulation.rounds:
        targets = [message.target for message in each.messages]
        assert len(set(targets)) == len({message.source for message in each.messages}) == len(targets)
        for source, target, _ in each.messages:
            places = np.array([divmod(node, simulation.columns) for node in (source, target)])
            hops = (
                (source ^ target).bit_count() if network == "hypercube" else abs(places[0] - places[1]).sum()
            )
            assert hops == 1
        assert {node for node, value in enumerate(before) if value != each.values[node]} <= set(targets)
        before = each.values


@pytest.mark.parametrize("values", [[], [1.5], [2**63], [0] * 5000])
def test_bad_values_are_refused(values):
    with pytest.raises(cm.MachineError):
        simulate("scan", "mesh", values)
