"""The traced forms of `scipy.linalg`. Most put SciPy's conventions on the ops of `owlad.linalg`."""

from owlad.scipy.forms.linalg import banded

__all__ = ["banded"]
