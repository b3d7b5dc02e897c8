"""Rosenbrock's function, which is SciPy's example of an objective."""

from typing import Any

import numpy as np
import scipy.optimize

from owlad.core.spec import Value
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers
from owlad.transforms.grad import grad
from owlad.transforms.jacobian import hessian


@covers(scipy.optimize.rosen)
def rosen(x: Any) -> Value:
    x = as_floats(x)
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, axis=0)


@covers(scipy.optimize.rosen_der)
def rosen_der(x: Any) -> Value:
    return grad(lambda x: np.sum(rosen(x)))(as_floats(x))


@covers(scipy.optimize.rosen_hess)
def rosen_hess(x: Any) -> Value:
    return hessian(rosen)(as_floats(x))
