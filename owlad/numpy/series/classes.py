"""Subclasses of `Polynomial` and its kin, whose coefficients, domain and window may be traced."""

import abc
from typing import Any

import numpy as np
from numpy.polynomial import polyutils
from numpy.polynomial._polybase import ABCPolyBase

from owlad.arrays.conversion import holds_traced
from owlad.arrays.handles import hold
from owlad.core.level import is_live, live, running
from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.maths.ops.shapes import with_axes
from owlad.numpy.series.families import floats

TRACED: dict[type, Any] = {}
"""For each of NumPy's classes, its subclass here."""


class _StandsForItsBase(abc.ABCMeta):
    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, cls.__bases__[-1]) if cls in TRACED.values() else super().__instancecheck__(x)


def is_traced(*values: Any) -> bool:
    """Whether any of these arrays, lists or series holds a traced value."""
    return any(is_live([x.coef, x.domain, x.window] if isinstance(x, ABCPolyBase) else x) for x in values)


def _vector(name: str, x: Any, size: int | None = None) -> Value:
    x = with_axes(floats(x), 1) if is_live(x) else polyutils.as_series([x], trim=False)[0]
    if x.ndim != 1 or not x.size or size not in (None, x.size):
        raise ShapeError(f"The {name} of a series cannot have shape {x.shape}.")
    return x if type(x) is np.ndarray else hold(x)


def _mapped(x: Any, old: Value, new: Value) -> Any:
    offset, scale = polyutils.mapparms(old, new)
    return (own(x) if isinstance(x, ABCPolyBase) else hold(floats(x))) * scale + offset


def own(series: Any) -> Any:
    """A series of one of NumPy's classes, as one of the subclass."""
    kind = TRACED.get(type(series))
    return series if kind is None else kind(series.coef, series.domain, series.window, series.symbol)


class TracedSeries(ABCPolyBase, metaclass=_StandsForItsBase):
    """The first base of each subclass. Outside a transform, the subclass makes instances of NumPy's own class.

    NumPy's methods do the rest, through hooks such as `_add`, which the subclass sets to functions for traced values.
    """

    _fit: Any
    _roots: Any

    def __new__(cls, *args: Any, **kw: Any) -> Any:
        if cls in TRACED.values() and args + tuple(kw) and not running() and not is_traced(*args, *kw.values()):
            return cls.__bases__[-1](*args, **kw)
        return super().__new__(cls)

    def __init__(self, coef: Any, domain: Any = None, window: Any = None, symbol: str = "x") -> None:
        super().__init__([0], symbol=symbol)
        self.coef = _vector("coefficients", coef)
        for name, ends in {"domain": domain, "window": window}.items():
            if ends is not None:
                setattr(self, name, _vector(name, ends, 2))

    def __call__(self, arg: Any) -> Any:
        if not (is_traced(self, arg) or holds_traced(arg)):
            return ABCPolyBase.__call__(self, arg)
        return own(self)._val(_mapped(arg, self.domain, self.window), self.coef)

    @classmethod
    def fit(
        cls,
        x: Any,
        y: Any,
        deg: Any,
        domain: Any = None,
        rcond: Any = None,
        full: bool = False,
        w: Any = None,
        window: Any = None,
        symbol: str = "x",
    ) -> Any:
        if not is_traced(x, domain, window):
            return super().fit(x, y, deg, domain, rcond, full, w, window, symbol)  # type: ignore[call-overload]
        x = floats(x)
        if domain is None:
            low, high = np.min(x), np.max(x)
            domain = np.stack([low, high]) + (low == high) * np.array([-1.0, 1.0])
        elif type(domain) is list and not domain:
            domain = cls.domain
        blank = cls([0], domain, window, symbol)
        fitted = cls._fit(_mapped(x, blank.domain, blank.window), y, deg, rcond, full, w)
        series = cls(fitted[0] if full else fitted, domain, window, symbol)
        return (series, fitted[1]) if full else series

    def _get_coefficients(self, other: Any) -> Any:
        # NumPy compares the domains, which a batch cannot do. One and the same value needs no comparing.
        if type(other) is type(self) and other.symbol == self.symbol:
            pairs = (self.domain, other.domain), (self.window, other.window)
            if all(live(a) is live(b) or (not is_traced(a, b) and np.array_equal(a, b)) for a, b in pairs):
                return other.coef
        return super()._get_coefficients(other)  # type: ignore[misc]

    def roots(self) -> Value:
        if not is_traced(self):
            return super().roots()
        return _mapped(self._roots(self.coef), self.window, self.domain)

    # With one of NumPy's series on the left, Python tries these first only if this class defines them.
    def __radd__(self, other: Any) -> Any:
        return own(other) + self if type(other) in TRACED else super().__radd__(other)

    def __rsub__(self, other: Any) -> Any:
        return own(other) - self if type(other) in TRACED else super().__rsub__(other)

    def __rmul__(self, other: Any) -> Any:
        return own(other) * self if type(other) in TRACED else super().__rmul__(other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) not in TRACED.values():
            return super().__reduce_ex__(protocol)
        return type(self), (self.coef, self.domain, self.window, self.symbol)
