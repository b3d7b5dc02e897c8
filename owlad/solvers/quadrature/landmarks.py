"""The places where a narrow peak is likely: the numbers that an integrand holds, and the zeros of its differences."""

import contextlib
import operator
import types
from typing import Any

import numpy as np
import scipy.optimize

from owlad.compiler.emit import python_function
from owlad.compiler.graph.nodes import GUARD, Listing, Node
from owlad.compiler.graph.passes import without_dead_code
from owlad.core.spec import Function, Values
from owlad.solvers.quadrature.entries import inside
from owlad.solvers.quadrature.survey import DISTANCES, MAX_LANDMARKS, sample
from owlad.solvers.recorded import graph_of
from owlad.solvers.recorded.graphs import following
from owlad.transforms.capture.lift import Lifted
from owlad.transforms.capture.provenance import HoldsFunction

_MAX_ZEROS = 4


class HeldNumbers(Lifted):
    """The plain `numbers` in a function's code, variables and arguments. A narrow peak is often at one of them."""

    def __init__(self, target: Any) -> None:
        self.numbers: list[float] = []
        super().__init__("quad", target)

    def _visit(self, x: Any, depth: int) -> Any:
        for item in x.__code__.co_consts if type(x) is types.FunctionType else [x]:
            self._note(item)
        if type(x).__module__.startswith("scipy.stats."):  # A frozen distribution, which is not searched.
            self._note([*getattr(x, "args", ()), *getattr(x, "kwds", {}).values()])
        return super()._visit(x, depth)

    def _note(self, x: Any) -> None:
        if type(x) in (list, tuple):
            for item in x[:MAX_LANDMARKS]:
                if type(item) in (int, float):
                    self._note(item)
        elif type(x) is float or (type(x) is int and abs(x) < 1e300):
            self.numbers.append(float(x))
        elif issubclass(type(x), (np.generic, np.ndarray)) and x.dtype.kind in "iuf" and x.size <= MAX_LANDMARKS:
            self.numbers += np.ravel(x).tolist()


def zeros_of_terms(f: Function, parameters: Values, low: float, high: float) -> list[float]:
    """Where a sum, a difference or a logarithm inside `f` changes its sign, as x − 1.7 m or log(x) − μ does."""
    listing = graph_of(f, [np.float64(inside(low, high)), *parameters])
    if listing is None or not (nodes := _terms(listing)):
        return []
    unguarded = [node for node in listing.nodes if node.spec is not GUARD]
    graph = python_function.function(without_dead_code(listing._replace(nodes=unguarded, outputs=nodes)))

    def terms(x: float) -> np.ndarray:
        return np.concatenate([np.ravel(y) for y in graph(np.float64(x), *parameters)])

    centres = {0.0, np.clip(0.0, low, high)}
    xs = np.unique(np.clip([centre + side * DISTANCES for centre in centres for side in (-1, 1)], low, high))
    if (table := sample(terms, xs)) is None:
        return []
    zeros = []
    for i, signs in enumerate(np.sign(table).T):
        changes = np.flatnonzero((signs[:-1] != 0) & (signs[:-1] * signs[1:] <= 0))
        for j in changes if len(changes) <= _MAX_ZEROS else ():  # One that oscillates marks no place.
            with contextlib.suppress(ArithmeticError, ValueError):
                zeros.append(
                    scipy.optimize.brentq(lambda x, i=i: terms(x)[i], xs[j], xs[j + 1], xtol=1e-300, disp=False)
                )
    return zeros


def _terms(listing: Listing) -> list[Node]:
    """The nodes whose zeros are wanted. Those that come out of another solver would be slow to search."""
    varying = following(listing, listing.inputs[:1])
    solved = following(listing, [x for x in varying if any(isinstance(y, HoldsFunction) for y in x.kw.values())])
    return [
        node
        for node in listing.nodes
        if node in varying and node not in solved and node.dtype == np.float64 and node.size <= MAX_LANDMARKS
        if node.spec.operator in (operator.add, operator.sub) or node.spec.label in ("log", "log2", "log10")
    ]
