"""Numerical routines on plain arrays. Nothing here is differentiated."""
