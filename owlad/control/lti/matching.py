"""Sample a transfer function by moving each pole and each zero from s to exp(s·Ts)."""

import numpy as np

from owlad import linalg
from owlad.control.arguments import block, every_item
from owlad.control.lti.balancing import balanced
from owlad.control.lti.conversions import as_transfer_function, characteristic
from owlad.control.lti.factors import Product, Ratio, constant, lead
from owlad.control.lti.operands import Part
from owlad.control.lti.poles import eigenvalues
from owlad.control.lti.statespace import read
from owlad.control.lti.transfer import TransferFunction
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.comparisons import detach


def matched(sys: Part, dt: Value) -> TransferFunction:
    """The sampled system that has the same response as ω goes to 0. As in python-control, no zero is added."""
    if not sys.issiso():
        raise ShapeError(f"c2d: method='matched' is for one input and one output, not {sys.shape}. Use 'zoh'.")
    sys = as_transfer_function("c2d", sys, trim=True)
    entry, step = sys.entries[0][0], cast(dt, sys._dtype)
    (top, num), (bottom, den) = _matched(entry.num, step), _matched(entry.den, step)
    return TransferFunction(((Ratio(constant(top / bottom).num + num, den),),), dt)


def _matched(factors: Product, step: Value) -> tuple[Value, Product]:
    """A gain and monic factors. Each s − p becomes (z − exp(pT)) / (T·φ(pT)), with φ(x) = (eˣ − 1) / x."""
    gain = cast(lead(factors), step.dtype)
    result: Product = ()
    for factor in (x for x in factors if x.degree):
        if np.any(every_item(lead((factor,)) == 0)):
            raise ArgumentError(
                "c2d: a leading coefficient is zero, so a root is infinite, and method='matched' cannot move it. "
                "Leave that coefficient out, or use 'zoh'."
            )
        # A matrix stands for the roots, which have no derivative if they are repeated.
        A = balanced(read("c2d", TransferFunction(((Ratio((), (factor,)),),)))).A * step
        n, zero = len(A), np.zeros(A.shape, A.dtype)
        flow = linalg.expm(block([[A, np.eye(n, dtype=A.dtype)], [zero, zero]]))
        gain = gain / np.linalg.det(step * flow[:n, n:])
        result += characteristic("c2d", flow[:n, :n], np.exp(eigenvalues("c2d", detach(A))[0]), 1)
    return gain, result
