"""The traced forms of `scipy.stats`."""

from owlad.scipy.forms.stats import methods  # noqa: F401
