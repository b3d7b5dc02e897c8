"""SciPy's `solve_ivp`. SciPy finds the steps and the events, and `owlad.solvers.odeint` gives the states there."""

import functools
from typing import Any

import numpy as np
import scipy.integrate
from scipy.optimize import OptimizeResult

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.scipy.forms.integrate.event_moves import traced_events
from owlad.scipy.forms.integrate.events import Events, find_events
from owlad.scipy.forms.integrate.ivp_problem import DenseOutput, Ivp
from owlad.scipy.forms.integrate.plain_runs import (
    is_concrete,
    needs_form,
    on_plain_values,
    rewritten,
    scipys_own,
    with_known_values,
)
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers, unsupported
from owlad.tracing.traced import Traced

_METHODS = ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA")
_OPTIONS = ("rtol", "atol", "max_step", "first_step", "jac", "jac_sparsity", "lband", "uband")
_MESSAGES = ("The solver successfully reached the end of the integration interval.", "A termination event occurred.")
_COUNTS = ("nfev", "njev", "nlu")


class OdeResult(OptimizeResult):  # type: ignore[misc]
    """SciPy's result. Some entries are computed only if they are read, by the function `later` in its `__dict__`."""

    def __missing__(self, name: str) -> Any:
        if name not in ("t", "y", *_COUNTS):
            raise KeyError(name)
        self.update(vars(self)["later"](name))
        return self[name]

    def __repr__(self) -> str:
        """SciPy's own layout would read the traced arrays as plain ones."""
        return "\n".join(f"{name:>9}: {x}" for name, x in self.items())


@covers(scipy.integrate.solve_ivp, callbacks=True)
def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any,
    t_eval: Any,
    dense_output: bool,
    events: Any,
    vectorized: bool,
    args: Any,
    **options: Any,
) -> Any:
    given = fun, t_span, y0, method, t_eval, dense_output, events, vectorized, args
    if not needs_form(*given, options):
        return scipys_own(scipy.integrate.solve_ivp, *given, **options)
    for name in options.keys() - _OPTIONS:
        raise unsupported("scipy.integrate.solve_ivp", f"`{name}`", f"The options that it takes are {_OPTIONS}.")
    listed = [] if events is None else [events] if callable(events) else list(events)
    functions = {
        "fun": rewritten(fun),
        "events": list(map(rewritten, listed)),
        "args": _arguments(args),
        "options": options,
    }
    ivp = Ivp(_span(t_span), _start(y0), _method_name(method), vectorized, **functions)
    t_eval = None if t_eval is None else _times(t_eval, ivp.span)

    found = find_events(ivp) if listed else Events([], None)
    # Where the number of outputs depends on the data, `jit` and `vmap` are spared it unless they are read.
    is_fixed = t_eval is not None and found.terminal is None
    entries, end = _solve(ivp, found, t_eval, with_outputs=is_fixed or is_concrete(ivp, t_eval))
    ivp.freeze()
    status = int(found.terminal is not None)
    result: Any = OdeResult(entries, sol=DenseOutput(ivp, end) if dense_output else None)
    result.update(status=status, message=_MESSAGES[status], success=True)
    if events is None:
        result.update(t_events=None, y_events=None)
    vars(result).update(later=functools.partial(_later, ivp, found, t_eval))
    return result


def _later(ivp: Ivp, found: Events, t_eval: Value | None, name: str) -> dict[str, Any]:
    if name in _COUNTS:
        plain = with_known_values(Ivp.run_scipy, ivp)
        return {name: plain[name] for name in _COUNTS}
    entries = _solve(ivp, found, t_eval, with_outputs=True)[0]
    return {"t": entries["t"], "y": entries["y"]}


def _solve(ivp: Ivp, found: Events, t_eval: Value | None, with_outputs: bool) -> tuple[dict[str, Any], Value]:
    """The result's arrays, from one solve, and the time at which it ends."""
    t, counts = _output_times(ivp, found, t_eval) if with_outputs else (np.zeros(0), {})
    end = ivp.span[1]
    if probes := [np.ravel(x.probes) for x in found.each if len(x.times)]:
        rows = ivp.states_in_any_order(np.concatenate([t, *probes]))
    elif with_outputs:  # The end is solved for too, so that a failure before it is not missed.
        rows = ivp.states(np.concatenate([t, ivp.span[1:]]))
    else:
        return {"t_events": [x.times for x in found.each], "y_events": [x.states for x in found.each]}, end
    y = rows[: len(t)]
    t_events, y_events = traced_events(ivp, found, rows[len(t) :])
    if found.terminal is not None:
        end = t_events[found.terminal][-1]
        if t_eval is None:
            t, y = np.concatenate([t, end[None]]), np.concatenate([y, y_events[found.terminal][-1:]])
    entries = {"t": hold(t), "y": hold(y.T), **counts} if with_outputs else {}
    return entries | {"t_events": hold(t_events), "y_events": hold(y_events)}, end


def _output_times(ivp: Ivp, found: Events, t_eval: Value | None) -> tuple[Value, dict[str, int]]:
    """The result's `t`, but for a terminal event's. Without `t_eval`, it is the plain call's, with its counts."""
    start, stop = detach(ivp.span)
    end = stop if found.terminal is None else found.each[found.terminal].times[-1]
    if t_eval is not None and found.terminal is None:
        return t_eval, {}
    varies = (
        "the lengths of `t` and `y` differ between the items of vmap. Pass `t_eval`, which may be just the last time; "
        "after a terminal event, read `t_events` and `y_events`."
    )
    if t_eval is not None:
        reached = np.sum(np.abs(detach(t_eval) - start) <= np.abs(end - start))
        return t_eval[: on_plain_values("solve_ivp", varies, lambda n: (int(n), []), reached)[0]], {}
    steps, counts = on_plain_values("solve_ivp", varies, _steps, ivp, end)[1]
    times = np.concatenate([ivp.span[:1], steps, ivp.span[1:][: found.terminal is None]])
    return times, {} if isinstance(counts, Traced) else dict(zip(_COUNTS, counts.tolist(), strict=True))


def _steps(ivp: Ivp, end: float) -> tuple[None, list[np.ndarray]]:
    plain = ivp.run_scipy()
    inner, start = plain.t[1:-1], plain.t[0]
    return None, [inner[np.abs(inner - start) < abs(end - start)], np.array([plain[name] for name in _COUNTS])]


def _arguments(args: Any) -> tuple[Any, ...]:
    try:
        return () if args is None else tuple(args)
    except TypeError:
        raise ArgumentTypeError("solve_ivp: args cannot be unpacked. Pass a tuple, as in args=(x,).") from None


def _span(t_span: Any) -> Value:
    span = value_of(as_floats(t_span))
    if span.shape != (2,):
        raise ShapeError(f"solve_ivp: t_span must be the two times (t0, tf), but it has shape {span.shape}.")
    return span.astype(np.float64)


def _start(y0: Any) -> Value:
    y0 = value_of(as_floats(y0))
    if y0.ndim != 1:
        raise ShapeError(f"solve_ivp: y0 must be a vector, but it has shape {y0.shape}.")
    return y0.astype(np.result_type(y0.dtype, np.float64))


def _method_name(method: Any) -> str:
    for name in _METHODS:
        if method is getattr(scipy.integrate, name) or method == name:
            return name
    if isinstance(method, type):
        raise unsupported("scipy.integrate.solve_ivp", "a `method` of your own", f"Use one of {', '.join(_METHODS)}.")
    raise ArgumentError(f"solve_ivp: method must be one of {', '.join(_METHODS)}, not {method!r}.")


def _times(t_eval: Any, span: Value) -> Value:
    """`t_eval`, checked. Under `jit` and `vmap`, it is `odeint` that checks the order."""
    times = value_of(as_floats(t_eval)).astype(np.float64)
    if times.ndim != 1:
        raise ShapeError(f"solve_ivp: t_eval must be a vector, but it has shape {times.shape}.")
    start, stop = detach(span)
    path = np.concatenate([start[None], detach(times), stop[None]])
    if not isinstance(path, Traced) and np.any(np.diff(path) * np.sign(stop - start) < 0):
        raise ArgumentError("solve_ivp: the times in t_eval must be within t_span, and sorted in its direction.")
    return times
