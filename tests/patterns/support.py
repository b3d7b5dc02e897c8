import numpy as np

import owlad
from owlad.transforms.trees import flatten


def flat(f):
    """`f`, with its results as one real vector."""

    def g(*args):
        leaves = flatten(f(*args))[0]
        parts = [part for y in leaves for part in ([y.real, y.imag] if np.iscomplexobj(y) else [y])]
        return np.concatenate([np.ravel(part) * 1.0 for part in parts])

    return g


def dense_jacobian(f, args):
    blocks = owlad.jacobian(flat(f), tuple(range(len(args))))(*args)
    return np.concatenate([block.reshape(len(block), np.size(x)) for block, x in zip(blocks, args, strict=True)], 1)


def stored(matrix):
    """Where a matrix has an entry, even if that is 0."""
    marks = matrix.copy()
    marks.data = np.ones(matrix.nnz, bool)
    return marks.toarray()


def assert_agrees(matrix, expected, tolerance=1e-11):
    assert matrix.has_canonical_format
    scale = np.max(np.abs(expected), initial=1)
    np.testing.assert_allclose(matrix.toarray(), expected, rtol=tolerance, atol=tolerance * scale)
