"""Sizes and shapes at which other routines take over, against NumPy."""

import numpy as np
import pytest

import cm_sim as cm


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint32", "int64", "float32"])
def test_long_ranks_are_stable(dtype):
    rng, i, j = np.random.default_rng(0), cm.Axis("i", 1000, split=True), cm.Axis("j", 2)
    values = rng.choice([-(2**31), -1, 0, 1, 2**31 - 1], (1000, 2)).astype(dtype)
    order = [sorted(range(1000), key=line.__getitem__) for line in values.T.tolist()]
    x = cm.field(values, i, j)
    assert cm.argsort(x, i).to_numpy(j, i).tolist() == order
    assert cm.rank(x, i).to_numpy(j, i).tolist() == np.argsort(order).tolist()


@pytest.mark.parametrize(("compiled", "threads"), [(False, 1), (True, 1), (True, 2)])
def test_a_long_line(compiled, threads):
    rng, n = np.random.default_rng(1), 1_000_003
    values, places = rng.integers(-99, 99, n), rng.integers(n, size=n)
    heads = rng.random(n) < np.where(np.arange(n) < n // 2, 1e-5, 0.2)  # long segments, then short ones
    i = cm.Axis("i", n, split=True)

    @cm.program
    def work(x, heads, index):
        return cm.scan(x, i, "add", heads), cm.get(x, i, index), cm.send(x, index, 0 * x, i, "add")

    with cm.Machine(compiled=compiled, threads=threads):
        results = work(*(cm.field(each, i) for each in (values, heads, places)))
    before = (values.cumsum() - values)[np.maximum.accumulate(heads * np.arange(n))]
    expected = values.cumsum() - before, values[places], np.bincount(places, values, n)
    for result, array in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result.to_numpy(), array)


@pytest.mark.parametrize("compiled", [False, True])
def test_each_axis_of_a_four_dimensional_grid(compiled):
    values = np.random.default_rng(2).integers(99, size=(2, 3, 5, 4))
    axes = [cm.Axis(name, size, split=name == "y") for name, size in zip("wxyz", values.shape, strict=True)]
    with cm.Machine(compiled=compiled):
        results = cm.program(lambda x: [cm.scan(cm.shift(x, a, 1), a) for a in axes])(cm.field(values, *axes))
    for at, result in enumerate(results):
        np.testing.assert_array_equal(result.to_numpy(*axes), np.roll(values, -1, at).cumsum(at))


@pytest.mark.parametrize("compiled", [False, True])
def test_the_first_extreme_of_a_long_line(compiled):
    values, i = np.arange(300_000) % 70_001 - 5.0, cm.Axis("i", 300_000, split=True)
    extremes = cm.program(lambda x: (cm.argmin(x, i), cm.argmax(x, i)))
    with cm.Machine(compiled=compiled):
        assert [x.item() for x in extremes(cm.field(values, i))] == [0, 70_000]
        values[[123_456, 234_567]] = np.nan
        assert [x.item() for x in extremes(cm.field(values, i))] == [123_456] * 2


def test_random_numbers_follow_their_addresses_on_a_large_grid():
    def split_mix(key, counter):
        x = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    rows, columns = 7, 5003
    drawn = cm.random(9, cm.Axis("i", rows, split=True), cm.Axis("j", columns), dtype="uint64")
    keys = [split_mix(split_mix(0, 9), row) for row in range(rows)]
    assert drawn.to_numpy().tolist() == [[split_mix(key, j) for j in range(columns)] for key in keys]


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_a_wrapped_address_is_refused_on_an_axis_longer_than_its_type(dtype):
    i, j = cm.Axis("i", 300), cm.Axis("j", 2)
    x, addresses = cm.address(i), np.array([1, -1]).astype(dtype)
    index = cm.field(addresses, j)
    for move in (lambda: cm.get(x, i, index), lambda: cm.send(0, index, x, i)):
        with pytest.raises(cm.AddressError, match=f"address {addresses[1]} is outside"):
            move()


def test_a_sum_does_not_include_the_negative_zero_that_it_replaces():
    i = cm.Axis("i", 2)
    sums = cm.send(-0.0, 0, cm.field([-0.0, -0.0], i), i, "add")
    assert np.signbit(sums.to_numpy()).tolist() == [False, True]
