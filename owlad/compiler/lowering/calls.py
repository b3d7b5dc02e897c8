"""What hosted code asks of Python, and the statements that ask. `runtime/callbacks.py` carries these actions out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from owlad.compiler.graph.nodes import CONSTANT, GUARD_TYPE, Node
from owlad.compiler.lowering import c_types
from owlad.compiler.lowering.builder import LoopBuilder
from owlad.compiler.lowering.ir import Buffer, Call, Offset, Ref, Status, contiguous
from owlad.compiler.lowering.program import Program
from owlad.compiler.lowering.scope import Scope
from owlad.core.hooks import Source


@dataclass(eq=False)
class Apply:
    """Run the `ff` of an op that has no C form, and hold its `result`. C gives the offset of each operand.

    An operand is a Ref, a held buffer, or a constant's node. The held buffers in `release` are no longer needed.
    """

    node: Node
    operands: Sequence[Ref | Buffer | Node]
    result: Buffer
    is_read_by_c: bool = False
    release: list[Buffer] = field(default_factory=list)


class Grow(NamedTuple):
    """Give the held `buffers` of a stack room for as many rows as C says."""

    buffers: Sequence[Buffer]


class BadIndex(NamedTuple):
    """Raise the error for an index that is out of range. C gives the index and the length of the axis."""

    axis: int
    source: Source | None


class Failed(NamedTuple):
    """Raise the error that the `ff` of an op gives, now that its routine has failed. The operands are as in `Apply`."""

    node: Node
    operands: Sequence[Ref | Node]


class Poll(NamedTuple):
    """Let Python handle signals, such as Ctrl-C."""


def call(
    program: Program, scope: Scope, action: Any, operands: Sequence[Any], form: str = "{}", given: int = -1
) -> None:
    """Add a statement that carries out `action`, with the operands as its numbers, or with the first `given` of them.

    `form` is the condition on which the program stops, with {} for the call, which is true if Python raises.
    """
    given = len(operands) if given < 0 else given
    numbers = "".join(f", (long)({{{k}}})" for k in range(given))
    text = f'owlad_call(python, {{{len(operands)}}}, "(O{"l" * given})", python->memory{numbers})'
    operands = [*operands, program.action(action)]
    scope.add(Call(form.replace("{}", text), operands, status=Status.RAISED, action=action))


def raise_if(program: Program, scope: Scope, condition: str, operands: Sequence[Any], action: Any) -> None:
    """Carry out an action that raises an error, if `condition` holds."""
    call(program, scope, action, operands, f"OWLAD_RARELY({condition}) && ({{}}, 1)")


def apply(builder: LoopBuilder, node: Node) -> None:
    """Lower a node that Python computes."""
    if node.spec is GUARD_TYPE and node.args[0] not in builder.held:
        return  # What C computes has the recorded type.
    operands = [x if x.spec is CONSTANT else builder.held.get(x) or builder.array(x) for x in node.args]
    result = builder.held[node] = builder.program.numbered("held", node.dtype, node.size)
    if node.dtype in c_types.TYPES:
        # A transposed result, such as LAPACK's, is read where it lies.
        builder.place(
            node, Ref(result, 0, contiguous(node.shape[::-1])[::-1] if node.fortran else contiguous(node.shape))
        )
    offsets = [Offset(x.buffer, x.offset, x.at) for x in operands if type(x) is Ref]
    held = [Offset(x) for x in (*operands, result) if type(x) is Buffer]
    call(builder.program, builder.top, Apply(node, operands, result), offsets + held, given=len(offsets))
