"""Distances between all pairs of patterns, and the orders that come from them."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from benchmarks.jobs import INK
from benchmarks.rows import Figures, Options, Row
from benchmarks.timing import race
from trainer.ordering import Space, discrete, euclidean, shifted_hamming
from trainer.ordering.bitmaps import REACH


def _by_products(bitmaps: np.ndarray) -> np.ndarray:
    """|a xor b| = |a| + |b| - 2 a.b, with one float32 matrix product for each shift."""
    (count, height, width), flat = bitmaps.shape, bitmaps.reshape(len(bitmaps), -1).astype(np.float32)
    framed = np.pad(-2 * flat.reshape(bitmaps.shape), [(0, 0), (REACH, REACH), (REACH, REACH)])
    # One more column carries each shift's penalty through the product.
    near, least, trial = np.c_[flat, np.ones(count, np.float32)].T, None, None
    for down, right in product(range(2 * REACH + 1), repeat=2):
        moved = framed[:, down : down + height, right : right + width].reshape(count, -1)
        penalty = np.full(count, abs(down - REACH) + abs(right - REACH), np.float32)
        trial = np.matmul(np.c_[moved, penalty], near, out=trial)
        least = trial.copy() if least is None else np.minimum(least, trial, out=least)
    assert least is not None
    least += flat.sum(1)
    least += flat.sum(1)[:, None]
    return least


def _shift_tolerant(options: Options, count: int) -> Figures:
    bitmaps = np.random.default_rng(options.seed).random((count, 19, 17)) < INK
    peers = {"NumPy": lambda: partial(_by_products, bitmaps)}
    return race(options, lambda: shifted_hamming(bitmaps).distances(), peers)


def _all_pairs(inputs: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import pdist, squareform

    return squareform(pdist(inputs))


def _euclidean(options: Options, count: int, width: int) -> Figures:
    from sklearn.metrics import euclidean_distances

    inputs = np.random.default_rng(options.seed).random((count, width))
    peers = {
        "SciPy": lambda: partial(_all_pairs, inputs),
        "scikit-learn": lambda: partial(euclidean_distances, inputs),
    }
    return race(options, lambda: euclidean(inputs).distances(), peers)


def _order_by_hand(inputs: np.ndarray, labels: np.ndarray, model: str) -> np.ndarray:
    count, apart, differ = len(labels), _all_pairs(inputs), labels != labels[:, None]
    apart *= count * (count - 1) / apart.sum()
    apart *= apart
    apart += differ * (count * (count - 1) / np.count_nonzero(differ)) ** 2
    sums = np.sqrt(apart, out=apart).sum(1)
    order = np.argsort(-sums, stable=True)
    for place in reversed(range(count)) if model == "II" else ():
        order[place] = nearest = sums.argmin()
        sums -= apart[nearest]
        sums[nearest] = np.inf
    if model == "II":  # the last two patterns tie, which rounding hides
        order[:2] = sorted(order[:2], reverse=True)
    return order


def _order(options: Options, model: str, count: int, width: int) -> Figures:
    rng = np.random.default_rng(options.seed)
    inputs, labels = rng.random((count, width)), rng.integers(10, size=count)
    peers = {"SciPy and NumPy": lambda: partial(_order_by_hand, inputs, labels, model)}
    return race(options, lambda: Space(euclidean(inputs), discrete(labels)).order(model), peers)


def rows(options: Options) -> Iterator[Row]:
    yield Row(
        "shift-tolerant distances, 5,500 bitmaps of 19 x 17", partial(_shift_tolerant, options, 5500), 7
    )
    width = int(np.random.default_rng(options.seed).integers(10, 100))
    for count in (500, 3000):
        yield Row(f"Euclidean distances, {count:,} x {width}", partial(_euclidean, options, count, width))
        for model in ("I", "II"):
            yield Row(f"order {model}, {count:,} x {width}", partial(_order, options, model, count, width))
