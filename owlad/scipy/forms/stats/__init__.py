"""The traced forms of `scipy.stats`."""

from owlad.scipy.forms.stats import association, descriptive, elliptical, kde, methods, simplex  # noqa: F401
