"""No op of `owlad.linalg` leaves reference cycles, which would keep its arrays until the collector runs."""

import contextlib

import numpy as np
import pytest
import scipy.sparse

import owlad
from owlad import linalg
from tests.cycles import garbage_after, in_every_mode
from tests.table.linalg import RECORDS

RNG = np.random.default_rng(0)
A, B, EYE = RNG.normal(size=(14, 14)), RNG.normal(size=(14, 3)), np.eye(14)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_every_record(record):
    assert garbage_after(in_every_mode(record)) == []


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.care(a, B, EYE, np.eye(3)),
        lambda a: linalg.dare(a / 4, B, EYE, np.zeros((3, 3))),  # The first starts raise, and are passed over.
        lambda a: linalg.linsolve(scipy.sparse.csr_array(B), a),
        lambda a: np.linalg.multi_dot([a, a, a, B]),
    ],
    ids=["doubling", "singular_weight", "sparse", "multi_dot"],
)
def test_other_paths(f):
    assert garbage_after(lambda: owlad.grad(lambda a: np.sum(f(a)))(A)) == []


def test_an_error_that_is_caught():
    def attempt():
        with contextlib.suppress(np.linalg.LinAlgError):
            linalg.care(A, 0 * B, EYE, np.eye(3), e=EYE)

    assert garbage_after(attempt) == []
