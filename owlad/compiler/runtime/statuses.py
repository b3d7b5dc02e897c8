"""The errors that the statuses of compiled code stand for."""

from owlad.compiler.graph.nodes import GuardError
from owlad.compiler.lowering.ir import Status
from owlad.errors import CompileError, IndexingError, LinAlgError


class RoutineError(LinAlgError):
    """A C routine met a matrix that its op's `ff` may refuse."""


def error_for(status: int) -> Exception:
    """The error for a status that is not 0."""
    if status == Status.ROUTINE:
        return RoutineError("jit: a matrix is singular, not positive definite or not finite.")
    if status == Status.INDEX:
        return IndexingError("jit: an index is out of bounds.")
    if status == Status.STACK_FULL:
        return CompileError("jit: a loop saved more steps than its graph allows for.")
    return GuardError()
