"""Write an op once, as a value and its rules, and get every mode at every order.

The four builders are Owl's, one for each shape of op. `build_op` takes any shape, and `elementwise` and
`linear` are short forms for the commonest kinds. In all of them a forward rule takes ``(cp, ap, at)``, and a
reverse rule ``(ap, cp, ca)``: `c` is the output, `a` the input, and `p`, `t` and `a` mark primal, tangent and adjoint.
"""

from owlad.builders.build import build_aiso, build_op, build_piso, build_siao, build_siso
from owlad.builders.shorthands import elementwise, linear
from owlad.core.spec import Spec

__all__ = ["Spec", "build_aiso", "build_op", "build_piso", "build_siao", "build_siso", "elementwise", "linear"]
