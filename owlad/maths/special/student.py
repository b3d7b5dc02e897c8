"""Student's distribution function and its inverse, in both arguments."""

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.core.spec import Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import either
from owlad.maths.special.gamma import psi_gap
from owlad.maths.special.incomplete_beta import SHAPE_SLOPES, log_binomial

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


def finite_freedom(df: Value) -> Value:
    """`df`, but at most so large that the distribution is normal to the last bit, even in single precision."""
    return np.where(df > 1e30, 1e30, df)


def log_density(df: Value, x: Value) -> Value:
    """The logarithm of Student's density at a finite x."""
    df = finite_freedom(df)
    at_zero = log_binomial(0.5 * df, 0.5) + np.log(0.5 * np.sqrt(df) / (df + 1))
    return at_zero - 0.5 * (df + 1) * np.log1p(x * x / df)


def _density(df: Value, x: Value) -> Value:
    at_end = np.isinf(x)
    return np.where(at_end, 0, np.exp(log_density(df, np.where(at_end, 0, x))))


def _slope_near_zero(df: Value, x: Value) -> Value:
    """∂F/∂df, as the integral from 0 to x of the density times its score."""
    df, y = np.expand_dims(df, -1), np.expand_dims(x, -1) * (1 + _NODES) / 2
    score = psi_gap(0.5 * df, 0.5, n=0) - 1 / df - np.log1p(y * y / df) + (df + 1) / df * y * y / (df + y * y)
    return x * np.sum(_WEIGHTS / 4 * _density(df, y) * score, axis=-1)


def _slope_in_tail(df: Value, x: Value) -> Value:
    """∂F/∂df, from the tail ½·I_w(df/2, ½), where w = df / (df + x²). Of w and 1 − w, the smaller one is used."""
    total = df + x * x
    in_shape = either(
        x * x > df,
        lambda: SHAPE_SLOPES[0](0.5 * df, 0.5, np.where(x * x > df, df / total, 0.5)),
        lambda: -SHAPE_SLOPES[1](0.5, 0.5 * df, np.where(x * x > df, 0.5, x * x / total)),
    )
    return np.where(x < 0, 0.25, -0.25) * in_shape - x * _density(df, x) / (2 * df)


def _slope_in_freedom(df: Value, x: Value) -> Value:
    flat = np.isinf(x) | (df > 1e30)
    df, x = np.where(flat, 1, df), np.where(flat, 0, x)
    near = (x * x < 0.04) & (x * x < 0.04 * df)  # The formula for the tail is not smooth through 0.
    return either(
        near, lambda: _slope_near_zero(df, np.where(near, x, 0)), lambda: _slope_in_tail(df, np.where(near, 1, x))
    )


def _quantile_slope(df: Value, x: Value) -> Value:
    x = np.where(np.isinf(x), 0, x)
    return -_slope_in_freedom(df, x) / _density(df, x)


elementwise(
    "stdtr", sp.stdtr, lambda cp, df, t, x: t * _slope_in_freedom(df, x), lambda cp, df, x, t: t * _density(df, x)
)
elementwise(
    "stdtrit", sp.stdtrit, lambda cp, df, t, p: t * _quantile_slope(df, cp), lambda cp, df, p, t: t / _density(df, cp)
)
