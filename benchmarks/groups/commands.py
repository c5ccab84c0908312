"""The command line on a CSV file, start-up included, beside scripts that use pandas and scikit-learn."""

import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from benchmarks.groups.files import table, write_csv
from benchmarks.processes import output, program
from benchmarks.rows import Figures, Options, Row
from benchmarks.timing import OURS, best_times, figures_of

COUNT, WIDTH, HIDDEN, EPOCHS = 20_000, 30, 64, 30
TRAIN = f"""
import pickle, sys, pandas
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
frame = pandas.read_csv(sys.argv[1])
model = make_pipeline(StandardScaler(), MLPClassifier([{HIDDEN}], max_iter={EPOCHS}, n_iter_no_change={EPOCHS}))
pickle.dump(model.fit(frame.drop(columns="y"), frame["y"]), open(sys.argv[2], "wb"))
"""
PREDICT = """
import pickle, sys, pandas
model = pickle.load(open(sys.argv[2], "rb"))
pandas.Series(model.predict(pandas.read_csv(sys.argv[1]).drop(columns="y"))).to_csv(sys.stdout, index=False)
"""


def rows(options: Options) -> Iterator[Row]:
    folder = cache(tempfile.TemporaryDirectory)

    def commands() -> dict[str, tuple[list[object], str | None]]:
        data, run = Path(folder().name, "data.csv"), Path(folder().name, "run")
        settings = f"--optimizer adam --batch 200 --hidden {HIDDEN} --epochs {EPOCHS} --holdout 0".split()
        return {
            "train": (["train", data, *settings, "--out", run, "--overwrite"], TRAIN),
            "predict": (["predict", run, data], PREDICT),
            "cost": (["cost", run, "--machine", "pram,cm1,cm2,cm5", "--processors", "1024,4096,16384"], None),
        }

    @cache
    def measure(name: str) -> Figures:
        (arguments, script), data = commands()[name], Path(folder().name, "data.csv")
        if name == "train":
            write_csv(data, *table(options.seed, COUNT, WIDTH))
        else:
            measure("train")
        calls = {OURS: partial(output, [program("cmsim"), *arguments])}
        calls[OURS]()
        if script:
            calls["scikit-learn"] = partial(
                output, [sys.executable, "-c", script, data, data.with_suffix(".pickle")]
            )
        return figures_of(best_times(calls, options.patience))

    yield Row(f"cmsim train --out, {EPOCHS} epochs of adam, {COUNT:,} x {WIDTH}", partial(measure, "train"))
    yield Row(f"cmsim predict, {COUNT:,} x {WIDTH}", partial(measure, "predict"))
    yield Row("cmsim cost, 4 machines at 3 sizes", partial(measure, "cost"), None)
