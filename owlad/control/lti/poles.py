"""Poles, their damping, and the check that all of them are stable."""

from typing import Any

import numpy as np
import scipy.linalg

from owlad.builders.build import build_op
from owlad.control.derivative_checks import check_finite, doubtful
from owlad.control.lti.spectra import eigenvalues
from owlad.control.lti.statespace import is_discrete, period, read
from owlad.errors import LinAlgError
from owlad.tracing.registry import Value
from owlad.transforms.arguments import release


def poles(sys: Any) -> Value:
    """The eigenvalues of A, as a complex vector.

    A repeated pole moves like a root of the change, and has no derivative: asking for one gives
    NaN and a `DerivativeWarning`. The simple poles beside it keep theirs.

    Examples
    --------
    >>> from owlad.control import tf
    >>> poles(tf([1], [1, 3, 2])).round(6)
    array([-2.+0.j, -1.+0.j])
    """
    return release(spectrum("poles", read("poles", sys).A))


def spectrum(name: str, A: Value) -> Value:
    """The poles of the state matrix `A`, of which the repeated ones are loud when differentiated."""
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
    # The poles without a damping ratio get stand-ins, so that they put no NaN in the others' derivatives.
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
