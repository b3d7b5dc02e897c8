"""Definite integrals."""

from owlad.solvers.quadrature.api import quad

__all__ = ["quad"]
