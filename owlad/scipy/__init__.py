"""SciPy's modules, in which the functions that owlad covers accept traced values.

>>> import owlad
>>> from owlad.scipy import integrate
>>> owlad.grad(lambda y: integrate.trapezoid([y, y, 1.0]))(2.0)
np.float64(1.5)

Signatures and results are SciPy's, and with no traced argument so is the code that runs. A function or an option that
is not covered is refused by name. `owlad.traceable` reaches the same functions through SciPy's own names.
"""

import importlib
from typing import Any

__all__ = ["fft", "integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "sparse", "spatial"]
__all__ += ["special", "stats"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    return getattr(importlib.import_module("scipy"), name)


def __dir__() -> list[str]:
    return __all__
