"""Most of these tests interpret, since every distinct kernel would take seconds to compile."""

import pytest

import cm_sim as cm


@pytest.fixture(autouse=True)
def machine():
    with cm.Machine("pram", 64, compiled=False) as fresh:
        yield fresh
