"""Write an op once, as a value and two rules, and get every mode at every order.

This package holds the specs, the builders and the levels. It knows no particular op.
"""

from owlad.builders.build import build_aiso, build_piso, build_siao, build_siso
from owlad.core.spec import Spec

__all__ = ["Spec", "build_aiso", "build_piso", "build_siao", "build_siso"]
