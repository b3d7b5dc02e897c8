"""Sparse matrices with traced entries on a fixed pattern, and solves with them. `owlad.scipy.sparse` offers them."""
