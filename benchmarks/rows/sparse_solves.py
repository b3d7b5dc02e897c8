"""A gradient through the assembly of a finite-element matrix and `spsolve`, against SciPy's value alone."""

from functools import partial

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import owlad
import owlad.scipy.sparse.linalg
from benchmarks.harness import Peer, Row

ELEMENT = np.array([[4, -1, -2, -1], [-1, 4, -1, -2], [-2, -1, 4, -1], [-1, -2, -1, 4]]) / 6


def plate(cells):
    """The places of the entries of a square mesh's elements, and the nodes that are not on its edge."""
    nodes = np.arange((cells + 1) ** 2).reshape(cells + 1, -1)
    corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], axis=-1).reshape(-1, 4)
    return np.repeat(corners, 4, axis=1).ravel(), np.tile(corners, 4).ravel(), nodes[1:-1, 1:-1].ravel()


def heat(sparse, mesh, conductivity):
    rows, columns, free = mesh
    matrix = sparse.coo_array((np.outer(conductivity, ELEMENT).ravel(), (rows, columns))).tocsr()
    return np.mean(sparse.linalg.spsolve(matrix[free, :][:, free], np.ones(len(free))) ** 2)


def rows(tiny):
    mesh = plate(cells := 5 if tiny else 128)
    conductivity = np.random.default_rng(0).uniform(1, 2, cells**2)
    ours = partial(owlad.value_and_grad(partial(heat, owlad.scipy.sparse, mesh)), conductivity)
    peer = Peer("SciPy, the value alone", lambda: partial(heat, scipy.sparse, mesh, conductivity), bar=1.5)
    yield Row("sparse", f"gradient through assembly and spsolve, {len(mesh[2]):,} unknowns", lambda: ours, [peer])
