"""Automatic differentiation for NumPy, in every mode and at every order.

>>> import numpy as np, owlad
>>> owlad.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
array([2., 4.])
"""

import importlib
from typing import TYPE_CHECKING, Any

from owlad import builders, linalg, maths
from owlad import sparse as _sparse  # noqa: F401 (It lets `linsolve` and the transforms take sparse matrices.)
from owlad.compiler import cond, fori_loop, jit, scan, trace, while_loop
from owlad.errors import DerivativeWarning, OwladError
from owlad.former_names import keep_former_names
from owlad.modes.forward import DF
from owlad.modes.reverse import DR
from owlad.patterns.drivers import sparse_hessian, sparse_jacobian, sparsity
from owlad.rewriting import forms as _forms  # noqa: F401 (It fills the table that `traceable` reads.)
from owlad.rewriting.runtime import traceable
from owlad.teaching import explain
from owlad.transforms.check_grads import check_grads
from owlad.transforms.checkpoint import checkpoint
from owlad.transforms.debug_kinks import debug_kinks
from owlad.transforms.debug_nans import debug_nans
from owlad.transforms.grad import (
    grad,
    hessianv,
    hvp,
    jacobianTv,
    jacobianv,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)
from owlad.transforms.jacobian import gradhessian, hessian, jacobian, laplacian
from owlad.transforms.mixed_partials import derivatives
from owlad.transforms.owl_interface import adjval, make_forward, make_reverse, primal, reverse_prop, tag, tangent
from owlad.transforms.taylor import diff, taylor
from owlad.transforms.vmap import vmap

__version__ = "0.1.0"

__all__ = [
    "DF",
    "DR",
    "DerivativeWarning",
    "OwladError",
    "adjval",
    "builders",
    "check_grads",
    "checkpoint",
    "cond",
    "debug_kinks",
    "debug_nans",
    "derivatives",
    "diff",
    "explain",
    "fori_loop",
    "grad",
    "gradhessian",
    "hessian",
    "hessianv",
    "hvp",
    "jacobian",
    "jacobianTv",
    "jacobianv",
    "jit",
    "jvp",
    "laplacian",
    "linalg",
    "make_forward",
    "make_reverse",
    "maths",
    "primal",
    "reverse_prop",
    "scan",
    "sparse_hessian",
    "sparse_jacobian",
    "sparsity",
    "stop_gradient",
    "tag",
    "tangent",
    "taylor",
    "trace",
    "traceable",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]


# The larger packages are imported when they are first named. A type checker sees them, and no `__getattr__`.
if TYPE_CHECKING:
    from owlad import compiler as compiler
    from owlad import control as control
    from owlad import distributed as distributed
    from owlad import errors as errors
    from owlad import nn as nn
    from owlad import numpy as numpy
    from owlad import scipy as scipy
    from owlad import solvers as solvers
    from owlad import teaching as teaching
else:
    _LAZY = ("control", "distributed", "nn", "numpy", "scipy", "solvers")

    def __getattr__(name: str) -> Any:
        if name in _LAZY:
            return importlib.import_module(f"owlad.{name}")
        raise AttributeError(f"module 'owlad' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


keep_former_names(__name__)
