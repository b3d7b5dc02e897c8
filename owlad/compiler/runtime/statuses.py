"""The errors that the statuses of compiled code stand for."""

from owlad.compiler.graph.nodes import GuardError
from owlad.compiler.lowering.routines import FAILED
from owlad.errors import LinAlgError


class RoutineError(LinAlgError):
    """A C routine met a matrix that its op's `ff` may refuse."""


def error_for(status: int) -> Exception:
    """The error for a status that is not 0."""
    if status == FAILED:
        return RoutineError("jit: a matrix is singular, not positive definite or not finite.")
    return GuardError()
