"""The forms of `scipy.interpolate`.

An interpolant that is made from traced data is a `StandIn` with SciPy's attributes. Its methods read only those, and so
also serve SciPy's own objects at traced points.
"""

from owlad.scipy.forms.interpolate import bsplines, cubics, fitpack, grids, interp1d, piecewise  # noqa: F401
