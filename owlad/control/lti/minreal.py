"""Remove the poles that cancel. The result has derivatives for as long as they go on cancelling."""

from functools import partial
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.control.arguments import real, same_count
from owlad.control.derivative_checks import check_finite
from owlad.control.lti import blocks
from owlad.control.lti.balancing import balanced
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.coincidences import while_zero
from owlad.control.lti.conversions import as_transfer_function
from owlad.control.lti.factors import Ratio, degree, split, vanishes
from owlad.control.lti.operands import Part, own
from owlad.control.lti.realisation import identity_of
from owlad.control.lti.reduction import reachable
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, publish, read
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.maths.ops.comparisons import detach
from owlad.tracing.orders import order_of
from owlad.tracing.traced import Traced

_FLEETING = (
    "minreal: a pole cancels only for these values of the parameters, so the result has no derivative. "
    "Leave minreal out: the system's responses are the same without it."
)


@method
def minreal(sys: Any, tol: float | None = None) -> Part:
    """The system without the poles that zeros cancel, or the states that the inputs or the outputs miss.

    Parameters
    ----------
    tol
        A pole is removed if that changes the response around it by less than this fraction: about 10⁻⁸ by default.

    Examples
    --------
    >>> from owlad.control import tf
    >>> minreal(tf([1, 1], [1, 3, 2]))
      1
    -----
    s + 2
    """
    is_ratio = isinstance(sys, TransferFunction)
    sys, tol = own("minreal", sys), real("minreal", "tol", 1.5e-8 if tol is None else tol)
    if isinstance(tol, Traced) or tol.shape or not 0 <= tol < 1:
        raise ArgumentError(f"minreal: tol must be a plain number from 0 to 1, not {tol}.")
    if is_ratio or isinstance(sys, TransferFunction):
        sys = as_transfer_function("minreal", sys)
        rows = (tuple(_cancelled(entry, sys.dt, float(tol)) for entry in row) for row in sys.entries)
        return TransferFunction(tuple(rows), sys.dt)
    return publish(_minimal(sys, float(tol)))


def _cancelled(entry: Ratio, dt: Value, tol: float) -> Ratio:
    if vanishes(entry.num):
        return Ratio(entry.num, ())
    alike = {identity_of(factor): factor for factor in entry.num + entry.den}
    _, num, den = split(*(tuple(alike[identity_of(x)] for x in part) for part in (entry.num, entry.den)))
    is_improper = degree(num) > degree(den)
    if not degree(num) or not degree(den):
        return Ratio(num, den)
    whole = read("minreal", TransferFunction(((Ratio(den, num) if is_improper else Ratio(num, den),),), dt))
    if len((part := _minimal(whole, tol)).A) == len(whole.A):
        return Ratio(num, den)
    entry = as_transfer_function("minreal", part, trim=is_improper).entries[0][0]
    return Ratio(entry.den, entry.num) if is_improper else entry


def _minimal(sys: StateSpace, tol: float) -> StateSpace:
    system = matrices(balanced(sys))
    for _ in range(2):  # The second pass works on the dual system.
        system = blocks.dual(_reachable_part(system, is_discrete(sys), tol))
    return sys if len(system[0]) == len(sys.A) else StateSpace(*system, sys.dt)


def _reachable_part(system: Matrices, discrete: bool, tol: float) -> Matrices:
    A, B, C, D = system
    if not len(A):
        return system
    order, graph, count = _subspace(A, B, C, D, discrete=discrete, tol=tol)
    if (r := same_count("minreal", "their number of states", count)) == len(A):
        return system
    A, B, C = A[order][:, order], B[order], C[:, order]
    # The states that go are E times those that stay, where E makes the two sides of `_invariance` equal.
    E, rates = graph[r:, :r], A - discrete * np.eye(len(A), dtype=A.dtype)
    if E.size and (steps := order_of(A, B)):
        inverse = _newton_inverse(detach(rates), detach(B), E)
        for _ in range(steps):  # Each step of the chord method makes one more order of derivatives right.
            error = np.subtract(*_invariance(rates, B, E))
            E = E - (inverse @ (error - detach(error)).reshape(-1)).reshape(E.shape)
    left, right = _invariance(rates, B, E)
    sizes = np.concatenate([left, right, rates[:, :r], B], axis=None)
    zero = while_zero(np.zeros((), A.dtype), left - right, sizes, _FLEETING)
    return A[:r, :r] + A[:r, r:] @ E + zero, B[:r], C[:, :r] + C[:, r:] @ E, D + zero


def _invariance(A: Value, B: Value, E: Value) -> tuple[Value, Value]:
    """The rates of the states that go, as they follow from those that stay, and by their own equations."""
    r = E.shape[1]
    rates = np.concatenate([A[:, :r] + A[:, r:] @ E, B], axis=1)
    return E @ rates[:r], rates[r:]


def _newton_inverse(A: Value, B: Value, E: Value) -> Value:
    """A left inverse of the derivative of `_invariance` in E. It has one, as the states that stay are reached."""
    (k, r), dtype = E.shape, A.dtype
    kept, gone = np.concatenate([A[:r, :r] + A[:r, r:] @ E, B[:r]], axis=1), A[r:, r:] - E @ A[:r, r:]
    jacobian = np.kron(np.eye(k, dtype=dtype), kept.T) - np.kron(gone, np.eye(kept.shape[1], r, dtype=dtype))
    sizes = np.max(np.abs(jacobian), axis=1)
    sizes = np.where(sizes > 0, sizes, 1)
    return np.linalg.pinv(jacobian / sizes[:, None]) / sizes


def _subspace_of_one(A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray, discrete: bool, tol: float) -> Any:
    check_finite("minreal", A, B, C, D)
    kept, basis = reachable((A, B, C, D), discrete, tol)
    order = np.concatenate([kept, np.setdiff1d(np.arange(len(A)), kept)])
    return order, np.pad(basis[order], ((0, 0), (0, len(A) - len(kept)))), len(kept)


def _subspace_ff(A: np.ndarray, *rest: np.ndarray, discrete: bool, tol: float) -> Any:
    each = partial(_subspace_of_one, discrete=discrete, tol=tol)
    return np.vectorize(each, [int, A.dtype, int], signature="(n,n),(n,m),(p,n),(p,m)->(n),(n,n),()")(A, *rest)


_subspace = build_op("reachable_subspace", _subspace_ff, cores=(2, 2, 2, 2), constant=True)
