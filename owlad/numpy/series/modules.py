"""`owlad.numpy.polynomial` and its modules. With no traced argument, their functions run NumPy's own code."""

import functools
import sys
from types import ModuleType
from typing import Any

import numpy as np

from owlad.arrays.handles import hold
from owlad.core.spec import Function
from owlad.numpy.series.classes import TRACED, TracedSeries, is_traced
from owlad.numpy.series.families import Family

_FAMILIES = [
    ("polynomial", "poly", "Polynomial"),
    ("chebyshev", "cheb", "Chebyshev"),
    ("legendre", "leg", "Legendre"),
    ("laguerre", "lag", "Laguerre"),
    ("hermite", "herm", "Hermite"),
    ("hermite_e", "herme", "HermiteE"),
]
_HOOKS = ["add", "sub", "mul", "div", "pow", "val", "int", "der", "fit", "roots", "fromroots"]

REPLACED: list[tuple[Any, Any]] = []
"""Each function and class of NumPy's, with the one that these modules offer in its place."""


def _copy_of(original: ModuleType) -> Any:
    module = sys.modules[f"owlad.{original.__name__}"] = ModuleType(f"owlad.{original.__name__}", original.__doc__)
    vars(module).update({name: x for name, x in vars(original).items() if name[:2] != "__" or name == "__all__"})
    return module


def _offer(module: ModuleType, name: str, new: Any) -> None:
    REPLACED.append((getattr(module, name), new))
    new.__module__, new.__qualname__ = module.__name__, name  # Pickle finds it by these.
    setattr(module, name, new)


def _offer_function(module: ModuleType, name: str, form: Function) -> None:
    original = getattr(module, name)

    @functools.wraps(original)
    def function(*args: Any, **kw: Any) -> Any:
        return hold(form(*args, **kw)) if is_traced(*args, *kw.values()) else original(*args, **kw)

    _offer(module, name, function)


def _build() -> ModuleType:
    package, powers = _copy_of(np.polynomial), Family(np.polynomial.polynomial, "poly")
    package.__path__ = []
    sys.modules[f"{package.__name__}.polyutils"] = np.polynomial.polyutils
    for name, prefix, class_name in _FAMILIES:
        family = Family(getattr(np.polynomial, name), prefix)
        module, base = _copy_of(family.module), getattr(family.module, class_name)
        forms = {key: getattr(family, "integ" if key == "int" else key) for key in [*_HOOKS, "vander", "mulx"]}
        if prefix == "poly":
            forms["pow"] = functools.partial(_unlimited_power, family)
        else:
            _offer_function(module, f"{prefix}2poly", lambda c, family=family: family.converted(c, powers))
            _offer_function(module, f"poly2{prefix}", lambda pol, family=family: powers.converted(pol, family))
        for key, form in forms.items():
            _offer_function(module, prefix + key, form)
        hooks = {f"_{key}": staticmethod(getattr(module, prefix + key)) for key in _HOOKS}
        TRACED[base] = type(class_name, (TracedSeries, base), hooks | {"__doc__": base.__doc__})
        _offer(module, class_name, TRACED[base])
        vars(package).update({name: module, class_name: TRACED[base]})
    return package


def _unlimited_power(family: Family, c: Any, pow: Any, maxpower: int | None = None) -> Any:
    return family.pow(c, pow, maxpower)


polynomial = _build()
