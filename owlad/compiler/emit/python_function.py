"""jit's NumPy backend: a graph as a Python function that is ready to call."""

from typing import Any

import numpy as np

from owlad.compiler.emit.python_blocks import Block
from owlad.compiler.emit.python_statements import Writer
from owlad.compiler.graph.nodes import Listing
from owlad.core.spec import Function


def function(listing: Listing, steps: Function = range) -> Function:
    """The graph as a function from plain values to a list of them. Its loops count with `steps`."""
    scope: dict[str, Any] = {"np": np, "range": steps}
    writer = Writer(listing, scope)
    head = f"def run({', '.join(writer.names[x] for x in listing.inputs)}):"
    lines = [head, *[text for text, _ in Block(writer, listing).lines()]]
    lines.append(f"return [{', '.join(map(writer.operand, listing.outputs))}]")
    exec(compile("\n ".join(lines), "<owlad.jit>", "exec"), scope)
    return scope.pop("run")  # Left in its own globals, it would keep the constants alive in a cycle.
