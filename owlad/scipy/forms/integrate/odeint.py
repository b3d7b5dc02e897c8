"""SciPy's `odeint`, by `owlad.solvers.odeint`."""

from typing import Any

import numpy as np
import scipy.integrate

from owlad import solvers
from owlad.core.level import known
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.scipy.forms.integrate.plain_runs import needs_form, rewritten, scipys_own, with_known_values
from owlad.scipy.frame.arguments import as_floats, is_traced
from owlad.scipy.frame.covering import covers, unsupported

RTOL = 1e-9
"""The loosest relative tolerance of a solve that is differentiated."""

MAX_STEPS = 200_000

_DEFAULT = 1.49012e-8
_HINTS = ("Dfun", "col_deriv", "ml", "mu", "h0")
"""These help a solver to its answer. owlad's has the exact Jacobian, and chooses its own first step."""


def tightened(name: str, rtol: Any, atol: Any) -> dict[str, Any]:
    """Tolerances at which a derivative is accurate. An error that a value can bear may be most of its slope."""
    if is_traced((rtol, atol)):
        raise unsupported(f"scipy.integrate.{name}", "a traced `rtol` or `atol`", "Pass plain numbers.")
    atol = np.asarray(atol, float)
    return {"rtol": float(np.clip(np.min(rtol), 3e-14, RTOL)), "atol": np.minimum(atol, np.maximum(atol / 1e6, 1e-12))}


@covers(scipy.integrate.odeint, callbacks=True)
def odeint(func: Function, y0: Any, t: Any, args: Any, **options: Any) -> Any:
    if not needs_form(func, y0, t, args, options):
        return scipys_own(scipy.integrate.odeint, func, y0, t, args, **options)
    settings = {name: x for name, x in options.items() if name not in (*_HINTS, "full_output")}
    ys = _solve(rewritten(func), y0, t, args, **settings)
    if options.get("full_output"):
        return ys, with_known_values(scipy.integrate.odeint, func, y0, t, args, **options)[1]
    return ys


def _solve(
    func: Function,
    y0: Any,
    t: Any,
    args: Any,
    tfirst: bool = False,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    hmax: float = 0.0,
    mxstep: int = 0,
    **others: Any,
) -> Value:
    for name, value in others.items():
        if value != {"mxordn": 12, "mxords": 5}.get(name, 0):
            raise unsupported("scipy.integrate.odeint", f"`{name}`", "Leave it out.")
    if not isinstance(args, tuple):
        raise ArgumentTypeError(f"odeint: args must be a tuple, not {type(args).__name__}. Write args=(x,).")
    y0, t = as_floats(y0), np.atleast_1d(as_floats(t))
    if y0.ndim > 1 or y0.dtype.kind == "c":
        raise ShapeError(f"odeint: y0 must be a real vector, but it is {y0.dtype} of shape {y0.shape}.")
    settings = tightened("odeint", *(_DEFAULT if x is None else x for x in (rtol, atol)))
    settings |= {"max_step": hmax or np.inf, "max_steps": max(mxstep, MAX_STEPS)}
    rates = (lambda y, t, *args: func(t, y, *args)) if tfirst else func

    # The solver starts afresh at each critical time, so that no step crosses one.
    rows, start, done = [], t[:0], 0
    for critical, count in _stops(t, tcrit):
        ys = solvers.odeint(rates, y0, np.concatenate([start, t[done:count], [critical]]), args, **settings)
        rows.append(ys[len(start) : -1])
        y0, start, done = ys[-1], np.array([critical]), count
    if not rows:
        return solvers.odeint(rates, y0, t, args, **settings)
    return np.concatenate([*rows, solvers.odeint(rates, y0, np.concatenate([start, t[done:]]), args, **settings)[1:]])


def _stops(t: Value, tcrit: Any) -> list[tuple[float, int]]:
    """Each critical time within the span, in the order in which they are met, with the number of times before it."""
    if tcrit is None:
        return []
    times = known(t)
    sign = np.sign(times[-1] - times[0])
    critical = np.unique(sign * known(as_floats(tcrit)))
    inside = critical[(sign * times[0] < critical) & (critical < sign * times[-1])]
    return [(sign * x, int(np.searchsorted(sign * times, x))) for x in inside]
