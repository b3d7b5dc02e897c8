"""Tornado plots, and plots of how poles move. They need matplotlib, and show users' names as plain text."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from owlad.control.arguments import reals, state_matrix
from owlad.control.lti.poles import spectrum
from owlad.control.lti.statespace import is_discrete, is_system, read
from owlad.control.report.parameters import CHANGE, Parameters
from owlad.core.level import peek
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError
from owlad.extras import require
from owlad.transforms.jacobian import jacobian

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_RAISED, _LOWERED = "#d55e00", "#0072b2"


def count(name: str, top: Any) -> int | None:
    """`top`, checked to be a number of entries, or None for all."""
    if top is not None and (not isinstance(top, (int, np.integer)) or top < 1):
        raise ArgumentError(f"{name}: top must be a positive integer, or None for all, not {top!r}.")
    return None if top is None else int(top)


def shown_once(figure: Any) -> Any:
    """The figure, made to leave pyplot when a notebook shows it as a cell's result.

    Otherwise the notebook would show it again, as it does all of pyplot's figures when a cell ends.
    """
    figure._repr_mimebundle_ = partial(_leave_pyplot, figure)
    return figure


def _leave_pyplot(figure: Any, **formats: Any) -> None:
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    if "inline" in pyplot.get_backend():
        pyplot.close(figure.figure)


def panels(bars: Sequence[int]) -> Sequence[Any]:
    """The axes of a new figure, one above another, each with room for its number of bars."""
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    heights = [0.28 * (max(number, 1) + 0.2) for number in bars]
    size = 6.4, sum(heights) + 0.95 * len(bars)
    return pyplot.subplots(len(bars), figsize=size, height_ratios=heights, layout="constrained", squeeze=False)[1][:, 0]


def tornado(name: str, value: float, labels: list[str], effects: np.ndarray, by_std: bool, ax: Any) -> Any:
    """Draw how far each entry moves the metric from its `value`, either way, and give the figure."""
    ax = panels([len(labels)])[0] if ax is None else ax
    rows, step = np.arange(len(labels)), "1 std" if by_std else f"{CHANGE:.0%}"
    ax.set_yticks(rows, labels, **AS_TEXT)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.set_xlabel(f"{name}, to first order (nominal {value:.4g})", **AS_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    if not labels:
        ax.set_xticks([])
        ax.text(0.5, 0.5, f"no change for {step} in any parameter", ha="center", va="center", transform=ax.transAxes)
        return shown_once(ax.figure)
    ax.barh(rows, effects, 0.7, left=value, color=_RAISED, label=f"parameter + {step}")
    ax.barh(rows, -effects, 0.7, left=value, color=_LOWERED, label=f"parameter − {step}")
    ax.axvline(value, color="black", linewidth=0.8)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, borderaxespad=0)
    return shown_once(ax.figure)


def plot_poles(model: Function, params: Any, std: Any = None, top: int | None = 6, ax: Any = None) -> Any:
    """Draw a model's poles, with arrows that show how each parameter moves them.

    An arrow is the first-order move when one entry grows by its standard deviation, or by 10% where
    `std` is not given. A repeated pole has no such move: it gets no arrow, and a `DerivativeWarning`.

    Parameters
    ----------
    model
        A function of the parameters, as in `sensitivity`, that returns a system or a state matrix.
    top
        How many entries to show, or None for all. They are ranked by the relative move of any pole.
    ax
        Axes to draw on. Without them, a new figure also has a close-up of the least stable pole.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = plot_poles(lambda c, k: [[0, 1], [-k, -c]], {"c": 1.0, "k": 4.0})
    >>> [text.get_text() for text in figure.axes[1].get_legend().get_texts()]
    ['k', 'c']
    """
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    parameters = Parameters("plot_poles", params, std)
    roots, moves, discrete = parameters.differentiated(model, lambda f: _moves(f, parameters))
    distances = np.abs(roots - discrete)  # From the pole of an integrator.
    influence = np.max(np.abs(moves) / np.where(distances > 0, distances, 1)[:, None], axis=0)
    shown = [i for i in np.argsort(-influence, kind="stable") if influence[i]][: count("plot_poles", top)]
    moves, axes = moves[:, shown], [ax]
    if ax is None:
        figure, axes = pyplot.subplots(1, 2, figsize=(8.4, 3.8), layout="constrained")
        upper = np.flatnonzero(roots.imag >= 0)
        slowest = [upper[np.argmax((np.abs(roots) if discrete else roots.real)[upper])]]
        _draw_moves(axes[1], roots[slowest], moves[slowest], "the least stable pole, close up")
        axes[1].set_aspect("equal", "datalim")
        figure.suptitle(f"How the poles move as each parameter grows by {f'{CHANGE:.0%}' if std is None else '1 std'}")
    arrows = _draw_moves(axes[0], roots, moves, "all poles")
    guide = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
    axes[0].axhline(0, **guide)
    if discrete:
        axes[0].add_artist(pyplot.Circle((0, 0), 1, fill=False, **guide))
        axes[0].update_datalim([(0, 0), (1, 0)])
    else:
        axes[0].axvline(0, **guide)
    # The names go in afterwards, since a legend drops a label that starts with an underscore.
    legend = axes[-1].legend(arrows, ["name"] * len(arrows), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, i in zip(legend.get_texts(), shown, strict=True):
        text.set(text=parameters.labels[i], **AS_TEXT)
    return shown_once(axes[0].figure)


def _draw_moves(ax: Any, roots: np.ndarray, moves: np.ndarray, title: str) -> list[Any]:
    """Mark `roots`, and draw a set of arrows from them for each column of `moves`."""
    arrows = []
    for rank, move in enumerate(moves.T):
        # Earlier arrows are wider, so that those along one line, as at a real pole, all show.
        width = 0.005 + 0.012 * (1 - rank / moves.shape[1])
        style = {"color": f"C{rank}", "width": width, "headwidth": 3, "headlength": 3.5, "headaxislength": 3}
        arrows.append(ax.quiver(*_plane(roots), *_plane(move), angles="xy", scale_units="xy", scale=1, **style))
        ax.update_datalim(np.transpose(_plane(roots + move)))
    ax.plot(*_plane(roots), "kx", markersize=7)
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.set_title(title, fontsize="medium")
    ax.locator_params(nbins=5)
    ax.margins(0.08)
    return arrows


def _plane(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return z.real, z.imag


def _moves(model: Function, parameters: Parameters) -> tuple[np.ndarray, np.ndarray, bool]:
    """The poles; their moves, with a column for each entry; and whether the model is discrete."""
    seen = []

    def poles(leaves: Sequence[Value]) -> Value:
        result = model(leaves)
        sys = read("plot_poles", result) if is_system(result) else None
        A = sys.A if sys else state_matrix("plot_poles", *reals("plot_poles", A=result))
        roots = spectrum("plot_poles", A)
        seen.append((np.array(peek(roots)), sys is not None and is_discrete(sys)))
        return roots

    blocks = jacobian(poles, mode="forward")(parameters.leaves)
    roots, discrete = seen[0]
    if not len(roots):
        raise ArgumentError("plot_poles: the model is a static gain, and has no poles.")
    slopes = np.hstack([block.reshape(len(roots), -1) for block in blocks])
    return roots, np.nan_to_num(slopes) * parameters.steps(), discrete
