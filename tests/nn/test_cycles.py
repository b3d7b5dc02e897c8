"""No op of `owlad.nn` leaves reference cycles, which would keep its arrays until the collector runs."""

import numpy as np
import pytest

import owlad
from owlad import nn
from tests.cycles import garbage_after, in_every_mode
from tests.nn.attend.test_attention import normal, tiled
from tests.table.nn import RECORDS


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_every_record(record):
    assert garbage_after(in_every_mode(record)) == []


def test_attention_in_many_tiles_with_a_masked_nan():
    q, k = normal((1, 2, 5, 3), (1, 2, 5, 3))
    k[:, :, 2] = np.nan

    def loss(q, gain):
        return np.sum(nn.attention(q, k, k, mask=np.arange(5) != 2, score_mod=lambda s: gain * s))

    with tiled():
        assert garbage_after(lambda: owlad.grad(loss, (0, 1))(q, 0.5)) == []
