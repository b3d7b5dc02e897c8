"""`curve_fit`. The parameters and their covariance are differentiated in the data, in `sigma`, and in the bounds."""

from typing import Any

import numpy as np
import scipy.optimize

from owlad.core.spec import Function, Value
from owlad.linalg import solve_triangular
from owlad.scipy.forms.linalg.factorisations import cholesky
from owlad.scipy.forms.optimize.minima.calls import covers_minimiser, refuse_options, vector
from owlad.scipy.forms.optimize.minima.least_squares import Fit, as_result, details, or_scipys, solve_fit
from owlad.scipy.forms.optimize.minima.limits import closed
from owlad.scipy.forms.optimize.minima.squares import NO_SPARSITY, cost
from owlad.scipy.frame.arguments import as_floats
from owlad.tracing.traced import Traced


def _residuals(p: Value, f: Function, xdata: Any, ydata: Value, sigma: Value | None) -> Value:
    """The errors in units of `sigma`, which is their standard deviations or their covariance."""
    errors = vector("curve_fit", "the model", f(xdata, *p) - ydata)
    if sigma is None:
        return errors
    if sigma.ndim < 2 or sigma.size == 1:
        return errors / np.ravel(sigma)
    return solve_triangular(cholesky(sigma, lower=True), errors, lower=True)


def _curve_fit(task: Fit, exact: Function | None) -> dict[str, Any]:
    f, xdata, ydata, sigma = task.args
    options = task.options | {"jac": task.jac, "full_output": True}
    if exact:  # SciPy wants the Jacobian of the model, and applies `sigma` itself.
        if sigma is not None and sigma.size == 1:  # Beside a Jacobian, SciPy takes one number for a matrix.
            sigma = np.broadcast_to(np.ravel(sigma), ydata.size)
        slopes = task._replace(args=(f, xdata, ydata, None)).exact_jacobian()
        options |= {"jac": lambda xdata, *p: slopes(p)} | ({"col_deriv": False} if "col_deriv" in options else {})
    return as_result(
        *scipy.optimize.curve_fit(f, xdata, ydata, task.start, sigma, bounds=closed(task.bounds), **options)
    )


def _variance(task: Fit, p: Value) -> Value:
    """The residuals' variance, which scales the covariance unless `sigma` is absolute."""
    r = task.residuals(p)
    return 2 * cost(r, task.options) / max(len(r) - len(p), 1)


def _without_nans(xdata: Any, ydata: Value, sigma: Value | None) -> tuple[Any, Value, Value | None]:
    xdata = as_floats(xdata)
    kept = np.flatnonzero(~(np.isnan(xdata).reshape(-1, len(ydata)).any(axis=0) | np.isnan(ydata)))
    if sigma is not None and sigma.size > 1:
        sigma = sigma[kept] if sigma.ndim == 1 else sigma[kept][:, kept]
    return xdata[..., kept], ydata[kept], sigma


@covers_minimiser(scipy.optimize.curve_fit)
def curve_fit(
    f: Function, xdata: Any, ydata: Any, p0: Any, sigma: Any, bounds: Any, jac: Any, full_output: Any, **options: Any
) -> tuple[Any, ...]:
    refuse_options("curve_fit", options, NO_SPARSITY)
    if isinstance(xdata, list | tuple | np.ndarray | Traced):  # Any other object is the model's own affair.
        xdata = as_floats(xdata)
    data = xdata, as_floats(ydata), None if sigma is None else as_floats(sigma)
    if options.get("nan_policy") == "omit" and not options.get("check_finite"):
        data = _without_nans(*data)
    optimum = solve_fit("curve_fit", Fit(_curve_fit, _residuals, p0, (f, *data), {}, jac, bounds, options))
    matrix = optimum.evaluate(Fit.covariance)
    if not options.get("absolute_sigma"):
        matrix = matrix * optimum.evaluate(_variance)
    fitted = optimum.finish(optimum.x), optimum.finish(or_scipys(optimum, matrix))
    return (*fitted, *details(optimum)) if full_output else fitted
