"""Time to scikit-learn's accuracy on MNIST's 10,000 test digits, of which a random 2,000 are held out."""

import gzip
from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy import Digits, accuracy_rows
from benchmarks.rows import Options, Row

IMAGES, LABELS = "mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"


def rows(options: Options) -> Iterator[Row]:
    def read() -> Digits:
        pixels, labels = (
            np.frombuffer(gzip.decompress(options.file(name).read_bytes()), np.uint8, offset=header)
            for name, header in ((IMAGES, 16), (LABELS, 8))
        )
        inputs = pixels.reshape(len(labels), -1) / np.float32(255)
        test, train = np.split(np.random.default_rng(options.seed).permutation(len(labels)), [2000])
        return Digits(inputs[train], labels[train], inputs[test], labels[test])

    return accuracy_rows(options, "MNIST 8,000", read)
