"""Decide whether a call runs again as Python, after its compiled code has raised an error or given a NaN.

Python gives the error its usual traceback, lets the function catch it, and keeps a NaN out of the entries that do not
depend on it. For a long loop, though, that could take minutes.
"""

import numpy as np

from owlad.compiler.api.guards.search import Search
from owlad.compiler.graph.blocks import Adjoint, form_of
from owlad.compiler.graph.nodes import Listing

ERRORS_OF_OPS = ArithmeticError, ValueError, IndexError

Errors = tuple[type[Exception], ...]

_MOST_EAGER_OPS, _UNKNOWN_STEPS = 1_000_000, 1000
_MOST_OPS_FOR_A_TRACEBACK = 100_000


def is_short(listing: Listing) -> bool:
    """Whether Python would run the graph in seconds."""
    return _ops(listing, _UNKNOWN_STEPS) <= _MOST_EAGER_OPS


def final_errors(listing: Listing, search: Search) -> Errors:
    """The errors of a graph that go straight to the caller. They name the user's line themselves."""
    may_be_long = _ops(listing, _MOST_OPS_FOR_A_TRACEBACK) > _MOST_OPS_FOR_A_TRACEBACK
    return (IndexError, np.linalg.LinAlgError) if may_be_long and not search.may_catch() else ()


def _ops(listing: Listing, unknown_steps: int) -> int:
    """About how many ops a graph runs, if each loop with no known bound takes `unknown_steps`."""
    total = len(listing.nodes)
    for form in filter(None, map(form_of, listing.nodes)):
        most = getattr(form.of if type(form) is Adjoint else form, "most", 1)
        total += (unknown_steps if most is None else most) * max(_ops(graph, unknown_steps) for graph in form.graphs)
    return total
