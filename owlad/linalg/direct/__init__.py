"""Factorisations, and the solves and determinants that use them."""
