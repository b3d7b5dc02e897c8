"""Record a function as a graph, read it as source, or run it as native code."""

from owlad.compiler.api.jit import jit
from owlad.compiler.api.trace import Graph, trace
from owlad.compiler.emit.python_statements import kernel
from owlad.former_names import keep_former_names

__all__ = ["Graph", "jit", "kernel", "trace"]

keep_former_names(__name__)
