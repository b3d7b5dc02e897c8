"""Poles, zeros, gains, margins and norms of python-control's linear systems."""

import warnings
from typing import Any

import control as ct
import numpy as np
from control import freqplot

from owlad import control, linalg
from owlad.arrays.handles import hold
from owlad.control.arguments import every_item
from owlad.control.lti.poles import eigenvalues
from owlad.control.scripts.conventions import among, in_order_of
from owlad.control.scripts.conversions import own
from owlad.control.scripts.covering import covers, is_plain, known_snapshot
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.maths.ops.comparisons import detach
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles, kept


@covers(ct.StateSpace.poles, ct.TransferFunction.poles)
def _poles(self: Any) -> Value:
    return _roots("poles", self)


@covers(ct.StateSpace.zeros, ct.TransferFunction.zeros)
def _zeros(self: Any) -> Value:
    return _roots("zeros", self)


def _roots(kind: str, sys: Any) -> Value:
    """The poles or the zeros, in python-control's order."""
    is_state_space, shape = isinstance(sys, ct.StateSpace), (2, *sys.shape)
    parts = [sys.A, sys.B, sys.C, sys.D] if is_state_space else [*sys.num_array.flat, *sys.den_array.flat]
    arrays = list(map(doubles, parts))

    def find(*plain: np.ndarray) -> Any:
        places = np.arange(len(plain))
        given = plain if is_state_space else [[[plain[k] for k in row] for row in x] for x in places.reshape(shape)]
        return getattr((ct.ss if is_state_space else ct.tf)(*given), kind)()

    if kind == "poles" and not (is_state_space or sys.issiso()):
        of_entries = [doubles(control.poles(control.tf(1, den, sys.dt))) for den in sys.den_array.flat]
        return kept(among(find, arrays, np.concatenate(of_entries)))
    return kept(in_order_of(find, arrays, doubles(getattr(control, kind)(own(sys)))))


@covers(ct.StateSpace.horner)
def _evaluate(self: Any, x: Any, warn_infinite: bool = True) -> Value:
    values = doubles(own(self)(np.atleast_1d(doubles(x))))
    return kept(values.reshape(*self.shape, -1).astype(complex))


@covers(ct.StateSpace.dcgain, ct.TransferFunction.dcgain)
def _dcgain(self: Any, warn_infinite: bool = False) -> Value:
    return hold(control.dcgain(own(self)))


@covers(ct.margin, is_sharper=True)
def _margin(*args: Any) -> Any:
    return hold(control.margin(own(args[0] if len(args) == 1 else args, "margin")))


@covers(ct.stability_margins, is_sharper=True)
def _stability_margins(sysdata: Any, returnall: bool = False, epsw: Any = 0.0, method: str = "best") -> Any:
    return hold(control.stability_margins(own(sysdata, "stability_margins"), returnall, epsw, method))


@covers(ct.disk_margins)
def _disk_margins(L: Any, omega: Any, skew: Any = 0.0, returnall: bool = False) -> Any:
    return hold(control.disk_margins(own(L, "disk_margins"), omega, skew, returnall))


@covers(ct.LTI.bandwidth, is_sharper=True)
def _bandwidth(self: Any, dbdrop: Any = -3) -> Value:
    return hold(control.bandwidth(own(self, "bandwidth"), dbdrop))


@covers(ct.system_norm, is_sharper=True)
def _norm(system: Any, p: Any = 2, tol: Any = 1e-6, print_warning: bool = True, method: Any = None) -> Value:
    """As in python-control, "inf" is the peak gain even of an unstable system. A norm that does not exist is ∞."""
    if p not in (2, "inf"):
        raise ArgumentError(f"norm: p must be 2 or 'inf', not {p!r}.")
    sys, discrete = own(system, "norm"), system.isdtime(strict=True)
    if isinstance(system, ct.TransferFunction) and np.any(_growth(sys, discrete) >= 0):
        sys = control.minreal(sys)  # L / (1 + L) has the poles of L, and as many zeros.
    growth = _growth(sys, discrete)
    if p == "inf" and np.any(growth > 0) and np.all(growth != 0):
        sys = _with_mirrored_poles(control.ss(sys), discrete)
    elif print_warning and np.any(growth >= 0):
        warnings.warn("norm: the system has a pole that is not stable, so the norm is infinite.", stacklevel=2)
    return hold((control.h2_norm if p == 2 else control.hinf_norm)(sys, unstable="inf"))


def _growth(sys: Any, discrete: bool) -> np.ndarray:
    """For each pole, -1 if it is stable, 1 if it is unstable, and 0 if it is on the boundary up to rounding."""
    poles = eigenvalues("norm", detach(doubles(control.ss(sys).A)))[0]
    rates = np.abs(poles) - 1 if discrete else poles.real
    blur = 1e-13 * np.max(np.abs(poles), initial=0)
    return every_item(np.where(rates > blur, 1, np.where(rates < -blur, -1, 0)))


def _with_mirrored_poles(sys: Any, discrete: bool) -> Any:
    """A stable system with the same gain at every frequency: this one, times an all-pass that cancels its poles.

    The regulator of least effort moves each unstable pole to its mirror image, and its return difference is all-pass.
    """
    A, B, C, D = map(doubles, (sys.A, sys.B, sys.C, sys.D))
    weight = np.eye(B.shape[1])
    K, X = map(doubles, (control.dlqr if discrete else control.lqr)(A, B, np.zeros(A.shape), weight)[:2])
    scale = linalg.inv(np.linalg.cholesky(weight + B.T @ X @ B)).T if discrete else weight
    return control.ss(A - B @ K, B @ scale, C - D @ K, D @ scale, sys.dt)


@covers(freqplot._default_frequency_range)
def _default_frequencies(syslist: Any, *args: Any, **kw: Any) -> Value:
    """They span whole decades, and so do not move with the poles. In discrete time they may end near π / dt."""
    if not all(is_plain(sys.dt) for sys in (syslist if isinstance(syslist, list | tuple) else [syslist])):
        raise unsupported("A frequency response", "a sample time and no frequencies", "Give the frequencies.")
    plain = known_snapshot(syslist, "A frequency response", "frequencies")
    return freqplot._default_frequency_range(plain, *args, **kw)
