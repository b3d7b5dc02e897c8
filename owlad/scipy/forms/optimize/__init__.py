"""The traced forms of `scipy.optimize`."""

from owlad.scipy.forms.optimize import minima  # noqa: F401
