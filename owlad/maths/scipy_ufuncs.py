"""`scipy.special`, without the Python wrappers that it puts round its ufuncs when SCIPY_ARRAY_API is set.

A wrapper calls its ufunc, and so it is the ufunc that a traced value sees, and that an op must be registered for.
"""

import inspect
from types import SimpleNamespace

import scipy.special

sp = SimpleNamespace(**{name: inspect.unwrap(getattr(scipy.special, name)) for name in scipy.special.__all__})
