"""The traced forms of SciPy's root finders."""

from owlad.scipy.forms.optimize.roots import finders

__all__ = ["finders"]
