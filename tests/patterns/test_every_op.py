"""The pattern of every record in the op table holds the Jacobian's non-zeros at other points."""

import numpy as np
import pytest

import owlad
from tests.patterns.support import assert_agrees, dense_jacobian, flat
from tests.table import all_records, distributed

RECORDS = [record for record in all_records() if record not in distributed.RECORDS]


def others(record, sample, args):
    """The arguments that a record draws with other seeds."""
    for suffix in "ab"[: 1 if sample else 2]:
        yield type(record)(**vars(record) | {"name": record.name + suffix}).arguments(sample)


def of_real_parts(record, args):
    """The record's function and arguments, with each complex argument as a real and an imaginary part."""
    marks = [np.iscomplexobj(x) for x in args]

    def f(*parts):
        return record.f(*[x[0] + 1j * x[1] if mark else x for x, mark in zip(parts, marks, strict=True)])

    return flat(f), [np.stack([x.real, x.imag]) if mark else x for x, mark in zip(args, marks, strict=True)]


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_the_pattern_holds_at_other_points(record):
    for sample in range(len(record.samples)):
        f, args = of_real_parts(record, record.arguments(sample))
        pattern = owlad.sparsity(lambda args, f=f: f(*args), args).toarray()
        for other in others(record, sample, args):
            expected = dense_jacobian(f, of_real_parts(record, other)[1])
            if expected.shape == pattern.shape:
                assert np.max(np.abs(expected[~pattern]), initial=0) <= 1e-13 * np.max(np.abs(expected), initial=0)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_the_sparse_derivatives_are_the_dense_ones(record):
    f, args = of_real_parts(record, record.arguments())
    argnums = tuple(range(len(args)))
    assert_agrees(owlad.sparse_jacobian(f, argnums)(*args), dense_jacobian(f, args), 1e-9)
    if record.order > 1:

        def total(*args):
            return np.sum(np.sin(f(*args)))

        expected = dense_jacobian(owlad.grad(total, argnums), args)
        assert_agrees(owlad.sparse_hessian(total, argnums)(*args), expected, 1e-8)
