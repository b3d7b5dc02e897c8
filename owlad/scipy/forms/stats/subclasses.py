"""The family of a user's subclass of `rv_continuous` or `rv_discrete`, from its own `_pdf`, `_cdf` and the rest."""

from typing import Any

import numpy as np
import scipy.stats

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.core.spec import Function, Value
from owlad.rewriting.runtime import traceable
from owlad.scipy.forms.stats.families.family import Family, all_positive
from owlad.scipy.forms.stats.families.laws import Law
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import unsupported

_BASES = (scipy.stats.rv_continuous, scipy.stats.rv_discrete)


def _is_users(kind: type) -> bool:
    return not kind.__module__.startswith(("scipy.", "owlad.scipy.", "builtins"))


def is_own(dist: Any) -> bool:
    """Whether all that `dist` adds to SciPy's base class was written by the user, and says what SciPy's would."""
    kinds = [kind for kind in type(dist).__mro__ if "_mirrored" not in vars(kind)]
    added = kinds[: next(i for i, kind in enumerate(kinds) if kind in _BASES)]
    masks = {"_support_mask", "_open_support_mask", "_nonzero"}
    return bool(added) and all(_is_users(kind) and masks.isdisjoint(vars(kind)) for kind in added)


def _hook(dist: Any, name: str) -> Function | None:
    """The user's method of that name, if there is one. As in SciPy, it gets vectors of one length."""
    if not _is_users(next((kind for kind in type(dist).__mro__ if name in vars(kind)), object)):
        return None

    def call(*args: Value) -> Value:
        arrays = np.broadcast_arrays(*args)
        y = as_array(value_of(traceable(getattr(dist, name))(*(hold(x.flatten()) for x in arrays))))
        return np.broadcast_to(y, (arrays[0].size,)).reshape(arrays[0].shape)

    return call


def own_family(dist: Any, name: str) -> Family:
    """The family of a `dist` that `is_own`. What it does not define comes from what it does, as in SciPy."""

    def first(*options: tuple[str, Function]) -> Function:
        """``adapt(hook, *args)`` for the first of the hooks that is defined."""

        def call(*args: Value) -> Value:
            for key, adapt in options:
                if hook := _hook(dist, key):
                    return adapt(hook, *args)
            remedy = (
                f"Define {options[0][0]} in {type(dist).__name__}: SciPy's numerical default is not differentiated."
            )
            raise unsupported(name, "this distribution", remedy)

        return call

    def itself(f: Function, *args: Value) -> Value:
        return f(*args)

    def complement(f: Function, *args: Value) -> Value:
        return 1 - f(*args)

    def logarithm(key: str, f: Function) -> Function:
        return _hook(dist, key) or (lambda *args: np.log(f(*args)))

    key = "pmf" if isinstance(dist, scipy.stats.rv_discrete) else "pdf"
    density = first((f"_{key}", itself), (f"_log{key}", lambda f, *args: np.exp(f(*args))))
    cdf, sf = first(("_cdf", itself)), first(("_sf", itself), ("_cdf", complement))
    ppf, isf = first(("_ppf", itself)), first(("_isf", itself), ("_ppf", lambda f, p, *shapes: f(1 - p, *shapes)))

    def law(*shapes: Value) -> Law:
        return Law(
            lambda x, upper: (sf if upper else cdf)(x, *shapes),
            lambda x, upper: (logarithm("_logsf", sf) if upper else logarithm("_logcdf", cdf))(x, *shapes),
            lambda p, upper: (isf if upper else ppf)(p, *shapes),
        )

    def support(*shapes: Value) -> list[Value]:
        return [as_array(value_of(end)) for end in traceable(dist._get_support)(*shapes)]

    valid = _hook(dist, "_argcheck") if dist.numargs else None
    return Family(
        logarithm(f"_log{key}", density),
        law,
        density=density,
        support=support if _hook(dist, "_get_support") else None,
        valid=valid or all_positive,
        safe=(np.nan,) * dist.numargs,
    )
