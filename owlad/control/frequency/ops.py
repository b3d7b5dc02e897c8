"""Ops for a peak or a crossover, which is found by a search and differentiated implicitly.

The search has no derivative. Its result is passed to a second op as a hint, which that op returns
with derivatives. The rules use that output and the traced system, so they are exact at every order.
"""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_aiso, build_op
from owlad.control.derivative_checks import check_finite
from owlad.control.frequency.curve import Curve
from owlad.control.lti.responses import transfer
from owlad.control.lti.statespace import StateSpace, is_discrete, period
from owlad.core.level import bind
from owlad.core.spec import Function, Op, Value, Values
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import spread
from owlad.modes.reverse import Pullback
from owlad.threads import serial_blas


def radians(sys: StateSpace, v: Value, far: Value) -> Value:
    """The search's frequency, in radians per unit of time."""
    return np.where(far, np.pi, 2 * np.arctan(v)) / period(sys) if is_discrete(sys) else np.where(far, np.inf, v)


def response_at(v: Value, far: Value, *system: Value, discrete: bool) -> Value:
    """G at the search's frequency `v`; or, where `far` is set, at 1 / v, so that ∞ is a point like any other."""
    alpha, beta = np.where(far, 1, v) * 1j, np.where(far, v, 1)
    return transfer(beta + alpha, beta - alpha, *system) if discrete else transfer(alpha, beta, *system)


def scalar_at(*args: Value, discrete: bool) -> Value:
    """`response_at`, for one input and one output."""
    return response_at(*args, discrete=discrete)[..., 0, 0]


def exact_scalar_at(v: Value, far: Value, *system: Value, discrete: bool) -> Value:
    """`scalar_at`, with the rounding of its evaluation taken out of its value."""
    rounded = scalar_at(v, far, *system, discrete=discrete)
    real, imaginary = _exact_scalar(*system, v, far, discrete=discrete)
    return (real + 1j * imaginary) + (rounded - detach(rounded))


def search_op(label: str, caller: str, search: Function, outputs: str, numbers: int = 0) -> Op:
    """Build the op ``(A, B, C, D, *numbers) -> search(curve, *numbers)``, which has no derivative.

    `outputs` has "f" for a float and "?" for a bool. Each is a vector if the op is given ``every=True``.
    """

    def ff(*args: np.ndarray, discrete: bool, name: str = caller, **options: Any) -> tuple[Value, ...]:
        def one(*item: np.ndarray) -> Any:
            return search(Curve(name, *item[:4], discrete=discrete), *item[4:], **options)

        check_finite(name, *args[:4])
        inputs = ["(n,n),(n,m),(p,n),(p,m)", *["()"] * (len(args) - 4)]
        results = ["(k)" if options.get("every") else "()"] * len(outputs)
        dtypes = [args[0].dtype if kind == "f" else bool for kind in outputs]
        each = np.vectorize(one, dtypes, signature=",".join(inputs) + "->" + ",".join(results))
        # The searches alternate between NumPy's BLAS and SciPy's, whose threads would fight.
        with serial_blas(), np.errstate(all="ignore"):
            found = each(*args)
        return tuple(x[()] for x in (found if len(outputs) > 1 else [found]))

    return build_op(label, ff, cores=(2, 2, 2, 2, *[0] * numbers))


def _evaluate(G: Curve, v: float, far: bool) -> tuple[float, float]:
    L = G.at(np.inf if far else v)[0].item()
    return L.real, L.imag


_exact_scalar = search_op("exact_response", "margin", _evaluate, "ff", numbers=2)


def hinted_op(label: str, gradient: Function) -> Op:
    """Build the op ``(hint, *found, A, B, C, D) -> hint``, where `hint` and `found` are a search's results.

    ``gradient(cp, *found, A, B, C, D)`` gives the output's gradient in each of the four matrices.
    """

    def df(idxs: list[int], cp: Value, inputs: Values, tangents: Values, **kw: Any) -> Value:
        gradients = gradient(cp, *inputs[1:], **kw)
        return sum(np.sum(g * t, axis=(-2, -1)) for g, t in zip(gradients, tangents[-4:], strict=True) if t is not None)

    def dr(idxs: list[int], inputs: Values, cp: Value, ca: Value, **kw: Any) -> list[Value]:
        gradients = gradient(cp, *inputs[1:], **kw)
        return [ca[..., None, None] * gradients[i - len(inputs)] for i in idxs]

    def batch(args: Any, batched: Any, **kw: Any) -> Value:
        # Every operand gets the batch axis, or the pullback in `gradient` would sum over the items.
        return bind(op.spec, spread(args, batched), kw)

    op = build_aiso(label, lambda hint, *rest, **kw: np.array(hint)[()], df, dr, zeros=False, batch=batch)
    return op


def frequency_op(label: str, residual: Function) -> Op:
    """The op ``(hint, far, moves, A, B, C, D) -> v``, for the v at which ``residual(v, far, A, B, C, D)`` is zero.

    By the implicit function theorem, dv = −(∂r/∂v)⁻¹ ∂r/∂θ dθ. Where `moves` is not set, v is fixed,
    as it is at either end of the axis, about which a real system is symmetric.
    """

    def gradient(v: Value, far: Value, moves: Value, *system: Value, discrete: bool) -> list[Value]:
        pullback = Pullback(lambda v, *system: [residual(v, far, *system, discrete=discrete)], [v, *system])
        slope, *partials = pullback([np.ones(v.shape, v.dtype)[()]], last=True)
        factor = np.where(moves, -1 / np.where(moves, slope, 1), 0)
        return [factor[..., None, None] * partial for partial in partials]

    return hinted_op(label, gradient)
