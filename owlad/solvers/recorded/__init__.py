"""Record a function that a solver will call many times, and make quick code of its graph."""

from owlad.solvers.recorded.graphs import graph_of, is_recording_for_solver, under_jit
from owlad.solvers.recorded.kernels import fast, kernel

__all__ = ["fast", "graph_of", "is_recording_for_solver", "kernel", "under_jit"]
