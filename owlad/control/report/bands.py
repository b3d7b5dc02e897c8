"""Plots of a response in time or in frequency, with its first-order band of uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.control.arguments import real, vector
from owlad.control.frequency.response import frequency_response
from owlad.control.lti.operands import Part, own
from owlad.control.lti.poles import poles
from owlad.control.lti.statespace import StateSpace, is_discrete, is_system, period, read
from owlad.control.lti.zeros import zeros
from owlad.control.report.parameters import CHANGE, Parameters
from owlad.control.report.plots import shown_once
from owlad.control.time.responses import step_response
from owlad.core.level import peek
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.extras import require
from owlad.transforms.jacobian import jacobian

_DECIBELS = 20 / np.log(10)


def plot_response(model: Function, params: Any, std: Any = None, t: Any = None, ax: Any = None) -> Any:
    """Draw a response, in a band of ± one standard deviation: √Σ(σ·∂y/∂p)², for independent parameters.

    Parameters
    ----------
    model
        A function of the parameters, as in `sensitivity`. It returns a system, whose step response is
        drawn, or any response at the times `t`, with time on the last axis.
    std
        As in `sensitivity`. Without it, each parameter's is 10% of its value.
    t
        The times. For a system, they are by default chosen from its poles.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from owlad.control import tf
    >>> figure = plot_response(lambda lag: tf(1, [lag, 1]), {"lag": 2.0}, std={"lag": 0.3})
    >>> figure.axes[0].get_ylabel()
    'step response'
    """
    name, pyplot = "plot_response", require("matplotlib.pyplot", "plot", "Plotting")
    parameters = Parameters(name, params, std)
    f = parameters.function_of_leaves(model)
    nominal = f([leaf.copy() for leaf in parameters.leaves])
    sys = read(name, nominal) if is_system(nominal) else None
    if t is None and sys is None:
        raise ArgumentError(f"{name}: the model returns a response and not a system, so give its times as t.")
    t = _times(sys) if t is None and sys is not None else vector(name, "t", real(name, "t", t))

    def response(result: Any) -> Value:
        y = real(name, "the model's result", result) if sys is None else step_response(result, t)
        if y.shape[-1:] != t.shape:
            raise ShapeError(
                f"{name}: the response has shape {y.shape}, but its last axis must have the {len(t)} times."
            )
        return y

    y, effects = _effects(lambda leaves: response(f(leaves)), parameters)
    ax = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")[1] if ax is None else ax
    _draw(ax, t, y, effects, held=sys is not None and is_discrete(sys))
    ax.set(xlabel="time", ylabel="response" if sys is None else "step response")
    return _finish(ax, y.shape[:-1], std)


def plot_bode(model: Function, params: Any, std: Any = None, omega: Any = None, ax: Any = None) -> Any:
    """Draw the gain in decibels and the phase in degrees, each in a band of ± one standard deviation.

    `model` returns a system. `omega` is by default chosen from its poles, and `ax` is a pair of axes.
    The rest is as in `plot_response`.

    Examples
    --------
    >>> from owlad.control import tf
    >>> figure = plot_bode(lambda c, k: tf(k, [1, c, k]), {"c": 0.4, "k": 4.0})
    >>> [ax.get_ylabel() for ax in figure.axes]
    ['gain (dB)', 'phase (degrees)']
    """
    name, pyplot = "plot_bode", require("matplotlib.pyplot", "plot", "Plotting")
    parameters = Parameters(name, params, std)
    f = parameters.function_of_leaves(model)
    if ax is not None and np.shape(ax) != (2,):
        raise ArgumentError(f"{name}: ax must be two axes, for the gain and the phase, as from plt.subplots(2)[1].")
    nominal = f([leaf.copy() for leaf in parameters.leaves])
    omega = _frequencies(own(name, nominal)) if omega is None else real(name, "omega", omega)
    if omega.ndim != 1 or not np.all(omega > 0):
        raise ArgumentError(f"{name}: omega must be a vector of positive frequencies, since its axis is logarithmic.")
    G, effects = _effects(lambda leaves: frequency_response(f(leaves), omega), parameters)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The real part of log G is the gain, and its imaginary part the phase.
        gain, relative = np.log(np.abs(G)), effects / G[..., None]
    upper, lower = pyplot.subplots(2, sharex=True, figsize=(6.4, 4.8), layout="constrained")[1] if ax is None else ax
    _draw(upper, omega, _DECIBELS * gain, _DECIBELS * relative.real)
    _draw(lower, omega, np.degrees(_phase(G, omega)), np.degrees(relative.imag))
    _fit_to_curves(upper, 20)
    _fit_to_curves(lower, 90)
    upper.set(xscale="log", ylabel="gain (dB)")
    lower.set(xscale="log", ylabel="phase (degrees)", xlabel="frequency (radians per unit of time)")
    lower.locator_params(axis="y", steps=[1, 1.5, 3, 4.5, 9, 10])
    return _finish(upper, G.shape[:-1], std)


def _effects(curves: Function, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The curves, and on one more axis, their change for one standard deviation in each entry."""
    seen = []

    def watched(leaves: Sequence[Value]) -> Value:
        result = curves(leaves)
        seen.append(np.array(peek(result)))
        return result

    blocks = jacobian(watched, mode="forward")(parameters.leaves)
    slopes = np.concatenate([block.reshape(*seen[0].shape, -1) for block in blocks], axis=-1)
    steps = parameters.steps()
    return seen[0], slopes[..., steps != 0] * steps[steps != 0]


def _draw(ax: Any, x: np.ndarray, curves: np.ndarray, effects: np.ndarray, held: bool = False) -> None:
    spreads = np.sqrt(np.sum(effects**2, axis=-1))
    for curve, spread in zip(curves.reshape(-1, len(x)), spreads.reshape(-1, len(x)), strict=True):
        (line,) = ax.plot(x, curve, linewidth=1, drawstyle="steps-post" if held else "default")
        style = {"color": line.get_color(), "alpha": 0.3, "linewidth": 0, "step": "post" if held else None}
        ax.fill_between(x, curve - spread, curve + spread, **style)
    ax.margins(x=0)
    ax.grid(color="0.9")
    ax.set_axisbelow(True)


def _fit_to_curves(ax: Any, room: float) -> None:
    """Leave at most this much room beyond the curves. Beside a notch or a sharp peak, a band has no bound."""
    y = np.concatenate([line.get_ydata() for line in ax.lines])
    ax.autoscale(axis="y")
    (low, high), y = ax.get_ylim(), y[np.isfinite(y)]
    if y.size and (low < y.min() - room or high > y.max() + room):
        ax.set_ylim(max(low, y.min() - room), min(high, y.max() + room))


def _finish(ax: Any, shape: tuple[int, ...], std: Any) -> Any:
    """Say what the band is, and name the curves if there are several."""
    source = f"{CHANGE:.0%} in each parameter" if std is None else "the parameters' uncertainty"
    ax.set_title(f"nominal ± 1 std from {source}, to first order", fontsize="medium")
    if (number := int(np.prod(shape))) > 1:
        wording = "output {} from input {}" if len(shape) == 2 and shape[1] > 1 else "output {}"
        names = [wording.format(*index) for index in np.ndindex(shape)]
        ax.legend(ax.lines[-number:], names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return shown_once(ax.figure)


def _phase(G: np.ndarray, omega: np.ndarray) -> np.ndarray:
    """The phase without jumps. It starts on the turn that suits the gain's slope, as −270° does for 1 / s³."""
    phase = np.unwrap(np.angle(G))
    with np.errstate(all="ignore"):
        slope = np.nan_to_num(np.diff(np.log(np.abs(G[..., :2]))) / np.diff(np.log(omega[:2]))).sum(-1, keepdims=True)
    expected = np.pi / 2 * (np.clip(np.rint(slope), -8, 8) - 0.5)
    return phase + 2 * np.pi * np.rint((expected - phase[..., :1]) / (2 * np.pi))


def _rates(roots: np.ndarray, dt: Value) -> np.ndarray:
    """Poles or zeros in continuous time, without integrators and whole delays."""
    if dt:
        roots = np.log(roots[(np.abs(roots) > 1e-3) & (np.abs(roots - 1) > 1e-7)]) / float(dt)
    return roots[np.abs(roots) > 1e-7 * np.abs(roots).max(initial=0)]


def _times(sys: StateSpace) -> np.ndarray:
    """Times that cover the slowest mode's decay, or twenty of its cycles."""
    rates = _rates(poles(sys), sys.dt)
    end = 6 / np.maximum(np.abs(rates.real), np.abs(rates) / 20).min() if len(rates) else 0
    if not is_discrete(sys):
        return np.linspace(0, end or 10, 1000)
    count = max(int(end / period(sys)), 2 * len(sys.A), 10)
    return period(sys) * np.arange(0, count + 1, count // 1000 + 1)


def _frequencies(sys: Part) -> np.ndarray:
    """From a decade below the slowest pole or zero to a decade above the fastest, or to the Nyquist frequency."""
    entries = [sys[i, j] for i, j in np.ndindex(sys.shape)]
    rates = np.concatenate([_rates(find(entry), sys.dt) for entry in entries for find in (poles, zeros)])
    top = np.pi / float(sys.dt) * (1 - 1e-3) if sys.dt else None
    speeds = np.abs(rates) if len(rates) else np.array([1 if top is None else top / 10])
    high = top or 10 * speeds.max()
    peaks = rates.imag[(rates.imag > 0) & (rates.imag < high) & (np.abs(rates.real) > 1e-6 * rates.imag)]
    return np.union1d(np.geomspace(min(speeds.min(), high / 10) / 10, high, 600), peaks)
