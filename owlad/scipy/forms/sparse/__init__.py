"""The traced forms of `scipy.sparse` and `scipy.sparse.linalg`. They put SciPy's conventions on `owlad.sparse`."""

from owlad.scipy.forms.sparse import construct, iterative, linalg, methods

__all__ = ["construct", "iterative", "linalg", "methods"]
