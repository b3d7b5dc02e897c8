"""Ops whose values are SciPy's own, for what has no closed form."""

import numpy as np
import scipy.stats

from owlad.builders.builtin import elementwise
from owlad.core.spec import Function, Op, Value
from owlad.modes.forward import push_forward
from owlad.scipy.forms.stats.families.family import FAMILIES, Family


def _from_scipy(*args: Value, name: str, method: str) -> Value:
    return getattr(getattr(scipy.stats, name), method)(*args)


stepwise = elementwise("stats_stepwise", _from_scipy, constant=True)
"""A `method` of the distribution with that `name`, which is piecewise constant in every operand."""


def _family(name: str) -> Family:
    return FAMILIES[type(getattr(scipy.stats, name))]


def _quantile_dp(cp: Value, p: Value, t: Value, shape: Value, name: str, method: str) -> Value:
    return (-t if method == "isf" else t) * np.exp(-_family(name).log_density(cp, shape))


def _quantile_dshape(cp: Value, p: Value, shape: Value, t: Value, name: str, method: str) -> Value:
    # tail(x, shape) = p, so a change of the shape moves x as the opposite change of p would.
    law = _family(name).law
    _, (slope,) = push_forward(lambda shape: [law(shape).tail(cp, method == "isf")], [shape], [np.ones_like(shape)])
    return _quantile_dp(cp, p, -t * slope, shape, name, method)


_quantile: Op = elementwise("stats_quantile", _from_scipy, _quantile_dp, _quantile_dshape)


def implicit_quantile(name: str, shape: Value) -> Function:
    """The quantile of a family with one shape. SciPy finds it, and it is differentiated implicitly."""
    return lambda p, upper: _quantile(p, shape, name=name, method="isf" if upper else "ppf")
