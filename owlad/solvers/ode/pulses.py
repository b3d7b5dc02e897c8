"""Find the smooth pulses in time that a function's graph holds, such as a narrow Gaussian, so that no step spans one.

Their tails are too small for error control to notice. So the part of the graph that depends on the time alone is
sampled. That also shows a pulse whose factor is 0, which acts only on a derivative.
"""

import math

import numpy as np

from owlad.compiler.graph.nodes import Listing, Node
from owlad.core.spec import Values
from owlad.solvers.problem import mapped
from owlad.solvers.recorded.graphs import following
from owlad.solvers.switches.hidden import holds_ops

SAMPLES = 2048

_THIN_TAILED = {"exp", "exp2", "exp10", "cosh", "tanh", "sigmoid", "erf", "erfc", "ndtr"}
_MOST_ENTRIES = 256


def signals_in(listing: Listing) -> Listing | None:
    """The graph of whatever may be a pulse, in that of ``f(t, y, *parameters)``."""
    timed = following(listing, listing.inputs[:1])
    costly = [x for x in listing.nodes if x in timed and (holds_ops(x) or math.prod(x.shape or ()) > _MOST_ENTRIES)]
    timed -= following(listing, [listing.inputs[1], *costly])
    signals = timed & following(listing, [x for x in timed if x.spec.label in _THIN_TAILED])
    outputs = [x for x in listing.nodes if x in signals and x.dtype is not None and x.dtype.kind in "fc"]
    needed: set[Node] = set(outputs)
    for node in reversed(listing.nodes):
        needed.update(node.args if node in needed else ())
    return listing._replace(nodes=[x for x in listing.nodes if x in needed], outputs=outputs) if outputs else None


def longest_step(signals: Listing, times: np.ndarray, y: np.ndarray, parameters: Values) -> float:
    """Half the width, at half its height, of the briefest pulse that begins and ends between the `times`."""
    values = [np.linspace(times[0], times[-1], SAMPLES), y, *parameters]
    try:
        samples = mapped(lambda *xs: signals.run(xs), values, [i == 0 for i in range(len(values))])
    except (ArithmeticError, LookupError, ValueError):  # The graph need not hold for all of those times.
        return np.inf
    heights = np.abs(np.concatenate([x.reshape(SAMPLES, -1).T for x in samples]))
    is_high = heights > np.fmax.reduce(heights, 1, keepdims=True) / 2
    rows, edges = np.nonzero(is_high[:, 1:] != is_high[:, :-1])
    widths = np.diff(edges)[(rows[1:] == rows[:-1]) & ~is_high[rows, edges][:-1]]
    return widths.min() * abs(times[-1] - times[0]) / (2 * SAMPLES) if widths.size else np.inf
