"""The formulas of the univariate distributions. Importing this package fills the table in `family`."""

from owlad.scipy.forms.stats.families import bounded, discrete, extreme_values, gamma_like, positive, real_line  # noqa: F401
