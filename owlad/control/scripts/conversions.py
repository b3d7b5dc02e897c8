"""Convert python-control's linear systems, to each other and to owlad's, and sample, reduce and close them."""

import warnings
from typing import Any

import control as ct
import numpy as np
from control import statesp, xferfcn

from owlad import control
from owlad.control.arguments import every_item
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.conversions import as_transfer_function
from owlad.control.lti.sections import companion
from owlad.control.scripts.conventions import in_their_states
from owlad.control.scripts.covering import covers, is_zero, snapshot
from owlad.rewriting.runtime import redirected, resolve
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles
from owlad.tracing.doubts import out_of_sight


def own(sys: Any, name: str = "This function") -> Any:
    """A linear system of python-control's, as one of owlad's."""
    if isinstance(sys, ct.TransferFunction):
        return control.tf(sys.num, sys.den, sys.dt)
    if isinstance(sys, ct.StateSpace):
        return control.ss(sys.A, sys.B, sys.C, sys.D, sys.dt)
    raise unsupported(name, f"a {type(sys).__name__}", "Give it a StateSpace or a TransferFunction.")


def _theirs(sys: Any, kind: Any, name: str) -> Any:
    """A linear system of owlad's, as one of python-control's class `kind`, for the function `name`."""
    if not issubclass(kind, ct.TransferFunction):
        return resolve(ct.StateSpace)(sys.A, sys.B, sys.C, sys.D, sys.dt)
    ratio = control.tf(sys)
    entries = [[_trimmed(ratio[i, j], name) for j in range(ratio.ninputs)] for i in range(ratio.noutputs)]
    nums = [[x.num[0][0] / x.den[0][0][0] for x in row] for row in entries]
    dens = [[x.den[0][0] / x.den[0][0][0] for x in row] for row in entries]
    return resolve(ct.TransferFunction)(nums, dens, sys.dt)


def _trimmed(entry: Any, name: str) -> Any:
    """One ratio without the leading zeros of its numerator. Its derivative warns if they do not stay zero."""
    num = entry.num[0][0]
    has_zeros = len(num) > 1 and np.all(every_item(doubles(num)[0] == 0))
    return as_transfer_function(name, control.ss(entry), trim=True) if has_zeros else entry


def matrices_of(sys: Any) -> Matrices:
    """A, B, C and D of a linear system. Those of a transfer function are plain where they cannot vary."""
    ours = sys if isinstance(sys, ct.StateSpace) else control.ss(own(sys))  # This checks that it is proper.
    A, B, C, D = map(doubles, (ours.A, ours.B, ours.C, ours.D))
    if ours is sys:
        return A, B, C, D
    ratios = [(doubles(num), doubles(den)) for num, den in zip(sys.num_array.flat, sys.den_array.flat, strict=True)]
    if len(ratios) == 1:
        A, B, C, D = companion(*ratios[0])
    is_strictly_proper = all(len(num) < len(den) or is_zero(num) for num, den in ratios)
    return A, B, C, np.zeros(D.shape) if is_strictly_proper else D


@covers(statesp._convert_to_statespace)
def _as_state_space(sys: Any, use_prefix_suffix: bool = False, method: Any = None) -> Any:
    if not isinstance(sys, ct.TransferFunction):
        return redirected(statesp._convert_to_statespace)(sys, use_prefix_suffix, method)
    A, B, C, D = matrices_of(sys)
    if method is not None:
        statesp._convert_to_statespace(snapshot(sys), method=method)  # It checks the method.
    converted = resolve(ct.StateSpace)(*in_their_states(sys, method, A, B, C), D, sys.dt)
    converted._copy_names(sys, prefix_suffix_name="converted" if use_prefix_suffix else None)
    return converted


@covers(xferfcn._convert_to_transfer_function)
def _as_ratios(sys: Any, inputs: int = 1, outputs: int = 1, use_prefix_suffix: bool = False) -> Any:
    """An operand's conversion. Its leading zeros stay, so that the derivative is right even if they move."""
    if not isinstance(sys, ct.StateSpace):
        return redirected(xferfcn._convert_to_transfer_function)(sys, inputs, outputs, use_prefix_suffix)
    ratio = control.tf(own(sys))
    converted = resolve(ct.TransferFunction)(ratio.num, ratio.den, sys.dt)
    return _like(xferfcn._convert_to_transfer_function(snapshot(sys), use_prefix_suffix=use_prefix_suffix), converted)


@covers(ct.ss2tf)
def _ss2tf(*args: Any, **kw: Any) -> Any:
    plain = ct.ss2tf(*snapshot(args), **snapshot(kw))
    sys = args[0] if len(args) == 1 else resolve(ct.StateSpace)(*args, **kw)
    return _like(plain, _theirs(own(sys), ct.TransferFunction, "ss2tf"))


def _like(plain: Any, sys: Any) -> Any:
    """`sys`, with the names of the transfer function that python-control gives in its place."""
    degrees = [[len(x) for x in (*each.num_array.flat, *each.den_array.flat)] for each in (plain, sys)]
    if degrees[0] != degrees[1]:
        out_of_sight("a transfer function whose degrees are not those that python-control would give it")
    sys._copy_names(plain)
    return sys


@covers(ct.StateSpace.minreal, ct.TransferFunction.minreal)
def _minreal(self: Any, tol: Any = None) -> Any:
    reduced = _theirs(control.minreal(own(self), tol or None), type(self), "minreal")
    out_of_sight("minreal, whose result has the same response as python-control's but may be written otherwise")
    return reduced


@covers(ct.minimal_realization)
def _minimal_realization(sys: Any, tol: Any = None, verbose: bool = True) -> Any:
    """The states are counted on plain values, since the poles that cancel are often repeated, with no derivative."""
    if verbose:
        ct.minimal_realization(snapshot(sys), snapshot(tol))
    return resolve(sys.minreal)(tol)


@covers(ct.StateSpace.sample, ct.TransferFunction.sample)
def _sample(
    self: Any,
    Ts: Any,
    method: str = "zoh",
    alpha: Any = None,
    prewarp_frequency: Any = None,
    name: Any = None,
    copy_names: bool = True,
    **kw: Any,
) -> Any:
    if prewarp_frequency is not None and method not in ("bilinear", "tustin") and (method != "gbt" or alpha != 0.5):
        warnings.warn(f"c2d: prewarp_frequency is ignored by the method {method!r}.", stacklevel=2)
        prewarp_frequency = None
    continuous = own(self) if method == "matched" else control.ss(*matrices_of(self), self.dt)
    ours = control.c2d(continuous, Ts, method, alpha if method == "gbt" else None, prewarp_frequency)
    sampled = _theirs(ours, type(self), "c2d")
    if copy_names:
        sampled._copy_names(self, prefix_suffix_name="sampled")
    sampled.update_names(**kw, **({} if name is None else {"name": name}))
    return sampled


@covers(ct.StateSpace.feedback)
def _feedback(self: Any, other: Any = 1, sign: Any = -1) -> Any:
    if isinstance(other, ct.InputOutputSystem) and not isinstance(other, ct.StateSpace | ct.TransferFunction):
        return redirected(ct.StateSpace.feedback)(self, other, sign)
    other = resolve(statesp._convert_to_statespace)(other)
    return _theirs(control.feedback(own(self), own(other), sign), ct.StateSpace, "feedback")


@covers(ct.StateSpace.lft)
def _lft(self: Any, other: Any, nu: int = -1, ny: int = -1) -> Any:
    return _theirs(
        control.lft(own(self), own(resolve(statesp._convert_to_statespace)(other)), nu, ny), ct.StateSpace, "lft"
    )
