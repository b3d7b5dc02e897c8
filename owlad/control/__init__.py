"""Linear systems, their design and their norms, all differentiable, and sensitivity reports.

Names, argument order and results are python-control's, and u = −Kx.

>>> report = sensitivity(lambda k, c: h2_norm(tf([1], [1, c, k])), {"k": 2.0, "c": 0.25})
>>> print(report.value.round(6), report.elasticity["k"].round(6))
1.0 -0.5
"""

from owlad.control.analysis import sensitivity
from owlad.control.connections import feedback, parallel, series
from owlad.control.design import dlqe, dlqr, lqe, lqr
from owlad.control.gramians import gram, h2_norm, hsvd
from owlad.control.margins import margin
from owlad.control.models import c2d, linearize
from owlad.control.peaks import hinf_norm
from owlad.control.plots import plot_poles
from owlad.control.reports import Report, Reports
from owlad.control.responses import dcgain, frequency_response, step_response
from owlad.control.stability import damp, poles
from owlad.control.systems import StateSpace, ss, tf

__all__ = [
    "Report",
    "Reports",
    "StateSpace",
    "c2d",
    "damp",
    "dcgain",
    "dlqe",
    "dlqr",
    "feedback",
    "frequency_response",
    "gram",
    "h2_norm",
    "hinf_norm",
    "hsvd",
    "linearize",
    "lqe",
    "lqr",
    "margin",
    "parallel",
    "plot_poles",
    "poles",
    "sensitivity",
    "series",
    "ss",
    "step_response",
    "tf",
]
