"""Poles, their damping, and the check that all of them are stable.

A plant often has repeated poles, such as a double integrator's. The rules here do not need a full
basis of eigenvectors, so a simple pole has all its derivatives even when other poles are repeated.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from scipy.optimize import linear_sum_assignment

from owlad import linalg
from owlad.builders.builtin import build_op, build_siso
from owlad.control.arguments import real
from owlad.control.derivative_checks import Deferred, check_finite, doubtful
from owlad.control.lti.balancing import state_scales
from owlad.control.lti.factors import Factor, Ratio
from owlad.control.lti.scales import upstream_last
from owlad.control.lti.statespace import is_sampled, read, sample_time_of
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import LinAlgError
from owlad.maths.ops.comparisons import detach
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release


@method
def poles(sys: Any) -> Value:
    """The eigenvalues of A, or the roots of the denominator, as a complex vector.

    A double pole moves like √ε for a change of ε, so a repeated pole has no derivative: asking for one gives
    NaN and a `DerivativeWarning`. The simple poles beside it keep theirs.

    Examples
    --------
    >>> from owlad.control import tf
    >>> poles(tf([1], [1, 3, 2])).round(6)
    array([-2.+0.j, -1.+0.j])
    """
    return release(doubtful(*_poles("poles", sys), _repeated("poles"), undefined=True))


def _poles(name: str, sys: Any) -> tuple[Value, Value]:
    """The poles, and which are repeated. Those of a product are found factor by factor."""
    if isinstance(sys, TransferFunction) and sys._current() is sys and sys.issiso() and sys.connection is None:
        none = eigenvalues(name, np.zeros((0, 0), sys._dtype))
        values, repeated = zip(none, *(roots_of(name, x, sys.dt) for x in sys.entries[0][0].den), strict=True)
        return np.concatenate(values), np.concatenate(repeated)
    sys = read(name, sys)
    return eigenvalues(name, sys.A, state_scales(sys))


def roots_of(name: str, factor: Factor, dt: Value) -> tuple[Value, Value]:
    """The roots of a factor of a transfer function, and which are repeated."""
    sys = read(name, TransferFunction(((Ratio((), (factor,)),),), dt))
    return eigenvalues(name, sys.A, state_scales(sys) if len(sys.A) > 1 else None)


def spectrum(name: str, A: Value) -> Value:
    """The poles of the state matrix `A`. Differentiating a repeated one warns, and gives NaN."""
    return doubtful(*eigenvalues(name, A), _repeated(name), undefined=True)


def _repeated(name: str) -> str:
    return (
        f"{name}: a pole is repeated, and so has no derivative: it splits as the parameters change. Its "
        "derivative is given as NaN. Use a metric that is smooth there, such as a norm, a gain or a cost."
    )


def damp(sys: Any, doprint: bool = False) -> tuple[Value, Value, Value]:
    """The natural frequency |s| and the damping ratio −Re s / |s| of each pole, and the poles.

    In discrete time, s = log(z) / dt. A pole at s = 0 has no damping ratio, and gives NaN. One at z = 0 has its
    limits: an infinite frequency, and a damping ratio of 1.

    Examples
    --------
    >>> from owlad.control import tf
    >>> wn, zeta, _ = damp(tf([1], [1, 2, 4]))
    >>> print(wn.round(6), zeta.round(6))
    [2. 2.] [0.5 0.5]
    """
    (values, repeated), dt = _poles("damp", sys), sample_time_of("damp", sys)
    # A pole at s = 0 or at z = 0 gets a dummy value, so that it puts no NaN in the others' derivatives.
    delay = (values == 0) & is_sampled(dt)
    roots = doubtful(values, repeated & ~delay, _repeated("damp"), undefined=True)
    if is_sampled(dt):
        s = np.log(np.where(delay, 0.5, roots))
        frequency = np.where(delay, np.inf, np.abs(s) / cast(real("damp", "dt", dt), s.real.dtype))
    else:
        s, frequency = roots, np.abs(roots)
    damping = np.where(s == 0, np.nan, -s.real / np.where(s == 0, 1, np.abs(s)))
    if doprint:
        print(f"{'pole':>24}{'damping':>12}{'frequency':>12}")
        for row in zip(roots, damping, frequency, strict=True):
            print("{:24.4g}{:12.4g}{:12.4g}".format(*row))
    checked = partial(doubtful, values, repeated, _repeated("damp"), undefined=True)
    roots = Deferred(checked, values.shape, values.dtype) if isinstance(values, Traced) else release(values)
    return release(frequency), release(damping), roots


def plain_poles(A: np.ndarray) -> np.ndarray:
    """The eigenvalues of a plain matrix. Each part of a chain keeps its own, whatever the size of the others."""
    order = upstream_last(A)
    return scipy.linalg.eigvals(A[np.ix_(order, order)].astype(float), check_finite=False)


def _growth(roots: np.ndarray, discrete: bool) -> np.ndarray:
    """A number for each pole that is negative if the pole is stable by more than rounding."""
    return (np.abs(roots) - 1 if discrete else roots.real) + 4 * np.finfo(float).eps * np.abs(roots).max()


def stable_poles(name: str, A: np.ndarray, discrete: bool) -> np.ndarray:
    """The poles of a plain `A`, or an error if one is not stable by more than rounding."""
    check_finite(name, A)
    roots = plain_poles(A)
    if (growth := _growth(roots, discrete)).max() >= 0:
        where = "inside the unit circle" if discrete else "left of the imaginary axis"
        raise LinAlgError(
            f"{name}: the system is unstable: its pole at {roots[growth.argmax()]:.4g} is not strictly {where}. "
            "The result exists only for a stable system: close the loop first, with feedback or lqr."
        )
    return roots


def _is_stable_ff(A: np.ndarray, name: str, discrete: bool, required: bool = True) -> np.ndarray:
    check_finite(name, A)
    find = partial(stable_poles, name, discrete=discrete) if required else plain_poles
    flags = [_growth(find(item), discrete).max() < 0 for item in A.reshape(-1, *A.shape[-2:])]
    return np.array(flags, bool).reshape(*A.shape[:-2], 1, 1)


is_stable = build_op("require_stable", _is_stable_ff, cores=(2,))
"""A flag of shape (1, 1). If stability is `required`, there is an error in place of False."""


def stable(name: str, A: Value, discrete: bool) -> Value:
    """`A`, checked to be stable."""
    return A * is_stable(A, name=name, discrete=discrete) if len(A) else A


SEPARATION = 0.8
"""Eigenvalues count as repeated if a relative change in A of ``eps ** SEPARATION`` could make them equal."""


def _decompose(A: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, ...]:
    """The eigenvalues, the unit eigenvectors of A and of Aᵀ as rows, and which values are repeated.

    Their order is that which NumPy gives for A as it was, before it was balanced with `scales`.
    """
    order, wide = upstream_last(A), A.astype(float)
    values, left, right = scipy.linalg.eig(wide[np.ix_(order, order)], left=True, check_finite=False)
    usual = scipy.linalg.eigvals(wide * (scales[:, None] / scales), check_finite=False)
    places = np.ix_(np.argsort(order), linear_sum_assignment(np.abs(usual[:, None] - values))[1])
    values, left, right = values[places[1][0]], left[places].conj().T, right[places].T
    balanced, _, _, scale, _ = scipy.linalg.lapack.dgebal(A, scale=1)
    lengths = np.linalg.norm(left * scale, axis=1) * np.linalg.norm(right / scale, axis=1)
    conditions = lengths / np.maximum(np.abs(np.sum(left * right, axis=1)), 1e-30)
    reach = np.finfo(A.dtype).eps ** SEPARATION * np.abs(balanced).max() * conditions
    close = np.abs(values[:, None] - values) <= np.minimum(reach[:, None], reach)
    return values, right, left, close.sum(axis=1) > 1


def _decompose_ff(A: np.ndarray, scales: np.ndarray | None = None, *, name: str) -> tuple[np.ndarray, ...]:
    check_finite(name, A)
    dtypes: list[Any] = [*[np.promote_types(A.dtype, np.complex64)] * 3, bool]
    scales = np.ones(A.shape[-1]) if scales is None else scales
    return np.vectorize(_decompose, dtypes, signature="(n,n),(n)->(n),(n,n),(n,n),(n)")(A, scales)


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
_decomposition = build_op("pole_hint", _decompose_ff, cores=(2, 1))
_vectors = build_siso(
    "pole_vectors", lambda A, hint, repeated: hint, _vectors_df, _vectors_dr, extras=2, cores=(2, 2, 1)
)
_values = build_siso("poles", lambda A, hint, *rest: hint, _values_df, _values_dr, extras=4, cores=(2, 1, 2, 2, 1))


def eigenvalues(name: str, A: Value, scales: Value = None) -> tuple[Value, Value]:
    """The complex eigenvalues of a real matrix, and which are repeated. Those get a derivative of zero."""
    if not len(A):
        return np.zeros(0, np.promote_types(A.dtype, np.complex64)), np.zeros(0, bool)
    A, scales = (A, np.ones(len(A), A.dtype)) if scales is None else (A * (scales / scales[:, None]), scales)
    hint = _decomposition(A, scales, name=name)
    return _values(A, *hint), hint[-1]
