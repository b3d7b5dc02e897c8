"""The traced forms of `scipy.linalg`. Most put SciPy's conventions on the ops of `owlad.linalg`."""

from owlad.scipy.forms.linalg import banded, eigenvalues, factorisations, lu, matrix_functions, solves, structured

__all__ = ["banded", "eigenvalues", "factorisations", "lu", "matrix_functions", "solves", "structured"]
