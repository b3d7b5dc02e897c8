"""What runs under `traceable` in place of the callables of Python and NumPy. Importing this fills the table."""

from owlad.rewriting.forms import arrays, callbacks, conversions, polynomials, scalar_maths, statistics, wrappers  # noqa: F401
