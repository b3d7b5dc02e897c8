"""Roots, fixed points, ODEs and integrals: SciPy solves them, and owlad differentiates the solution."""

from owlad.solvers.odes import odeint
from owlad.solvers.quadrature import quad
from owlad.solvers.roots import fixed_point, root

__all__ = ["fixed_point", "odeint", "quad", "root"]
