"""The zeros of a system, with their derivatives."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.builtin import build_op, build_siso
from owlad.control.arguments import block, every_item, same_count
from owlad.control.derivative_checks import doubtful
from owlad.control.lti.balancing import balanced
from owlad.control.lti.coincidences import while_zero
from owlad.control.lti.factors import Factor, Polynomial, Ratio, lead, vanishes
from owlad.control.lti.operands import own
from owlad.control.lti.poles import SEPARATION, roots_of
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, read
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.control.lti.zero_search import search
from owlad.core.spec import Value
from owlad.maths.ops.comparisons import detach
from owlad.transforms.arguments import release

_REPEATED = (
    "zeros: a zero is repeated, and so has no derivative: it splits as the parameters change. Its derivative is "
    "given as NaN."
)
_FLEETING = (
    "zeros: the system is not square, or not of full rank, and a zero exists only for these values of the parameters. "
    "Its derivative is given as NaN."
)


@method
def zeros(sys: Any) -> Value:
    """The finite zeros, as a complex vector.

    They are the roots of the numerator; or in state space, the points where [[A − sI, B], [C, D]] loses rank.
    As in `poles`, a repeated one has no derivative.

    Examples
    --------
    >>> from owlad.control import ss
    >>> zeros(ss([[-1, 0], [0, -2]], [1, 1], [1, 1], 0)).round(6)
    array([-1.5+0.j])
    """
    sys = own("zeros", sys)
    if not (isinstance(sys, TransferFunction) and sys.issiso()):
        return release(_invariant_zeros(read("zeros", sys)))
    num, none = sys.entries[0][0].num, np.zeros(0, np.promote_types(sys._dtype, np.complex64))
    return release(np.concatenate([none, *(_roots(x, sys) for x in num if x.degree and not vanishes(num))]))


def _roots(factor: Factor, sys: TransferFunction) -> Value:
    if np.all(every_item(lead((factor,)) != 0)):
        return doubtful(*roots_of("zeros", factor, sys.dt), _REPEATED, undefined=True)
    # A root is infinite. The others still depend on the coefficient that is zero.
    power = Polynomial(np.eye(factor.degree + 1, dtype=sys._dtype)[0], int(is_discrete(sys)))
    return _invariant_zeros(read("zeros", TransferFunction(((Ratio((factor,), (power,)),),), sys.dt)))


def _invariant_zeros(sys: StateSpace) -> Value:
    sys = balanced(sys)
    A, B, C, D = matrices(sys)
    if not len(A):
        return np.zeros(0, np.promote_types(A.dtype, np.complex64))
    found, count, rank = search(A, B, C, D, discrete=is_discrete(sys))
    found, rank = found[: same_count("zeros", "their number of zeros", count)], same_count("zeros", "rank", rank)
    if not len(found):
        return found

    def followed(seed: int) -> tuple[Value, Value]:
        # Mixing the inputs and the outputs down to a square system adds zeros, but keeps those that there are.
        left, right = _mixture(C, rank, seed), _mixture(B.T, rank, seed + 1).T
        pencil = block([[A, B @ right], [left @ C, left @ D @ right]])
        hint = _refine(pencil, found, states=len(A))
        return _zeros(pencil, *hint, states=len(A)), hint[-1]

    result, repeated = followed(0)
    if D.shape != (rank, rank):
        difference = np.where(repeated, 0, result - followed(2)[0])
        result = while_zero(result, difference, result, _FLEETING)
    return doubtful(result, repeated, _REPEATED, undefined=True)


def _mixture(rows: Value, count: int, seed: int) -> Value:
    if count == len(rows):
        return np.eye(count, dtype=rows.dtype)
    sizes = np.max(np.abs(detach(rows)), axis=1)
    return np.random.default_rng(seed).normal(size=(count, len(rows))).astype(rows.dtype) / np.where(sizes, sizes, 1)


def _null_vectors(pencil: Value, zero: Value, row: Value, column: Value, states: int) -> tuple[Value, Value]:
    """Rows w and v with dλ = wᵀ·dP·v, for each simple zero λ of the pencil P − λN.

    Adding row·columnᵀ makes the pencil invertible, and its null vectors the solutions for those two vectors.
    """
    N = (np.arange(pencil.shape[-1]) < states).astype(pencil.dtype)
    matrix = pencil[..., None, :, :] - zero[..., None, None] * np.diag(N) + row[..., :, None] * column[..., None, :]
    skipped = np.all(row == 0, axis=-1)[..., None]
    matrix = np.where(skipped[..., None], np.eye(len(N), dtype=N.dtype), matrix)
    v, w = linalg.linsolve(matrix, row[..., None])[..., 0], linalg.linsolve(matrix.mT, column[..., None])[..., 0]
    return w / np.where(skipped, 1, np.sum(w * N * v, axis=-1, keepdims=True)), v


def _eigenvectors(pencil: np.ndarray, N: np.ndarray, zeros: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The right and left null vectors at each zero for which one decomposition finds every entry accurately."""
    values, left, right = scipy.linalg.eig(pencil, 1.0 * N, left=True)
    nearest = np.nan_to_num(np.abs(zeros[:, None] - values), nan=np.inf).argmin(axis=1)
    v, w = right[:, nearest], left[:, nearest].conj()

    def is_accurate(P: np.ndarray, x: np.ndarray) -> np.ndarray:
        pushed = N @ x * zeros
        return np.all(np.abs(P @ x - pushed) <= 1e-10 * (np.abs(P) @ np.abs(x) + np.abs(pushed)), axis=0)

    return {int(k): (v[:, k], w[:, k]) for k in np.flatnonzero(is_accurate(pencil, v) & is_accurate(pencil.T, w))}


def _by_inverse(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The null vectors v and w of a matrix that is nearly singular. Its inverse is nearly v·wᵀ."""
    inverse = np.linalg.inv(matrix)
    j, i = np.unravel_index(np.abs(inverse).argmax(), inverse.shape)
    return inverse[:, i], inverse[j]


def _refine_one(pencil: np.ndarray, found: np.ndarray, states: int) -> tuple[np.ndarray, ...]:
    """The zeros after Rayleigh's iteration; the row and the column for each; and which are repeated."""
    eps, pencil, zeros = np.finfo(pencil.dtype).eps, pencil.astype(float), found.astype(complex)
    N = np.diag(np.arange(len(pencil)) < states)
    rows, columns, reach = np.zeros((len(zeros), len(N))), np.zeros((len(zeros), len(N))), np.full(len(zeros), np.inf)
    gaps = np.abs(zeros[:, None] - zeros) + np.diag(reach)
    guesses, sizes = _eigenvectors(pencil, N, zeros), np.abs(pencil)
    for k, start in enumerate(zeros.copy()):
        nudge = 1e-9 * (abs(start) or min(gaps[k].min(), np.abs(pencil).max() or 1))
        for _ in range(3):
            try:
                v, w = guesses.pop(k) if k in guesses else _by_inverse(pencil - (zeros[k] + nudge) * N)
            except np.linalg.LinAlgError:
                break
            i, j, w = np.abs(w).argmax(), np.abs(v).argmax(), w / (w[:states] @ v[:states])
            reach[k] = eps**SEPARATION * np.abs(w) @ (sizes @ np.abs(v) + np.abs(start * (N @ v)))
            rows[k], columns[k] = np.arange(len(N)) == i, np.arange(len(N)) == j
            columns[k] *= np.abs(pencil[i] - start * N[i]).max() or 1
            step = w @ (pencil @ v - zeros[k] * (N @ v))
            zeros[k] += step if abs(zeros[k] + step - start) < 0.1 * gaps[k].min() else 0
            if abs(step) <= nudge:
                break
    reach = np.nan_to_num(reach, nan=np.inf, posinf=np.inf)
    repeated = np.isinf(reach) | np.any(gaps <= np.minimum(reach[:, None], reach), axis=1, where=np.isfinite(gaps))
    return np.where(repeated, found, zeros), rows * ~repeated[:, None], columns, repeated


def _refine_ff(pencil: np.ndarray, found: np.ndarray, states: int) -> Any:
    dtypes: list[Any] = [found.dtype, pencil.dtype, pencil.dtype, bool]
    with np.errstate(all="ignore"):
        each = partial(_refine_one, states=states)
        return np.vectorize(each, dtypes, signature="(n,n),(k)->(k),(k,n),(k,n),(k)")(pencil, found)


def _zeros_df(cp: Value, ap: Value, at: Value, hint: Value, row: Value, column: Value, _: Value, states: int) -> Value:
    w, v = _null_vectors(ap, cp, row, column, states)
    return np.sum((w @ at) * v, axis=-1)


def _zeros_dr(ap: Value, cp: Value, ca: Value, hint: Value, row: Value, column: Value, _: Value, states: int) -> Value:
    w, v = _null_vectors(ap, cp, row, column, states)
    return (np.conj(ca)[..., None] * w).mT @ v


# The refinement has no derivative. The second op returns its zeros, with derivatives in the pencil.
_refine = build_op("zero_hint", _refine_ff, cores=(2, 1), constant=True)
_zeros = build_siso("zeros", lambda P, hint, *rest, states: hint, _zeros_df, _zeros_dr, extras=4, cores=(2, 1, 2, 2, 1))
