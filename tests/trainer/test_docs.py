"""The Python examples of the training pages run as printed."""

import re
from pathlib import Path

import numpy as np

import trainer


def run(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_training():
    assert run("training.md")["result"].trials[0].test_accuracy > 0.95


def test_optimizers():
    names = run("optimizers.md")
    assert all(trial.solved for trial in names["result"].trials)
    assert names["end"].stops() == [trainer.Stop.GRADIENT]
    np.testing.assert_allclose(names["end"].weights.to_numpy(), [1, 2, 3], atol=1e-4)
