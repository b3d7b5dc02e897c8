"""The traced forms of `scipy.optimize`."""

from owlad.scipy.forms.optimize import minima, roots  # noqa: F401
