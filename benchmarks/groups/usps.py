"""Time to scikit-learn's accuracy on the USPS digits."""

from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy import Digits, accuracy_rows
from benchmarks.rows import Options, Row

TRAIN, TEST = "usps/zip.train.gz", "usps/zip.test.gz"


def rows(options: Options) -> Iterator[Row]:
    def read() -> Digits:
        train, test = (np.loadtxt(options.file(name), np.float32) for name in (TRAIN, TEST))
        return Digits(
            train[:, 1:].copy(), train[:, 0].astype(int), test[:, 1:].copy(), test[:, 0].astype(int)
        )

    return accuracy_rows(options, "USPS", read)
