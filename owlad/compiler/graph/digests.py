"""Values by which graphs are compared."""

import hashlib
from collections.abc import Callable, Hashable

import numpy as np
from scipy.sparse import issparse

from owlad.compiler.graph.nodes import Listing
from owlad.core.spec import Keywords, Value
from owlad.tracing.constants.copies import sparse_parts
from owlad.tracing.constants.keys import constant_key


def digest(listing: Listing, of_keywords: Callable[[Keywords], Hashable] = constant_key) -> Hashable:
    """A value that two graphs share only if they are the same."""
    numbers = {node: i for i, node in enumerate([*listing.inputs, *listing.nodes])}
    nodes = [
        (node.spec, *map(numbers.get, node.args), of_keywords(node.kw), of_constant(node.value))
        for node in listing.nodes
    ]
    return (*[(x.shape, x.dtype) for x in listing.inputs], *nodes, *map(numbers.get, listing.outputs))


def of_constant(x: Value) -> Hashable:
    """A value that two constants share only if they are the same."""
    if type(x) is np.ndarray:
        return x.shape, x.dtype, hashlib.sha256(x.tobytes()).digest()
    if issparse(x):
        return tuple(map(of_constant, sparse_parts(x)))
    return constant_key(x)
