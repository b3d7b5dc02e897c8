"""What rounding does to a frequency response, on plain arrays.

Poles that crowd together, as a fast-sampled polynomial's do at z = 1, make a response ill-conditioned. The rounding
in its evaluation can be removed. The rounding in the system's own entries can only be measured.
"""

import numpy as np

from owlad.control.frequency.resolvent import solve_each

_SPLITTER = 2.0**27 + 1


def exact_response(s: complex, system: tuple[np.ndarray, ...], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """C(sI − A)⁻¹B + D, from approximations x of (sI − A)⁻¹B and y of C(sI − A)⁻¹.

    For the residual r = B − (sI − A)x, the error of Cx + D + yr is the product of the errors of x and y.
    So it has twice as many digits, provided that r and Cx + D are summed without rounding.
    """
    A, B, C, D = system
    columns = []
    for state, b, d in zip(x.T, B.T, D.T, strict=True):
        u, w = state.real, state.imag
        real = _sums(b, (A, u), (-s.real, u[:, None]), (s.imag, w[:, None]))
        imaginary = _sums(0 * b, (A, w), (-s.real, w[:, None]), (-s.imag, u[:, None]))
        columns.append(_sums(d, (C, u)) + 1j * _sums(0 * d, (C, w)) + y @ (real + 1j * imaginary))
    return np.transpose(columns)


def _sums(start: np.ndarray, *products: tuple[np.ndarray | float, np.ndarray]) -> np.ndarray:
    """`start` plus the sum of each row of each entrywise product, as if in twice the precision."""
    rounded, errors = zip(*(_product(a, b) for a, b in products), strict=True)
    terms = np.hstack([start[:, None], *rounded])
    # Adding a large power of two rounds a row's terms to one grid, on which their sum is exact.
    grid = np.ldexp(4.0, np.frexp(np.abs(terms).sum(axis=1, keepdims=True))[1])
    leading = (terms + grid) - grid
    return leading.sum(axis=1) + ((terms - leading).sum(axis=1) + sum(error.sum(axis=1) for error in errors))


def _product(a: np.ndarray | float, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded product and its error, by Dekker's method: halves of 26 bits multiply exactly."""
    (a_high, a_low), (b_high, b_low), product = _halves(np.asarray(a)), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    high = _SPLITTER * a - (_SPLITTER * a - a)
    return high, a - high


def gain_bounds(
    s: complex, system: tuple[np.ndarray, ...], gain: float, noise: float, eps: float
) -> tuple[float, float]:
    """The least and the greatest that a scalar |G(s)| could be, if each entry changed by the fraction `eps`.

    G is the ratio of the determinants of [[sI − A, −B], [C, D]] and sI − A, and each is linear in every entry.
    So unlike the bound to first order, `noise`, this holds where rounding could move a pole onto s. Elsewhere that
    bound is the better one at a zero, where the numerator's condition is itself rounding error.
    """
    A, B, C, D = system
    matrix = np.block([[s * np.eye(len(A)) - A, -B], [C, D]])
    sizes = np.abs(np.block([[abs(s) * np.eye(len(A)) + np.abs(A), B], [C, D]]))
    above, below = (eps * _condition(matrix[part, part], sizes[part, part]) for part in (slice(None), slice(-1)))
    rise = min(gain * above, 2 * noise) if below < 0.01 else gain * above
    return gain * max(1 - above, 0) / (1 + below), (gain + rise) / (1 - below) if below < 1 else np.inf


def _condition(matrix: np.ndarray, sizes: np.ndarray) -> float:
    """The relative change in a determinant when the entries change by `sizes`. It is NaN for a singular matrix."""
    inverse = solve_each(matrix[None], np.eye(len(matrix))[None])[0]
    return float(np.sum(np.abs(inverse.T) * sizes))
