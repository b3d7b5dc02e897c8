"""Poles, their damping, and the check that all of them are stable.

A plant often has repeated poles, such as a double integrator's. The rules here do not need a full
basis of eigenvectors, so a simple pole has all its derivatives even when other poles are repeated.
"""

from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.builtin import build_op, build_siso
from owlad.control.derivative_checks import check_finite, doubtful
from owlad.control.lti.statespace import is_discrete, period, read
from owlad.core.spec import Value
from owlad.errors import LinAlgError
from owlad.maths.ops.comparisons import detach
from owlad.transforms.arguments import release


def poles(sys: Any) -> Value:
    """The eigenvalues of A, as a complex vector.

    A double pole moves like √ε for a change of ε, so a repeated pole has no derivative: asking for one gives
    NaN and a `DerivativeWarning`. The simple poles beside it keep theirs.

    Examples
    --------
    >>> from owlad.control import tf
    >>> poles(tf([1], [1, 3, 2])).round(6)
    array([-2.+0.j, -1.+0.j])
    """
    return release(spectrum("poles", read("poles", sys).A))


def spectrum(name: str, A: Value) -> Value:
    """The poles of the state matrix `A`. Differentiating a repeated one warns, and gives NaN."""
    message = (
        f"{name}: a pole is repeated, and so has no derivative: it splits as the parameters change. Its "
        "derivative is given as NaN. Use a metric that is smooth there, such as a norm, a gain or a cost."
    )
    return doubtful(*eigenvalues(name, A), message, undefined=True)


def damp(sys: Any, doprint: bool = False) -> tuple[Value, Value, Value]:
    """The natural frequency |s| and the damping ratio −Re s / |s| of each pole, and the poles.

    In discrete time, s = log(z) / dt. A pole at s = 0 or at z = 0 has no damping ratio, and gives NaN.

    Examples
    --------
    >>> from owlad.control import tf
    >>> wn, zeta, _ = damp(tf([1], [1, 2, 4]))
    >>> print(wn.round(6), zeta.round(6))
    [2. 2.] [0.5 0.5]
    """
    sys = read("damp", sys)
    roots = spectrum("damp", sys.A)
    # The poles without a damping ratio get dummy values, so that they put no NaN in the others' derivatives.
    if is_discrete(sys):
        s = np.log(np.where(roots == 0, 1, roots))
        frequency = np.where(roots == 0, np.inf, np.abs(s) / period(sys))
    else:
        s, frequency = roots, np.abs(roots)
    damping = np.where(s == 0, np.nan, -s.real / np.where(s == 0, 1, np.abs(s)))
    if doprint:
        print(f"{'pole':>24}{'damping':>12}{'frequency':>12}")
        for row in zip(roots, damping, frequency, strict=True):
            print("{:24.4g}{:12.4g}{:12.4g}".format(*row))
    return release(frequency), release(damping), release(roots)


def stable_poles(name: str, A: np.ndarray, discrete: bool) -> np.ndarray:
    """The poles of a plain `A`, or an error if one is not stable by more than rounding."""
    check_finite(name, A)
    roots = scipy.linalg.eigvals(A.astype(float), check_finite=False)
    growth = np.abs(roots) - 1 if discrete else roots.real
    if growth.max() >= -4 * np.finfo(float).eps * np.abs(roots).max():
        where = "inside the unit circle" if discrete else "left of the imaginary axis"
        raise LinAlgError(
            f"{name}: the system is unstable: its pole at {roots[growth.argmax()]:.4g} is not strictly {where}. "
            "The result exists only for a stable system: close the loop first, with feedback or lqr."
        )
    return roots


def _require_stable_ff(A: np.ndarray, name: str, discrete: bool) -> np.ndarray:
    for item in A.reshape(-1, *A.shape[-2:]):
        stable_poles(name, item, discrete)
    return np.ones((*A.shape[:-2], 1, 1), bool)


_require_stable = build_op("require_stable", _require_stable_ff, cores=(2,))


def stable(name: str, A: Value, discrete: bool) -> Value:
    """`A`, checked to be stable."""
    return A * _require_stable(A, name=name, discrete=discrete) if len(A) else A


SEPARATION = 0.8
"""Eigenvalues count as repeated if a relative change in A of ``eps ** SEPARATION`` could make them equal."""


def _decompose(A: np.ndarray) -> tuple[np.ndarray, ...]:
    """The eigenvalues, the unit eigenvectors of A and of Aᵀ as rows, and which values are repeated."""
    values, left, right = scipy.linalg.eig(A.astype(float), left=True, check_finite=False)
    left, right = left.conj().T, right.T
    balanced, _, _, scale, _ = scipy.linalg.lapack.dgebal(A, scale=1)
    lengths = np.linalg.norm(left * scale, axis=1) * np.linalg.norm(right / scale, axis=1)
    conditions = lengths / np.maximum(np.abs(np.sum(left * right, axis=1)), 1e-30)
    reach = np.finfo(A.dtype).eps ** SEPARATION * np.abs(balanced).max() * conditions
    close = np.abs(values[:, None] - values) <= np.minimum(reach[:, None], reach)
    return values, right, left, close.sum(axis=1) > 1


def _decompose_ff(A: np.ndarray, name: str) -> tuple[np.ndarray, ...]:
    check_finite(name, A)
    dtypes: list[Any] = [*[np.promote_types(A.dtype, np.complex64)] * 3, bool]
    return np.vectorize(_decompose, dtypes, signature="(n,n)->(n),(n,n),(n,n),(n)")(A)


def _shifted(v: Value, A: Value, hint: Value, repeated: Value) -> Value:
    """A − λI + c·v·aᴴ for each row v and its hint a, which is invertible where λ is simple."""
    identity, size = np.eye(A.shape[-1], dtype=A.dtype), np.max(np.abs(detach(A)), axis=(-2, -1), keepdims=True)
    value = np.sum(np.conj(hint) * (v @ A.mT), axis=-1)
    rank_one = (np.where(size > 0, size, 1) * v)[..., None] * np.conj(hint)[..., None, :]
    shifted = A[..., None, :, :] - value[..., None, None] * identity + rank_one
    return np.where(repeated[..., None, None], identity, shifted)


def _vectors_df(cp: Value, ap: Value, at: Value, hint: Value, repeated: Value) -> Value:
    # (A − λ)·dv = (dλ − dA)·v fixes dv up to a multiple of v, and aᴴv = 1 fixes that.
    y = -linalg.linsolve(_shifted(cp, ap, hint, repeated), (cp @ at.mT)[..., None])[..., 0]
    return y - cp * np.sum(np.conj(hint) * y, axis=-1, keepdims=True)


def _vectors_dr(ap: Value, cp: Value, ca: Value, hint: Value, repeated: Value) -> Value:
    y = ca - hint * np.sum(np.conj(cp) * ca, axis=-1, keepdims=True)
    z = linalg.linsolve(np.conj(_shifted(cp, ap, hint, repeated)).mT, y[..., None])[..., 0]
    return -(z.mT @ np.conj(cp))


def _pairs(A: Value, values: Value, right: Value, left: Value, repeated: Value) -> tuple[Value, Value]:
    """Rows w and v with dλ = wᵀ·dA·v; w is zero for a repeated λ."""
    v, w = _vectors(A, right, repeated), _vectors(A.mT, left, repeated)
    overlap = np.where(repeated, 1, np.sum(w * v, axis=-1))
    return np.where(repeated[..., None], 0, w / overlap[..., None]), v


def _values_df(cp: Value, ap: Value, at: Value, *hint: Value) -> Value:
    w, v = _pairs(ap, *hint)
    return np.sum((w @ at) * v, axis=-1)


def _values_dr(ap: Value, cp: Value, ca: Value, *hint: Value) -> Value:
    w, v = _pairs(ap, *hint)
    return (np.conj(ca)[..., None] * w).mT @ v


# The decomposition has no derivative. The other two ops return parts of it, with derivatives in A.
_decomposition = build_op("pole_hint", _decompose_ff, cores=(2,))
_vectors = build_siso(
    "pole_vectors", lambda A, hint, repeated: hint, _vectors_df, _vectors_dr, extras=2, cores=(2, 2, 1)
)
_values = build_siso("poles", lambda A, hint, *rest: hint, _values_df, _values_dr, extras=4, cores=(2, 1, 2, 2, 1))


def eigenvalues(name: str, A: Value) -> tuple[Value, Value]:
    """The complex eigenvalues of a real matrix, and which are repeated. Those get a derivative of zero."""
    if not len(A):
        return np.zeros(0, np.promote_types(A.dtype, np.complex64)), np.zeros(0, bool)
    hint = _decomposition(A, name=name)
    return _values(A, *hint), hint[-1]
