"""Derivatives of any order, from Taylor series."""

import math
import numbers
from typing import Any

import numpy as np

from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, NonFiniteError, ShapeError
from owlad.modes.forward import push_forward
from owlad.modes.taylor import expand
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import Call, check_callable, matching
from owlad.transforms.trees import LEAF
from owlad.transforms.wrappers import transformed

MAX_ORDER = 300
_RESCALE_FROM = 10


def check_order(name: str, order: Any) -> int:
    """The order of a derivative, checked."""
    if isinstance(order, bool) or not isinstance(order, numbers.Integral) or int(order) < 0:
        raise ArgumentError(f"{name}: the order must be a non-negative integer, not {order!r}.")
    if int(order) > MAX_ORDER:
        raise ArgumentError(f"{name}: order {order} is past the limit of {MAX_ORDER}. Ask for a lower order.")
    return int(order)


def check_factorial(name: str, n: int, dtype: Any) -> None:
    """Raise if n! does not fit `dtype`."""
    if math.factorial(n) > int(np.finfo(dtype).max):
        raise ArgumentError(
            f"{name}: {n}! overflows {np.finfo(dtype).dtype}. Use owlad.taylor, whose coefficients "
            "are the derivatives divided by k!."
        )


def _derivatives(call: Call, unit: Value, n: int) -> list[Value]:
    """The n-th derivative of each result: n! times its n-th coefficient."""
    terms = [series[n] for series in expand(call, [(call.inputs[0], unit)], n)]
    if n == 0:
        return terms
    for term in terms:
        check_factorial("diff", n, term.dtype)
    with np.errstate(over="ignore"):
        results = [term * float(math.factorial(n)) for term in terms]
    if any(isinstance(term, Traced) for term in terms):
        return results
    if any(np.any(np.isinf(result) & np.isfinite(term)) for result, term in zip(results, terms, strict=True)):
        raise NonFiniteError(f"diff: the derivative of order {n} overflows. Use owlad.taylor, which divides it by n!.")

    lost = [np.abs(term) < np.finfo(term.dtype).tiny for term in terms]
    if n < _RESCALE_FROM or not any(map(np.any, lost)):
        return results
    # The coefficient may have underflowed where the derivative does not. A step h with hⁿ ≈ n! brings it back.
    h = 2 ** int(math.log2(math.factorial(n)) / n)
    with np.errstate(all="ignore"):
        again = [series[n] * (math.factorial(n) / h**n) for series in expand(call, [(call.inputs[0], h * unit)], n)]
    return [np.where(mask & np.isfinite(new), new, old) for mask, new, old in zip(lost, again, results, strict=True)]


def _unit(call: Call, remedy: str) -> list[Value]:
    if call.structure is not LEAF or call.inputs[0].size != 1:
        raise ShapeError(f"{call.name}: the argument must be one scalar. {remedy}")
    return [np.ones(x.shape, x.dtype)[()] for x in call.inputs]


def taylor(f: Function, x: Any, order: int, direction: Any = None) -> Any:
    """The Taylor coefficients of t ↦ f(x + t·direction) at 0.

    The cost grows as the square of the order for most ops, and as its cube at worst.

    Parameters
    ----------
    order
        The last coefficient wanted, at most 300.
    direction
        It has the structure and shapes of `x`. For a scalar `x` it defaults to 1.

    Returns
    -------
    array of shape ``(order + 1,) + y.shape``
        Entry k is the k-th derivative divided by k!.

    Examples
    --------
    >>> taylor(lambda x: 1 / (1 - 2 * x), 0.0, 4)
    array([ 1.,  2.,  4.,  8., 16.])
    """
    check_callable("taylor", f)
    order, call = check_order("taylor", order), Call("taylor", f, (x,))
    if direction is None:
        slopes = _unit(call, "For an array, give a `direction` of the same shape.")
    else:
        slopes = matching("taylor", "direction", direction, call.structure, call.inputs)
    stacks = [np.stack(terms) for terms in expand(call, list(zip(call.inputs, slopes, strict=True)), order)]
    return call.like_outputs(stacks)


def _diff(f: Function, n: int, /, *args: Any, **kw: Any) -> Any:
    call = Call("diff", f, args, kw)
    unit = _unit(call, "For an array, use owlad.grad, owlad.jacobian or owlad.vmap(owlad.diff(f)).")
    if n == 1:
        results = push_forward(call, call.inputs, unit)[1]
    else:
        check_factorial("diff", n, unit[0].dtype)
        results = _derivatives(call, unit[0], n)
    return call.like_outputs(results)


def diff(f: Function, n: int = 1) -> Function:
    """The `n`-th derivative of `f` in its first argument, a scalar. The result may have any shape.

    Examples
    --------
    >>> print(diff(np.exp, 20)(0.0).round(12))
    1.0
    """
    n = check_order("diff", n)
    check_factorial("diff", n, np.float64)
    return transformed("diff", _diff, f, n)
