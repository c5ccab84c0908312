"""`cmsim order`, and its output's use by `cmsim train` and `cmsim cost`."""

import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import cm_sim as cm
from programs.cli import cmsim

# Row 1 has no label. The rest lie at 0, 1, 3, 7 and 20, with distance sums 31, 28, 26, 30 and 69.
LINE = "x,label\n0,a\n5,\n1,a\n3,a\n7,a\n20,a\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.csv").write_text(LINE)

    def invoke(line):
        return CliRunner().invoke(cmsim, line.split(), catch_exceptions=False, standalone_mode=False).stdout

    return invoke


def test_it_prints_row_numbers_of_the_file(run):
    assert run("order line.csv --model I").split() == ["5", "0", "4", "2", "3"]
    assert json.loads(run("order line.csv --model IV --json"))["order"] == [3, 2, 4, 0, 5]


@pytest.mark.parametrize(
    ("rows", "order"), [("1,a\n", [0]), ("1,a\n2,b\n", [1, 0]), ("1,a\n" * 3, [2, 1, 0])]
)
def test_degenerate_sets_have_an_order(run, tmp_path, rows, order):
    (tmp_path / "few.csv").write_text("x,label\n" + rows)
    assert json.loads(run("order few.csv --model II --json"))["order"] == order


def test_a_saved_order_can_be_priced_and_is_not_overwritten(run):
    saved = json.loads(run("order line.csv --model II --out saved --json"))
    assert json.loads(run("cost saved --json")) == [saved["modelled"]]
    with pytest.raises(cm.MachineError, match="add --overwrite"):
        run("order line.csv --model I --out saved")
    assert json.loads(run("order line.csv --model I --out saved --overwrite --json")) != saved


def test_training_follows_a_saved_order(run):
    run("order encoder:10 --model II --out saved")

    def weights(options):
        return json.loads(run(f"train encoder:10 --optimizer online --epochs 3 --json {options}"))[
            "weights_sha256"
        ]

    assert weights("--order saved") == weights("--order II --schedule always")
    with pytest.raises(cm.MachineError, match="order cannot matter"):
        run("train encoder:10 --order II")


PEAK = """
import resource, numpy as np
from trainer import ordering
points = np.arange(20_000.0)
space = ordering.Space(ordering.euclidean(points), ordering.discrete(points < 0))
print(*space.order("I").to_numpy()[[0, 1, -2, -1]], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes only on Linux")
def test_a_large_set_stores_no_matrix(launch):
    *ends, kilobytes = map(int, launch("python", "-c", PEAK).stdout.split())
    assert np.array_equal(np.sort(np.reshape(ends, (2, 2))), [[0, 19_999], [9_999, 10_000]])
    assert kilobytes < 1_000_000  # one matrix of these distances takes 3.2 GB
