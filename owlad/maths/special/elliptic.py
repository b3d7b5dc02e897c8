"""Elliptic integrals and Jacobi's elliptic functions.

The textbook derivatives, such as K′ = (E − (1 − m)K) / (2m(1 − m)), are 0/0 at m = 0. Carlson's
integral ∫₀^∞ ∏ (t + zᵢ)^(−bᵢ) dt has no such points, and differentiating it only raises one bᵢ.
"""

from functools import partial
from typing import Any

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Function, Keywords, Op, Value
from owlad.maths.ops.assertions import slope_warns_where
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.nth_derivatives import from_slope, in_double

Powers = tuple[float, ...]

_REACH = 80.0
"""How far past its operands the integral runs, in log t. The integrand decays at least as t^(±1/2)."""


def _carlson_ff(*zs: np.ndarray, powers: Powers) -> np.ndarray:
    used = sorted(((b, z) for b, z in zip(powers, zs, strict=True) if b), key=lambda pair: pair[0])
    if [b for b, _ in used] == [0.5, 0.5, 1.5]:
        return sp.elliprd(*(z for _, z in used)) / 1.5
    # In u = log t the integrand is analytic in a wide strip, so the trapezoidal rule converges fast.
    scales = np.log(np.abs(zs))
    scales = scales[np.isfinite(scales)]
    step = 1 / np.sqrt(6 + 1.5 * np.abs(powers).sum())
    dtype = np.result_type(*zs)
    # A negative operand with a whole power is a pole on the path, and SciPy takes the principal value. That is the
    # real part of the integral along the imaginary axis, where the strip is half as wide.
    principal = dtype.kind != "c" and any((z < 0).any() for b, z in used if b % 1 == 0)
    step, turn = (step / 2, 0.5j * np.pi) if principal else (step, 0.0)
    total = np.zeros(zs[0].shape, np.result_type(dtype, turn))
    for u in np.arange(scales.min(initial=0) - _REACH, scales.max(initial=0) + _REACH, step) + turn:
        total += np.exp(u - sum(b * np.log(np.exp(u) + z) for b, z in used))
    if principal:
        total = np.where(sum(z < 0 for b, z in used if b % 1), np.nan, total.real)
    diverges = sum(b * (z == 0) for b, z in used) >= 1
    return np.where(diverges, np.inf, step * total)


def _carlson_slope(i: int, cp: Value, *zs: Value, powers: Powers, factor: float = 1.0) -> Value:
    """The partial derivative in zᵢ of `factor` times Carlson's integral. Operands that are left out are 0."""
    raised = tuple(b + (k == i) for k, b in enumerate(powers))
    return -factor * powers[i] * _carlson(*zs, *[0] * (4 - len(zs)), powers=raised)


def _carlson_rules(count: int, **fixed: Any) -> list[Function]:
    return [from_slope(i, partial(_carlson_slope, i, **fixed)) for i in range(count)]


_carlson: Op = elementwise("carlson", in_double(_carlson_ff), *_carlson_rules(4))


def _elliprc_dy(cp: Value, x: Value, y: Value, t: Value) -> Value:
    # For y < 0 the two sides of the pole cancel in the integral. The closed form has terms of one sign there.
    if is_complex(cp):
        return t * _carlson_slope(1, cp, x, y, **_RC)
    below, above = np.where(y < 0, y, -1), np.where(y < 0, 1, y)
    closed = (cp - np.sqrt(np.where(y < 0, x, 1)) / below) / (2 * (x - below))
    return t * np.where(y < 0, closed, _carlson_slope(1, cp, x, above, **_RC))


_RC: Keywords = {"powers": (0.5, 1, 0, 0), "factor": 0.5}
elementwise("elliprc", sp.elliprc, _carlson_rules(1, **_RC)[0], _elliprc_dy)

for _ufunc, _factor, _powers in (
    (sp.elliprf, 0.5, (0.5, 0.5, 0.5, 0)),
    (sp.elliprd, 1.5, (0.5, 0.5, 1.5, 0)),
    (sp.elliprj, 1.5, (0.5, 0.5, 0.5, 1)),
    (sp.elliprg, -0.25, (0.5, 0.5, 0.5, -1)),  # This integral diverges, but its partials are R_G's.
):
    elementwise(_ufunc.__name__, _ufunc, *_carlson_rules(_ufunc.nin, powers=_powers, factor=_factor))

elementwise("ellipk", sp.ellipk, lambda cp, m, t: t * (sp.elliprd(0, 1, 1 - m) / 6))
elementwise("ellipkm1", sp.ellipkm1, lambda cp, p, t: t * (sp.elliprd(0, 1, p) / -6))
elementwise("ellipe", sp.ellipe, lambda cp, m, t: t * (sp.elliprd(0, 1 - m, 1) / -6))


def _legendre_ff(phi: np.ndarray, m: np.ndarray, n: int, p: float) -> np.ndarray:
    def up_to(sine: Any, cosine: Any, m: np.ndarray) -> np.ndarray:
        zs = np.broadcast_arrays(cosine**2, cosine**2 + (1 - m) * sine**2, 1.0)
        return sine ** (2 * n + 1) / 2 * _carlson_ff(*zs, powers=(0.5, -p, n + p + 1))

    turns = np.rint(phi / np.pi)
    c = up_to((-1.0) ** turns * np.sin(phi), np.cos(phi), m)
    if (turned := turns != 0).any():
        c[turned] += 2 * turns[turned] * up_to(1.0, 0.0, m[turned])
    return c


def _legendre_dphi(cp: Value, phi: Value, t: Value, m: Value, n: int, p: float) -> Value:
    # 1 − m sin²φ cancels when m is near 1. The other form does not, but its slope in φ does when m is near 0.
    sine = np.sin(phi)
    return t * (sine ** (2 * n) * np.where(m < 0.5, 1 - m * sine**2, np.cos(phi) ** 2 + (1 - m) * sine**2) ** p)


def _legendre_dm(cp: Value, phi: Value, m: Value, t: Value, n: int, p: float) -> Value:
    return t * (-p * _legendre(phi, m, n=n + 1, p=p - 1))


_legendre: Op = elementwise("legendre_integral", in_double(_legendre_ff), _legendre_dphi, _legendre_dm)
"""∫ sin²ⁿθ (1 − m sin²θ)ᵖ dθ from 0 to φ."""

for _ufunc, _p in ((sp.ellipkinc, -0.5), (sp.ellipeinc, 0.5)):
    elementwise(_ufunc.__name__, _ufunc, partial(_legendre_dphi, n=0, p=_p), partial(_legendre_dm, n=0, p=_p))


_CANCELS = (
    "ellipj: a second or higher derivative in m loses most of its digits where dn(u, m) is this small, which needs "
    "m within 1e-9 of 1. Use the expansion about m = 1, in tanh u and sech u."
)


def _amplitude_dm(u: Value, m: Value) -> Value:
    # F(am u, m) = u, whatever m is.
    dn = _dn(u, m)
    return -0.5 * dn * _legendre(_am(u, m), slope_warns_where(m, dn < 2e-5, message=_CANCELS), n=1, p=-1.5)


def _jacobi(label: str, place: int, in_u: Function, in_m: Function) -> Op:
    return elementwise(
        label,
        lambda u, m: sp.ellipj(u, m)[place],
        lambda cp, u, t, m: t * in_u(u, m),
        lambda cp, u, m, t: t * in_m(u, m),
    )


_sn: Op = _jacobi("sn", 0, lambda u, m: _cn(u, m) * _dn(u, m), lambda u, m: _cn(u, m) * _amplitude_dm(u, m))
_cn: Op = _jacobi("cn", 1, lambda u, m: -_sn(u, m) * _dn(u, m), lambda u, m: -_sn(u, m) * _amplitude_dm(u, m))
_dn: Op = _jacobi(
    "dn",
    2,
    lambda u, m: -m * _sn(u, m) * _cn(u, m),
    lambda u, m: -_sn(u, m) * (0.5 * _sn(u, m) + m * _cn(u, m) * _amplitude_dm(u, m)) / _dn(u, m),
)
_am: Op = _jacobi("am", 3, _dn, _amplitude_dm)
implements(sp.ellipj)(lambda u, m: (_sn(u, m), _cn(u, m), _dn(u, m), _am(u, m)))
