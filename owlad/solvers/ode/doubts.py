"""Warn where a switch of an ODE's function moves, and the solution has no derivative in that move."""

from functools import partial
from typing import Any

import numpy as np

from owlad.core.level import Layer, live
from owlad.core.spec import Value
from owlad.infinities.constant_entries import first_operand
from owlad.kinks.checks import check_jump
from owlad.kinks.reports import POLICY, Policy
from owlad.maths.ops.comparisons import detach
from owlad.modes.forward import DF
from owlad.modes.taylor import Series
from owlad.tracing.callers import warn


def check_output_time(delta: Value) -> None:
    """Have second derivatives warn if a switch, which lies on one of the times, moves by `delta`."""
    if _has_slope(delta):
        check_jump("a switch at one of odeint's times", first_operand, [delta], {})


def check_grazing(t: float, level: Value, order: int) -> None:
    """Have derivatives of this `order` and above warn, if they change the `level` of a switch that is only grazed."""
    token = POLICY.set(Policy(order, partial(_warn_of_grazing, t)))
    try:
        if order == 1 or _has_slope(level):
            check_jump("odeint", first_operand, [level - detach(level)], {})
    finally:
        POLICY.reset(token)


def _has_slope(x: Value, is_slope: bool = False) -> bool:
    """Whether a forward derivative of `x` is not 0. Inside a solver's op, each second derivative has a forward level.

    A tape there holds whole operands, so it would blame a constant entry of y0 for the one that is differentiated.
    """
    if not isinstance(x := live(x), Layer):
        return is_slope and bool(np.any(x))
    slopes = [x.tangent] if type(x) is DF else x.terms[1:] if type(x) is Series else []
    return _has_slope(x.primal, is_slope) or any(_has_slope(slope, True) for slope in slopes)


def _warn_of_grazing(t: float, sites: Any) -> None:
    warn(
        f"odeint: the solution grazes a switch of the function near t = {t:g}. Whether and when it crosses has no "
        "derivative there, so the result's may be wrong. Move the parameters off that point, or tighten rtol and atol."
    )
