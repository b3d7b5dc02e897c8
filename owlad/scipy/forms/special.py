"""The functions of `scipy.special` that are not ufuncs. The ufuncs take traced values as they are."""

import math
from typing import Any

import numpy as np
import scipy.special

from owlad import nn
from owlad.builders.composite import composite
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.maths import special
from owlad.maths.ops import reductions
from owlad.maths.ops.assertions import within
from owlad.maths.ops.comparisons import detach
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.bessel import SLOPES
from owlad.maths.special.branches import either, only
from owlad.nn.arguments import is_differentiated
from owlad.rewriting.table import replaces
from owlad.scipy.frame.arguments import as_array, as_floats, is_traced
from owlad.scipy.frame.covering import covers, passes, unsupported

# When SCIPY_ARRAY_API is set, SciPy puts Python functions round its ufuncs, and those must not be refused.
for _name, _function in vars(sp).items():
    if isinstance(_function, np.ufunc) and getattr(scipy.special, _name) is not _function:
        replaces(getattr(scipy.special, _name))(_function)
if scipy.special.sinc is not np.sinc:
    covers(scipy.special.sinc)(lambda x: np.sinc(as_array(x)))


def _less_peak(a: Value, candidates: Value, axis: Any) -> tuple[Value, Value]:
    """a less the largest of the `candidates`, if that is finite; and that constant."""
    peak = np.max(np.real(detach(candidates)), axis=axis, keepdims=True, initial=-np.inf)
    return a - np.where(np.isfinite(peak), peak, 0), peak


def _log_sum(a: Value, axis: Any) -> Value:
    # The largest term is exactly 1. Leaving that out of the sum keeps the digits of a result near 0.
    gaps, peak = _less_peak(a, a, axis)
    top = gaps == 0
    ties = np.sum(top, axis=axis, keepdims=True) - (peak != -np.inf)
    return np.log1p(np.sum(np.exp(gaps) - top, axis=axis, keepdims=True) + ties.astype(a.dtype)) + peak


def _weighted_log_sum(a: Value, b: Value, axis: Any, signed: bool) -> tuple[Value, Value]:
    # A term of weight 0 has no say in the scaling, and must not overflow. It still has a slope in its weight.
    gaps, peak = _less_peak(a, np.where(b == 0, -np.inf, a), axis)
    largest = 0.9 * math.log(np.finfo(a.dtype).max)
    total = np.sum(b * np.exp(only((b != 0) | (np.real(gaps) < largest), gaps, largest)), axis=axis, keepdims=True)
    sign, total = np.sign(total), np.where(peak == -np.inf, 1, total)
    return np.log(np.abs(total) if signed else total) + peak, np.where(peak == -np.inf, 0, sign)


@covers(scipy.special.logsumexp)
@composite
def logsumexp(a: Any, axis: Any, b: Any, keepdims: bool, return_sign: bool) -> Any:
    operands = [x if type(x) in (int, float) else as_array(x) for x in (a, 1 if b is None else b)]
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in operands), 1.0)
    terms, weights = (np.atleast_1d(as_array(x).astype(dtype, copy=False)) for x in operands)
    with np.errstate(all="ignore"):
        if b is None and dtype.kind == "f" and not return_sign:
            results = [_log_sum(terms, axis)]
        else:
            terms, weights = np.broadcast_arrays(terms, weights)
            results = list(_weighted_log_sum(terms, weights, axis, return_sign))
    results = [x if keepdims else np.squeeze(x, axis)[()] for x in results]
    return tuple(results) if return_sign else results[0]


@covers(scipy.special.softmax)
@composite
def softmax(x: Any, axis: Any) -> Value:
    return reductions.softmax(as_floats(x), axis)


@covers(scipy.special.log_softmax)
@composite
def log_softmax(x: Any, axis: Any) -> Value:
    x = as_floats(x)
    return nn.log_softmax(x, axis) if x.ndim else x - x


@covers(scipy.special.polygamma)
@composite
def polygamma(n: Any, x: Any) -> Value:
    n, x = as_array(n), as_array(x)
    x = x.astype(np.result_type((n + 1.0).dtype, x.dtype))
    if not is_traced(n):
        return special.polygamma(n, x)
    if is_differentiated(n):
        raise unsupported("scipy.special.polygamma", "a derivative in its order", "Keep n constant.")
    order = np.where(n == 0, 1, n)
    return np.where(n == 0, sp.psi(x), (-1.0) ** (order + 1) * sp.gamma(order + 1.0) * sp.zeta(order + 1, x))[()]


@covers(scipy.special.multigammaln)
@composite
def multigammaln(a: Any, d: Any) -> Value:
    a, d = as_floats(a), known(as_array(d))
    if np.ndim(d) or d != np.floor(d) or d < 1:
        raise ArgumentError("multigammaln: the dimension d must be a positive integer.")
    message = f"multigammaln: a must exceed (d - 1) / 2, which is {(d - 1) / 2}."
    a = within(np.where(a > (d - 1) / 2, a, -1), low=0, high=np.inf, message=message)
    return np.sum(sp.gammaln(a[..., None] - np.arange(d) / 2), axis=-1) + d * (d - 1) / 4 * math.log(math.pi)


@covers(scipy.special.zeta)
@composite
def zeta(x: Any, q: Any) -> Value:
    x = x if type(x) in (int, float) else as_array(x)
    if q is not None:
        return sp.zeta(x, as_array(q))
    message = "scipy.special.zeta takes a traced x only from 1 up. For a smaller one, use the reflection formula."
    return sp.zeta(within(x, low=1, high=np.inf, message=message), 1.0)


@covers(scipy.special.lambertw)
@composite
def lambertw(z: Any, k: Any, tol: Any) -> Value:
    return sp.lambertw(as_array(z), k, tol)


@covers(scipy.special.factorial)
@composite
def factorial(n: Any) -> Value:
    n = as_array(n).astype(np.float64)
    return np.where(n < 0, 0, sp.gamma(np.where(n < 0, 0, n) + 1))[()]


def _choices(count: Any, n: Any, k: Any) -> Value:
    """``count(n, k)``, or 0 unless 0 ≤ k ≤ n."""
    n, k = as_array(n), as_array(k)
    possible = (k >= 0) & (k <= n)
    return np.where(possible, count(np.where(possible, n, 1), np.where(possible, k, 0)), 0)[()]


@covers(scipy.special.comb)
@composite
def comb(N: Any, k: Any, repetition: bool) -> Value:
    if not repetition:
        return _choices(sp.binom, N, k)
    n, k = as_array(N), as_array(k)
    empty = (n == 0) & (k == 0)
    return np.where(empty, 1, sp.binom(np.where(empty, 1, n) + k - 1, k))[()]


@covers(scipy.special.perm)
@composite
def perm(N: Any, k: Any) -> Value:
    return _choices(lambda n, k: sp.poch(n - k + 1, k), N, k)


if hasattr(scipy.special, "softplus"):
    covers(scipy.special.softplus)(lambda x: np.logaddexp(0, as_array(x)))


def _bessel_derivative(name: str, ufunc: np.ufunc) -> None:
    @covers(getattr(scipy.special, name))
    @composite
    def derivative(v: Any, z: Any, n: Any) -> Value:
        if (n := known(n)) != int(n) or n < 0:
            raise ArgumentError(f"{name}: n must be a non-negative integer.")
        v, z = (x if type(x) in (int, float) else as_array(x) for x in (v, z))
        return SLOPES[ufunc](v, z, n=int(n)) if n else ufunc(v, z)


for _name, _ufunc in {"jvp": sp.jv, "yvp": sp.yv, "ivp": sp.iv, "kvp": sp.kv}.items():
    _bessel_derivative(_name, _ufunc)
_bessel_derivative("h1vp", sp.hankel1)
_bessel_derivative("h2vp", sp.hankel2)


def _regular_spherical(ufunc: np.ufunc, n: Value, z: Value) -> Value:
    """jₙ or iₙ. Near 0 it is zⁿ/(2n + 1)!! times an entire function of z², where √(π/2z)·Jₙ₊½ is 0/0."""
    near, mirrored = np.abs(z) < 1, np.real(z) < 0

    def series() -> Value:
        x = only(near, z, 0.5)
        factor = np.exp(sp.gammaln(1.5) - sp.gammaln(n + 1.5))
        return factor * (x / 2) ** n * sp.hyp0f1(n + 1.5, (-0.25 if ufunc is sp.jv else 0.25) * x * x)

    def outer() -> Value:
        x = only(~near, np.where(mirrored, -z, z), 1)
        return np.where(mirrored, (-1.0) ** n, 1) * np.sqrt(np.pi / (2 * x)) * ufunc(n + 0.5, x)

    return either(near, series, outer)


def _spherical_value(ufunc: np.ufunc, n: Value, z: Value) -> Value:
    if ufunc in (sp.jv, sp.iv):
        return _regular_spherical(ufunc, n, z)
    mirrored = np.real(z) < 0
    x = np.where(mirrored, -z, z)
    y = np.sqrt(np.pi / (2 * x)) * ufunc(n + 0.5, x)
    if ufunc is sp.yv:
        return np.where(mirrored, (-1.0) ** (n + 1), 1) * y
    reflected = -np.pi * _regular_spherical(sp.iv, n, np.where(mirrored, x, 1)) - (-1.0) ** n * y
    return np.where(mirrored, reflected, y)


def _spherical(name: str, ufunc: np.ufunc, below: int, above: int) -> None:
    """Its slope is (below·n·fₙ₋₁ + above·(n + 1)·fₙ₊₁) / (2n + 1)."""

    @covers(getattr(scipy.special, name))
    @composite
    def spherical(n: Any, z: Any, derivative: bool) -> Value:
        n, z = as_array(n), as_floats(z)
        if is_differentiated(n):
            raise unsupported(
                f"scipy.special.{name}", "a derivative in its order", f"Use {ufunc.__name__}(n + 0.5, z)."
            )
        n = n.astype(np.int64)
        n, z = np.where(n < 0, np.nan, n), z.astype(np.promote_types(z.dtype, float))
        if not derivative:
            return _spherical_value(ufunc, n, z)[()]
        lower, higher = _spherical_value(ufunc, np.abs(n - 1), z), _spherical_value(ufunc, n + 1, z)
        return ((below * n * lower + above * (n + 1) * higher) / (2 * n + 1))[()]


_spherical("spherical_jn", sp.jv, 1, -1)
_spherical("spherical_yn", sp.yv, 1, -1)
_spherical("spherical_in", sp.iv, 1, 1)
_spherical("spherical_kn", sp.kv, -1, -1)


# What `legendre(n)` and its like give. It calls one of the ufuncs, such as `eval_legendre`.
passes(type(scipy.special.legendre(1)).__call__)
