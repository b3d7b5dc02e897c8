"""Quasi-Newton updates for `trust-constr`, when it runs on owlad's derivatives.

The exact slope of a linear function never changes, and SciPy warns of that at every step. The rounding of its own
differences mostly hides it, so the plain call would not have warned.
"""

from typing import Any

import numpy as np
from scipy.optimize import BFGS, NonlinearConstraint


class QuietBFGS(BFGS):  # type: ignore[misc]
    """It skips the same updates as SciPy's, in silence."""

    def update(self, delta_x: np.ndarray, delta_grad: np.ndarray) -> None:
        if np.any(delta_grad):
            super().update(delta_x, delta_grad)


def with_quiet_updates(constraint: Any) -> Any:
    """One of SciPy's constraints, which may be changed. A dict must have its Jacobian, and becomes an object."""
    if isinstance(constraint, dict) and constraint.get("type") in ("eq", "ineq") and "fun" in constraint:
        fun, jac, args = constraint["fun"], constraint["jac"], constraint.get("args", ())
        upper = 0 if constraint["type"] == "eq" else np.inf
        return NonlinearConstraint(lambda x: fun(x, *args), 0, upper, lambda x: jac(x, *args), QuietBFGS())
    if type(given := getattr(constraint, "hess", None)) is BFGS:
        constraint.hess = QuietBFGS()
        vars(constraint.hess).update(vars(given))
    return constraint
