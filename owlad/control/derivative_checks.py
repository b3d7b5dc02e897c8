"""Checks on values, and warnings for a derivative that may not exist, which are given only if it is computed."""

import warnings

import numpy as np

from owlad.arrays.handles import Array
from owlad.builders.builtin import build_op, build_siso
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, DerivativeWarning


def check_finite(name: str, *arrays: np.ndarray) -> None:
    """Raise if a plain array has an entry that is not finite."""
    if not all(np.isfinite(x).all() for x in arrays):
        raise ArgumentError(f"{name}: an argument has an entry that is NaN or infinite. Check the parameters.")


def _warn_ff(flag: Value, message: str, undefined: bool) -> Value:
    """Warn if any flag is set. The result is NaN at those flags if the derivative is `undefined`, and otherwise 1."""
    if np.any(flag):
        warnings.warn(message, DerivativeWarning, stacklevel=2)
    return np.where(flag & undefined, np.float32(np.nan), np.float32(1))[()]


# Rules multiply by its result, so that a compiled graph keeps the check.
_warn = build_op("derivative_check", _warn_ff, cores=(0,))

_doubtful = build_siso(
    "doubtful",
    ff=lambda x, flag, **kw: np.where(flag, x, x)[()],
    df=lambda cp, ap, at, flag, **kw: at * _warn(flag, **kw),
    # An entry that was not used must not spread its NaN to those that were.
    dr=lambda ap, cp, ca, flag, **kw: ca * _warn(flag & (ca != 0) if kw["undefined"] else flag, **kw),
    extras=1,
    cores=(0, 0),
)


def doubtful(x: Value, flag: Value, message: str, undefined: bool = False) -> Value:
    """`x`, whose derivative warns with `message` where `flag` is set, and is NaN there if `undefined`."""
    return _doubtful(x, flag, message=message, undefined=undefined)


class Deferred(Array):
    """An array that is computed when it is first read.

    Forward and Taylor modes apply an op's rule as the op runs. So a secondary result that has no derivative,
    such as a repeated pole from `lqr`, would warn even if it was never used. Deferring it avoids that.
    """

    __slots__ = ("_compute", "_like", "_result")

    def __init__(self, compute: Function, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._result: Value = None
        super().__init__(None)
        self._compute, self._like = compute, (shape, dtype)

    @property  # type: ignore[misc]
    def shape(self) -> tuple[int, ...]:
        return self._like[0]

    @property
    def dtype(self) -> np.dtype:
        return self._like[1]

    @property
    def _value(self) -> Value:
        if self._result is None:
            self._result = self._compute()
        return self._result

    @_value.setter
    def _value(self, value: Value) -> None:
        self._result = value
