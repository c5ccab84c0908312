"""A run that starts from a saved model does not test on the rows that the model learned."""

import json

import pytest

from trainer.data import Encoding, load


def saved(dataset):
    return Encoding.from_dict(json.loads(json.dumps(dataset.encoding.to_dict())))


@pytest.mark.parametrize("holdout", [None, 0.4])
def test_the_same_rows_are_held_out_whatever_the_seed(holdout):
    first = load("digits", seed=3, holdout=holdout)
    again = load("digits", seed=0, encoding=saved(first))
    assert again.test.rows.tolist() == first.test.rows.tolist()
    assert "flatter" not in again.description


def test_a_model_that_learned_every_row_has_none_to_test_on_unless_asked():
    encoding = saved(load("digits", holdout=0))
    assert load("digits", encoding=encoding).test is None
    assert "flatter" in load("digits", holdout=0.2, encoding=encoding).description
