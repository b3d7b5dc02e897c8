# To an editor this module is NumPy: it has the same names, with the same signatures.
from numpy import *  # noqa: F403
from numpy import __version__ as __version__
