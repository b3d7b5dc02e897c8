"""What the fits share: a cost ½ Σ C² ρ(r²/C²) of residuals r, with a loss ρ and a scale C, and what follows from it."""

from typing import Any

import numpy as np

from owlad.core.level import live
from owlad.core.spec import Function, Value
from owlad.linalg import pinv
from owlad.modes.forward import push_forward
from owlad.scipy.forms.optimize.minima.calls import vector
from owlad.transforms.capture.lift import as_user_value
from owlad.transforms.jacobian import jacobian

_LOSSES: dict[str, Function] = {
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.where(z <= 1, 1, z)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}

NO_SPARSITY = {"jac_sparsity": "The optimality conditions are solved as a dense system: leave it out."}


def _costs(r: Value, options: dict[str, Any]) -> Value:
    """The cost of each residual, under the `loss` and the `f_scale` among `least_squares`' options."""
    loss, scale = options.get("loss", "linear"), live(options.get("f_scale", 1.0))
    if loss == "linear":
        return r * r / 2
    z = (r / scale) ** 2
    return (
        scale**2
        / 2
        * (vector("least_squares", "the loss", loss(as_user_value(z))[0]) if callable(loss) else _LOSSES[loss](z))
    )


def cost(r: Value, options: dict[str, Any]) -> Value:
    """The cost of all the residuals."""
    return np.sum(_costs(r, options))


def weighted_jacobian(residuals: Function, x: Value, options: dict[str, Any]) -> Value:
    """SciPy's `jac`: that of the residuals, with its rows scaled so that JᵀJ is the Gauss–Newton Hessian."""
    matrix = live(jacobian(residuals, mode="forward")(x))
    if options.get("loss", "linear") == "linear":
        return matrix
    r = residuals(x)
    ones = [np.ones(r.shape)]

    def slopes(r: Value) -> list[Value]:
        return push_forward(lambda r: [_costs(r, options)], [r], ones)[1]

    (curvatures,) = push_forward(slopes, [r], ones)[1]
    least = np.finfo(float).eps
    return np.sqrt(np.where(curvatures > least, curvatures, least))[:, None] * matrix


def covariance(matrix: Value) -> Value:
    """(JᵀJ)⁻¹. The columns of J are scaled first, so that parameters may differ widely in size."""
    if not np.isfinite(matrix).all():
        return np.full((matrix.shape[1],) * 2, np.nan)
    squares = np.sum(matrix * matrix, axis=0)
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    inverse = live(pinv(matrix / lengths)) / lengths[:, None]
    return inverse @ inverse.T
