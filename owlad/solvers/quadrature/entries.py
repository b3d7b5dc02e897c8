"""An integrand as QUADPACK needs it: one real vector, checked at each point."""

import contextlib
import functools

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import NonFiniteError, ShapeError
from owlad.kinks.reports import without_checks
from owlad.solvers.problem import join
from owlad.solvers.quadrature.survey import DISTANCES


class Entries:
    """An integrand's arrays as one real vector."""

    def __init__(self, what: str, integrand: Function, low: float, high: float) -> None:
        self.what, self._integrand = what, integrand
        with np.errstate(all="ignore"):  # Only the shapes are wanted, and the function may be singular here.
            self.like = without_checks(functools.partial(_any_value, integrand, low, high))
        self.sizes = [x.nbytes // 8 for x in self.like]

    def unchecked(self, x: float) -> np.ndarray:
        blocks = self._integrand(np.float64(x))
        if any((y.shape, y.dtype) != (z.shape, z.dtype) for y, z in zip(blocks, self.like, strict=True)):
            blocks = [_conform(y, z, x) for y, z in zip(blocks, self.like, strict=True)]
        return join(blocks)

    def __call__(self, x: float) -> np.ndarray:
        if not np.isfinite(vector := self.unchecked(x)).all():
            raise NonFiniteError(
                f"quad: {self.what} meets a value that is not finite, at {x:g}. If the integrand has a "
                "singularity there, name it in `points`; if it overflows, rewrite it or narrow the range."
            )
        return vector


def _any_value(f: Function, low: float, high: float) -> Values:
    """`f` somewhere in the range. `math.exp` raises at a point that is too far out."""
    for scale in (1.0, *DISTANCES[DISTANCES < 1][::-1], *DISTANCES[DISTANCES > 1]):
        if low <= (x := inside(low, high, scale)) <= high:
            with contextlib.suppress(OverflowError):
                return f(np.float64(x))
    return f(np.float64(inside(low, high)))


def inside(low: float, high: float, scale: float = 1.0) -> float:
    """A point of the range that is unlikely to be a special one."""
    start, side = (low, 1) if np.isfinite(low) else (high, -1) if np.isfinite(high) else (0.0, 1)
    return start + 0.382 * scale * side * (high - low if np.isfinite([low, high]).all() else 1)


def _conform(y: Value, like: Value, x: float) -> Value:
    """A branch of the integrand may return a bare 0, or a real value where the others are complex."""
    if not y.shape and y == 0:
        return np.zeros_like(like)
    if y.shape != like.shape or not np.can_cast(y.dtype, like.dtype):
        raise ShapeError(
            f"quad: the integrand is {y.dtype} of shape {y.shape} at {x:g}, but {like.dtype} of shape "
            f"{like.shape} elsewhere. Make every branch return the same."
        )
    return y.astype(like.dtype)
