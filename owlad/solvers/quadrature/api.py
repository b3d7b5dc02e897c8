"""`quad`: a definite integral, whose derivatives are integrals of the integrand's."""

from typing import Any

import numpy as np

from owlad.core.level import peek
from owlad.core.spec import Function, Value
from owlad.errors import ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.solvers.leibniz import Evaluation, drift
from owlad.solvers.ops import solution
from owlad.solvers.quadrature.broken import Broken
from owlad.solvers.quadrature.entries import inside
from owlad.solvers.quadrature.landmarks import HeldNumbers
from owlad.solvers.quadrature.method import Quadrature
from owlad.solvers.quadrature.remembered import Remembered
from owlad.solvers.switches.ways import Ways
from owlad.solvers.user_function import UserFunction, positive, real
from owlad.tracing.orders import order_of
from owlad.transforms.extra_runs import items_of


def quad(
    f: Function,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    rtol: float = 1e-11,
    atol: float = 1e-14,
    limit: int = 500,
    points: Any = None,
) -> Value:
    """The integral of ``f(x, *args)`` over x from `a` to `b`, by QUADPACK.

    It is differentiable in the limits, in `args` and in whatever `f` captures, by Leibniz's rule:
    dI = f(b) db − f(a) da + ∫ ∂f/∂p dp dx. Each derivative gets its own error control. The jumps and
    kinks of `f` are located, and one that moves adds its own term.

    Parameters
    ----------
    f
        It takes one number, and returns a real or complex number or array.
    a, b
        Real numbers, or ``±np.inf``.
    rtol
        The relative error to aim for in each entry.
    atol
        An error that is accepted where `rtol` cannot be met.
    limit
        The most subintervals.
    points
        Where `f` has singularities or narrow peaks. They may be traced, and the range may be infinite.

    Returns
    -------
    number or array
        The integral alone, with the shape of the integrand.

    Examples
    --------
    >>> import owlad
    >>> area = lambda k: quad(lambda x: np.exp(-k * x), 0, np.inf)
    >>> print(area(2.0).round(10), owlad.grad(area)(2.0).round(10))
    0.5 -0.25
    """
    return quad_with_error(f, a, b, args, rtol, atol, limit, points)[0]


def quad_with_error(
    f: Function, a: Any, b: Any, args: Any, rtol: float, atol: float, limit: int, points: Any
) -> tuple[Value, Value]:
    """`quad`, and the estimated error of each entry, which has no derivative."""
    function = UserFunction("quad", f, args)
    lower, upper = real("quad", "the limits", a), real("quad", "the limits", b)
    if lower.ndim or upper.ndim:
        raise ShapeError(
            f"quad: each limit must be one number, but their shapes are {lower.shape} and {upper.shape}. "
            "Use owlad.vmap for many."
        )
    points = np.ravel(real("quad", "the points", () if points is None else points))
    is_infinite = any(np.isinf(peek(end)).any() for end in (lower, upper))
    method = Quadrature(
        max(positive("quad", "rtol", rtol), 2e-14),
        positive("quad", "atol", atol),
        int(positive("quad", "limit", limit)) + 1,
        HeldNumbers((f, args)).numbers if is_infinite else [],
    )

    ways, parameters = Ways(function, _integrand_of, states=0), function.parameters
    examples = [x if np.size(peek(x)) else np.ones(x.shape, x.dtype) for x in (lower, upper, *parameters)]
    if not ways.is_smooth([np.float64(inside(*sorted(items_of(examples[:2], 0)))), *examples[2:]]):
        broken = Broken(function, ways, method)
        (both,) = solution(function, Evaluation(), broken, [detach(points)], [], [lower, upper, *parameters])
        return function.finish(both[..., 0][()], a, b), detach(both)[..., 1][()]

    settings = [detach(lower), detach(upper), detach(points)]
    (both,) = solution(function, method, ways.f, settings, [], parameters)
    total, start = both[..., 0][()], np.zeros(both.shape[:-1], both.dtype)
    for sign, end in ((1, upper), (-1, lower)):
        if order_of(end):
            total = total + sign * drift(function, lambda x, y, *p: ways.f(x, *p), end, start, parameters)
    return function.finish(total, a, b), detach(both)[..., 1][()]


def _integrand_of(function: UserFunction) -> Function:
    return Remembered(lambda x, *parameters: [function([x], parameters)])
