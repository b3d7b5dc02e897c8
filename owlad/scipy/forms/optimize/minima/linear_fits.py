"""`nnls` and `lsq_linear`: linear least squares with bounds."""

from typing import Any

import numpy as np
import scipy.optimize
from scipy.optimize import OptimizeResult

from owlad.core.spec import Value
from owlad.scipy.forms.optimize.minima.calls import covers_minimiser, vector
from owlad.scipy.forms.optimize.minima.least_squares import Fit, fit_result
from owlad.scipy.forms.optimize.minima.limits import closed, times
from owlad.solvers.optima.optimum import Optimum


class _LinearFit(Fit):
    """SciPy has the matrix, and needs no help."""

    @property
    def helps(self) -> tuple[bool, ...]:
        return (False,)


def _residuals(x: Value, A: Any, b: Any) -> Value:
    return times(A, x) - vector("lsq_linear", "b", b)


def _nnls(task: Fit, exact: None) -> dict[str, Any]:
    return {"x": scipy.optimize.nnls(*task.args, **task.options)[0]}


@covers_minimiser(scipy.optimize.nnls)
def nnls(A: Any, b: Any, **options: Any) -> tuple[Value, Value]:
    optimum = Optimum("nnls", _LinearFit(_nnls, _residuals, None, (A, b), {}, None, (0.0, np.inf), options))
    return optimum.finish(optimum.x), optimum.finish(np.linalg.norm(optimum.evaluate(Fit.residuals)))


def _lsq_linear(task: Fit, exact: None) -> dict[str, Any]:
    return scipy.optimize.lsq_linear(*task.args, closed(task.bounds), **task.options)


@covers_minimiser(scipy.optimize.lsq_linear)
def lsq_linear(A: Any, b: Any, bounds: Any, **options: Any) -> OptimizeResult:
    return fit_result(
        Optimum("lsq_linear", _LinearFit(_lsq_linear, _residuals, None, (A, b), {}, None, bounds, options))
    )
