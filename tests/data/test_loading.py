"""Splitting, encoding and the built-in sets."""

import json
import subprocess
import sys

import numpy as np
import pytest

from trainer.data import DataError, Encoding, from_arrays, load, rows

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100, 3)) * [1, 1000, 0.001] + [0, 5, 1e6]
Y = np.repeat(["a", "b", "c"], [70, 20, 10])


def test_scaling_follows_its_definition_on_training_rows_only(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_VALUES", 21)
    data = from_arrays(X, Y, holdout=0.3)
    seen = X[data.train.rows]
    expected = (X - seen.mean(axis=0)) / np.ptp(seen, axis=0)
    expected *= np.sqrt(2 / np.sqrt(3) / np.mean(expected[data.train.rows] ** 2))
    for split in (data.train, data.test):
        np.testing.assert_allclose(split.inputs, expected[split.rows], atol=1e-5)


def test_holdout_is_stratified_and_seeded():
    data = from_arrays(X, Y, holdout=0.2, seed=1)
    assert np.bincount(data.test.labels).tolist() == [14, 4, 2]
    assert sorted([*data.train.rows, *data.test.rows]) == list(range(100))
    assert data.fingerprint == from_arrays(X, Y, holdout=0.2, seed=1).fingerprint
    assert data.fingerprint != from_arrays(X, Y, holdout=0.2, seed=2).fingerprint


def test_every_class_keeps_a_training_row():
    data = from_arrays(X[:12], [*"abcdefgh", *"zzzz"], holdout=0.9)
    assert set(data.train.labels) == set(range(9))


def test_gaps_take_the_mean_and_set_a_flag():
    data = from_arrays([[1, 5], [np.nan, 5], [3, 5]], [0, 1, 0], scale="none")
    assert data.train.inputs.tolist() == [[1, 5, 0], [2, 5, 1], [3, 5, 0]]


def test_constant_and_empty_columns_give_zeros():
    data = from_arrays([[k, 0.1, np.nan] for k in range(7)], np.arange(7) % 2)
    assert not data.train.inputs[:, 1:].any()


@pytest.mark.parametrize(
    ("targets", "task"),
    [
        (np.arange(100) % 3 * 5, "classification"),
        (np.arange(100) % 25, "classification"),
        (np.eye(4)[np.arange(100) % 4] * 2 - 1, "classification"),
        (np.arange(100) % 40 + 18, "regression"),
        (np.arange(100) % 4 / 2, "regression"),
        (X[:, :2], "regression"),
    ],
)
def test_the_task_is_chosen_and_said(targets, task):
    data = from_arrays(X, targets)
    assert data.task == task
    assert task in data.description.lower()


def test_values_decode_to_their_own_units():
    data = from_arrays(X, X[:, :2])
    np.testing.assert_allclose(data.train.targets.std(axis=0), 1)
    np.testing.assert_allclose(data.encoding.decode(data.train.targets), X[:, :2])


def test_class_weights():
    balanced = from_arrays(X, Y, class_weights="balanced").train
    np.testing.assert_allclose(np.bincount(balanced.labels, balanced.weights), 100 / 3)
    assert from_arrays(X, Y, class_weights="c=4, b=0.5").train.weights[[0, 70, 99]].tolist() == [1, 0.5, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weights": "d=2"}, "classes among a, b, c"),
        ({"class_weights": "a=-1"}, "0 or more"),
        ({"holdout": 1}, "not a share"),
        ({"holdout": float("nan")}, "not a share"),
        ({"holdout": 0.001}, "leaves none"),
        ({"holdout": 0.1, "test": "file"}, "give one of them"),
        ({"ignore": "7"}, "number from 0 to 2"),
        ({"ignore": "0,1,2"}, "no input columns"),
        ({"task": "regression"}, "'a' is not a number"),
        ({"scale": "big"}, "auto, none"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(DataError, match=message):
        from_arrays(X, Y, **options)


@pytest.fixture
def tested(tmp_path):
    def tested(content):
        (tmp_path / "train").write_text("id,size,doors,y\n9,1,two,a\n9,2,many,b\n9,3,4,a\n")
        (tmp_path / "test").write_text(content)
        return load(tmp_path / "train", test=tmp_path / "test", scale="none", ignore="id")

    return tested


@pytest.mark.parametrize("content", ["Y,extra,Doors,size\nb,0,4.0,7\n", "1,7,4,b\n"])
def test_test_columns_match_by_name_or_position(tested, content):
    test = tested(content).test
    assert (test.inputs.tolist(), test.targets.tolist()) == ([[7, 1, 0, 0]], [[0, 1]])


def test_a_test_file_that_differs(tested):
    data = tested("size,doors,y\n7,five,a\n")
    assert data.test.inputs.tolist() == [[7, 0, 0, 0]]
    assert "line 2, column 'doors': 'five' did not occur" in data.description
    for content, message in {
        "size,y\n7,a\n": "lacks the training data's column doors",
        "size,doors\n7,4\n": "lacks the training data's column y",
        "size,doors,y\n7,4,a\n7,4,z\n": "line 3, column 'y': the class 'z'",
        "size,doors,y\nbig,4,a\n": "'big' is not a number",
        "1,2,3,4,5\n": "has 5 columns",
    }.items():
        with pytest.raises(DataError, match=message):
            tested(content)


def test_a_stored_encoding_is_reused_unchanged():
    first = from_arrays(X, Y)
    stored = Encoding.from_dict(json.loads(json.dumps(first.encoding.to_dict())))
    again = from_arrays(X[:75], Y[:75], encoding=stored)
    np.testing.assert_array_equal(again.train.inputs, first.train.inputs[:75])
    np.testing.assert_array_equal(again.train.targets, first.train.targets[:75])
    with pytest.raises(DataError, match="saved model fixes"):
        from_arrays(X, Y, encoding=stored, scale="none")


def test_digits_are_scikit_learns():
    from sklearn.datasets import load_digits

    data, (inputs, labels) = load("digits", holdout=0, scale="none"), load_digits(return_X_y=True)
    np.testing.assert_array_equal(data.train.inputs, inputs)
    np.testing.assert_array_equal(data.train.labels, labels)


def test_the_papers_problems():
    parity = load("parity:5")
    assert parity.test is None
    assert parity.train.inputs.dtype == bool
    assert len(np.unique(parity.train.inputs, axis=0)) == 32
    np.testing.assert_array_equal(parity.train.targets.T[0], np.logical_xor.reduce(parity.train.inputs.T))
    encoder = load("encoder:32")
    np.testing.assert_array_equal(encoder.train.inputs, np.eye(32))
    np.testing.assert_array_equal(encoder.train.targets, np.eye(32))
    assert [load(f"encoder:{n}").defaults["hidden"] for n in (4, 10, 64)] == [(2,), (5,), (6,)]


@pytest.mark.parametrize("name", ["parity:0", "parity:64", "parity", "encoder:1", "encoder:x"])
def test_sizes_out_of_range(name):
    with pytest.raises(DataError, match="whole number N from"):
        load(name)


def test_letters_follow_the_recipe_and_say_what_they_are():
    data = load("letters", scale="none")
    assert data.synthetic
    assert "synthetic" in data.description
    assert (data.train.inputs.shape, data.test.inputs.shape) == ((64 * 26, 100), (260, 100))
    np.testing.assert_array_equal(data.train.labels, np.arange(64 * 26) % 26)
    np.testing.assert_allclose(data.train.inputs * 96, np.round(data.train.inputs * 96))
    assert len(np.unique(np.vstack([data.train.inputs, data.test.inputs]), axis=0)) == 74 * 26


def test_built_in_sets_import_nothing_slow():
    code = "import sys, trainer.data as d; d.load('parity:2'); d.load('digits'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"pandas", "sklearn"} & set(modules.stdout.split())
