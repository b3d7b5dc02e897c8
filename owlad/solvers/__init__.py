"""Roots, fixed points, ODEs and integrals: SciPy solves them, and owlad differentiates the solution."""

from owlad.former_names import keep_former_names
from owlad.solvers.ode.api import odeint
from owlad.solvers.quadrature import quad
from owlad.solvers.roots.api import fixed_point, root

__all__ = ["fixed_point", "odeint", "quad", "root"]

keep_former_names(__name__)
