"""Record a function as a graph, read it as source, or run it as native code."""

from owlad.compiler.graph import Graph, trace
from owlad.compiler.jitting import jit
from owlad.compiler.numpy_source import kernel

__all__ = ["Graph", "jit", "kernel", "trace"]
