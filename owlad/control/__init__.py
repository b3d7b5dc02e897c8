"""Linear systems, their design and their norms, all differentiable, and sensitivity reports.

Names and argument order are python-control's, and u = −Kx. Responses are plain arrays, not python-control's objects.

>>> report = sensitivity(lambda k, c: h2_norm(tf([1], [1, c, k])), {"k": 2.0, "c": 0.25})
>>> print(report.value.round(6), report.elasticity["k"].round(6))
1.0 -0.5
"""

from owlad.control.design.operating_point import find_operating_point
from owlad.control.design.placement import ctrb, obsv, place
from owlad.control.frequency.disks import disk_margins
from owlad.control.frequency.hinf import hinf_norm
from owlad.control.frequency.margins import bandwidth, margin, stability_margins
from owlad.control.frequency.response import frequency_response
from owlad.control.lqr_kalman import dlqe, dlqr, lqe, lqr
from owlad.control.lti import operators as _operators  # noqa: F401 (It gives systems their operators.)
from owlad.control.lti.connections import append, feedback, lft, parallel, series
from owlad.control.lti.conversions import tf
from owlad.control.lti.gramians import gram, h2_norm, hsvd
from owlad.control.lti.linearize_c2d import c2d, linearize
from owlad.control.lti.minreal import minreal
from owlad.control.lti.poles import damp, poles
from owlad.control.lti.responses import dcgain
from owlad.control.lti.statespace import StateSpace, ss
from owlad.control.lti.transfer import TransferFunction, pade, zpk
from owlad.control.lti.zeros import zeros
from owlad.control.report.bands import plot_bode, plot_response
from owlad.control.report.plots import plot_poles
from owlad.control.report.sensitivity import sensitivity
from owlad.control.report.tables import Report, Reports
from owlad.control.time.responses import forced_response, impulse_response, initial_response, step_response
from owlad.control.time.step_info import step_info
from owlad.former_names import keep_former_names

__all__ = [
    "Report",
    "Reports",
    "StateSpace",
    "TransferFunction",
    "append",
    "bandwidth",
    "c2d",
    "ctrb",
    "damp",
    "dcgain",
    "disk_margins",
    "dlqe",
    "dlqr",
    "feedback",
    "find_operating_point",
    "forced_response",
    "frequency_response",
    "gram",
    "h2_norm",
    "hinf_norm",
    "hsvd",
    "impulse_response",
    "initial_response",
    "lft",
    "linearize",
    "lqe",
    "lqr",
    "margin",
    "minreal",
    "obsv",
    "pade",
    "parallel",
    "place",
    "plot_bode",
    "plot_poles",
    "plot_response",
    "poles",
    "sensitivity",
    "series",
    "ss",
    "stability_margins",
    "step_info",
    "step_response",
    "tf",
    "zeros",
    "zpk",
]

keep_former_names(__name__)
