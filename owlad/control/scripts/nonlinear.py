"""Evaluate, linearise and trim the nonlinear systems of python-control."""

import warnings
from typing import Any

import control as ct
import numpy as np
from scipy.optimize import OptimizeResult

from owlad import control
from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.control.arguments import possibly
from owlad.control.scripts.covering import covers, is_plain
from owlad.control.scripts.models import model_of
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.kinks.reports import without_checks
from owlad.maths.ops.comparisons import detach
from owlad.rewriting.runtime import resolve
from owlad.scipy.frame.objects import doubles, kept
from owlad.transforms.grad import jvp
from owlad.transforms.jacobian import jacobian


def as_vector(name: str, label: str, given: Any, size: int | None) -> Value:
    """A state or an input. As in python-control, a number is repeated, a list is joined, and zeros fill the rest."""
    if isinstance(given, list | tuple):
        x = np.concatenate([np.zeros(0), *(doubles(part).reshape(-1) for part in given)])
    else:
        x = doubles(given)
        x = x.reshape(-1) if x.ndim or size is None else x * np.ones(size)
    if size is not None and len(x) > size:
        raise ShapeError(f"{name}: {label} has {len(x)} values, but the system takes {size}.")
    if size is None or len(x) == size:
        return x
    if len(x) and is_plain(x) and x[-1] != 0:
        warnings.warn(f"{name}: {label} is too short, and is padded with zeros.", stacklevel=2)
    return np.concatenate([x, np.zeros(size - len(x))])


def _at_point(method: str, sys: Any, params: Any, t: Any, x: Any, u: Any) -> Value:
    point = doubles(t), doubles(x).reshape(-1), doubles(u).reshape(-1)
    model = model_of(sys, params)
    model.check(*point)
    return kept(getattr(model, method)(*point))


@covers(ct.NonlinearIOSystem.dynamics)
def _dynamics(self: Any, t: Any, x: Any, u: Any, params: Any = None) -> Value:
    return _at_point("rates", self, params, t, x, u)


@covers(ct.NonlinearIOSystem.output)
def _output(self: Any, t: Any, x: Any, u: Any, params: Any = None) -> Value:
    return _at_point("outputs", self, params, t, x, u)


@covers(ct.NonlinearIOSystem.__call__)
def _evaluate(sys: Any, u: Any, params: Any = None, squeeze: Any = None) -> Value:
    if sys.nstates != 0:
        raise ArgumentTypeError(f"{sys.name} has states, so it cannot be called. Use its `output` method.")
    y = _at_point("outputs", sys, params, 0.0, [], u)
    return resolve(ct.timeresp._process_time_response)(y, issiso=sys.issiso(), squeeze=squeeze)


@covers(ct.NonlinearIOSystem.linearize, is_sharper=True)
def _linearize(
    self: Any,
    x0: Any,
    u0: Any = None,
    t: Any = 0,
    params: Any = None,
    eps: Any = None,
    copy_names: Any = False,
    **kw: Any,
) -> Any:
    if isinstance(x0, ct.OperatingPoint):
        x0, u0 = x0.states, x0.inputs if u0 is None else u0
    x0 = as_vector("linearize", "x0", x0, self.nstates)
    u0 = as_vector("linearize", "u0", 0 if u0 is None else u0, self.ninputs)
    model, t, n = model_of(self, params), doubles(t), len(x0)
    model.check(t, x0, u0)

    def both(point: Value) -> Value:
        x, u = value_of(point)[:n], value_of(point)[n:]
        result = np.concatenate([model.rates(t, x, u), model.outputs(t, x, u)])
        # A jump at this point, as that of int(gear), spoils a derivative only if the parameters move it.
        if (watch := value_of(point).level.kinks) is not None:
            watch.slopes.clear()
        return hold(result)

    with np.errstate(invalid="ignore"):
        slopes = _forward_slopes(both, np.concatenate([x0, u0]))
    linear = resolve(ct.StateSpace)(slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:], self.dt)
    if copy_names:
        linear._copy_names(self, prefix_suffix_name="linearized")
    return resolve(ct.StateSpace)(linear, **kw)


def _forward_slopes(f: Function, point: Value) -> Value:
    """The Jacobian. At a corner, each column is the slope as its entry rises, like python-control's differences."""

    def slopes_at(point: Value) -> Value:
        return doubles(jacobian(f, mode="forward")(point))

    def slopes_along(axis: np.ndarray) -> Value:
        return doubles(jvp(f, (point + step * axis,), (axis,))[1])

    size = detach(np.abs(point))
    slopes, step = slopes_at(point), 1e-12 * np.where(size == 0, 1, size)
    nearby = without_checks(lambda: slopes_at(point + step * np.linspace(1, 2, len(point))))
    if not possibly(_differ(slopes, nearby)):
        return slopes
    rising = np.stack([slopes_along(axis) for axis in np.eye(len(point))], axis=1)
    rising = np.where(np.isnan(rising), nearby, rising)  # As at v = 0 in v‖v‖, along an entry that is not of v.
    return np.where(_differ(slopes, rising), rising, slopes)


def _differ(slopes: Value, others: Value) -> Value:
    """Where they differ by more than a smooth function's would, over so short a step."""
    return np.isnan(slopes) | (np.abs(others - slopes) > 1e-5 * np.abs(slopes) + 1e-8)


_POINT_ALIASES = {
    "initial_state": (["x0", "X0"], []),
    "inputs": (["u0"], []),
    "outputs": (["y0"], []),
    "derivs": (["dx0"], []),
    "input_indices": (["iu"], []),
    "output_indices": (["iy"], []),
    "state_indices": (["ix"], []),
    "deriv_indices": (["idx"], []),
    "return_outputs": ([], ["return_y"]),
}


@covers(ct.find_operating_point, aliases=_POINT_ALIASES, is_sharper=True)
def _find_operating_point(
    sys: Any,
    initial_state: Any = 0.0,
    inputs: Any = None,
    outputs: Any = None,
    t: Any = 0,
    params: Any = None,
    input_indices: Any = None,
    output_indices: Any = None,
    state_indices: Any = None,
    deriv_indices: Any = None,
    derivs: Any = None,
    root_method: Any = None,
    root_kwargs: Any = None,
    return_outputs: Any = None,
    return_result: Any = None,
) -> Any:
    name = "find_operating_point"
    x0 = as_vector(name, "the state", initial_state, sys.nstates)
    u0 = as_vector(name, "the input", [] if inputs is None else inputs, sys.ninputs)
    y0 = None if outputs is None else as_vector(name, "the output", outputs, sys.noutputs)
    model, t = model_of(sys, params), doubles(t)
    model.check(t, x0, u0)
    indices = {"iu": input_indices, "iy": output_indices, "ix": state_indices, "idx": deriv_indices}
    is_indexed = any(given is not None for given in indices.values())
    x, u = control.find_operating_point(
        lambda x, u: hold(model.rates(t, doubles(x), doubles(u))),
        x0,
        u0,
        y0,
        output=lambda x, u: hold(model.outputs(t, doubles(x), doubles(u))),
        dx0=derivs if is_indexed else None,  # python-control reads it only beside a list of indices.
        dt=sys.isdtime(strict=True),
        root_method=root_method or (root_kwargs or {}).get("method"),
        **indices | ({"iy": None} if y0 is None else {}),
    )
    y = kept(model.outputs(t, doubles(x), doubles(u)))
    result = OptimizeResult(success=True, status=1, message="The solution converged.")
    return ct.OperatingPoint(hold(x), hold(u) if len(u) else inputs, y, result, return_outputs, return_result)
