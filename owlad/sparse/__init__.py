"""Sparse matrices with traced entries on a fixed pattern, and solves with them. `owlad.scipy.sparse` offers them."""

from owlad.sparse import direct, eigen, iterative, matrix

__all__ = ["direct", "eigen", "iterative", "matrix"]
