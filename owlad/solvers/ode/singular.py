"""The slope of a sensitivity at a singular point of f, as that of yⁿ at y = 0, where the chain rule gives 0·∞."""

import numpy as np

from owlad.core.spec import Function

_SMALLEST_POWER = -280.0
_NEGLIGIBLE = 1e-20


def mended(quick: Function, eager: Function, n: int, order: int) -> Function:
    """The slope of a state of `n` entries and of its derivatives up to `order`, with their limits where it has none.

    Each function takes the time since the start, and the vector. `eager` has the rules for infinite operands.
    """

    def beside(t: float, vector: np.ndarray, power: float) -> np.ndarray:
        """The slope with the state's zeros moved, by so little that the derivatives' powers do not overflow."""
        for step in (10**power, -(10**power)):
            moved = np.concatenate([np.where(vector[:n] == 0, step, vector[:n]), vector[n:]])
            if np.isfinite(result := quick(t, moved)).all():
                break
        return result

    def slope(t: float, vector: np.ndarray) -> np.ndarray:
        result = quick(t, vector)
        if np.isfinite(result).all() or not np.isfinite(result[:n]).all():
            return result
        result = eager(t, vector)
        near, far = [beside(t, vector, share * _SMALLEST_POWER / order) for share in (1, 0.9)]
        vanishes = np.maximum(np.abs(near), np.abs(far)) <= _NEGLIGIBLE  # A derivative that is 0 has to stay exactly 0.
        limit = np.where(np.isclose(near, far, 1e-12, 0), near, np.where(vanishes, 0, np.nan))
        result = np.where(np.isfinite(result), result, limit)
        # One instant adds nothing to an integral, and error control sees to the singularity that follows it.
        return np.where(np.isfinite(result), result, 0) if t == 0 else result

    return slope
