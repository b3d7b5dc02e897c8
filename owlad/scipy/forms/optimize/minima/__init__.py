"""The minimisers and the fits. Each form states a task, which `owlad.solvers.optima` solves and differentiates."""

from owlad.scipy.forms.optimize.minima import curve_fit, least_squares, linear_fits, minimize, rosenbrock, scalar  # noqa: F401
