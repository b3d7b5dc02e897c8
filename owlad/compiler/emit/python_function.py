"""jit's NumPy backend: a graph as a Python function that is ready to call."""

from typing import Any

import numpy as np

from owlad.compiler.emit.escaping import note_source
from owlad.compiler.emit.python_blocks import Block
from owlad.compiler.emit.python_statements import Writer
from owlad.compiler.graph.nodes import Listing
from owlad.core.spec import Function

_FIRST_LINE = 3  # The number of the first line that stands for a node.


def function(listing: Listing, steps: Function = range) -> Function:
    """The graph as a function from plain values to a list of them. Its loops count with `steps`."""
    scope: dict[str, Any] = {"np": np, "range": steps}
    writer = Writer(listing, scope)
    head = f"def run({', '.join(writer.names[x] for x in listing.inputs)}):"
    body = list(Block(writer, listing).lines())
    lines = [
        head,
        "try:",
        *[f" {text}" for text, _ in body],
        f" return [{', '.join(map(writer.operand, listing.outputs))}]",
        "except Exception as error:",
        " note_line(error)",
        " raise",
    ]
    sources = {number: node.source for number, (_, node) in enumerate(body, _FIRST_LINE) if node}
    scope["note_line"] = lambda error: note_source(error, sources.get(error.__traceback__.tb_lineno))
    exec(compile("\n ".join(lines), "<owlad.jit>", "exec"), scope)
    return scope.pop("run")  # Left in its own globals, it would keep the constants alive in a cycle.
