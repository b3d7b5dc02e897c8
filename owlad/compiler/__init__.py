"""Record a function as a graph, read it as source, or run it as native code."""

from owlad.compiler.api.branches import cond
from owlad.compiler.api.jit import jit
from owlad.compiler.api.loops import fori_loop, scan, while_loop
from owlad.compiler.api.trace import Graph, trace
from owlad.compiler.emit.python_statements import kernel
from owlad.compiler.flow import checkpoints as _checkpoints  # noqa: F401 (These two fill in HOOKS.)
from owlad.compiler.plain import hooks as _hooks  # noqa: F401
from owlad.former_names import keep_former_names

__all__ = ["Graph", "cond", "fori_loop", "jit", "kernel", "scan", "trace", "while_loop"]

keep_former_names(__name__)
