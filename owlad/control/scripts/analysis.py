"""Poles, zeros, gains, margins and norms of python-control's linear systems."""

from typing import Any

import control as ct
import numpy as np
from control import freqplot

from owlad import control, linalg
from owlad.arrays.handles import hold
from owlad.control.scripts.covering import covers, is_plain, known_snapshot
from owlad.control.scripts.systems import own
from owlad.core.spec import Value
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles, kept


@covers(ct.StateSpace.poles, ct.TransferFunction.poles)
def _poles(self: Any) -> Value:
    return hold(control.poles(own(self)))


@covers(ct.StateSpace.horner)
def _evaluate(self: Any, x: Any, warn_infinite: bool = True) -> Value:
    A, B, C, D = map(doubles, (self.A, self.B, self.C, self.D))
    points = np.atleast_1d(doubles(x)).astype(complex)[:, None, None]
    values = D + (C @ linalg.linsolve(points * np.eye(len(A)) - A, B) if len(A) else 0 * points)
    return kept(np.moveaxis(values, 0, -1))


@covers(ct.StateSpace.dcgain, ct.TransferFunction.dcgain)
def _dcgain(self: Any, warn_infinite: bool = False) -> Value:
    return hold(control.dcgain(own(self)))


@covers(ct.margin)
def _margin(sys: Any) -> Any:
    return hold(control.margin(own(sys)))


@covers(freqplot._default_frequency_range)
def _default_frequencies(syslist: Any, *args: Any, **kw: Any) -> Value:
    """They span whole decades, and so do not move with the poles. In discrete time they may end near π / dt."""
    if not all(is_plain(sys.dt) for sys in (syslist if isinstance(syslist, list | tuple) else [syslist])):
        raise unsupported("A frequency response", "a sample time and no frequencies", "Give the frequencies.")
    plain = known_snapshot(syslist, "A frequency response", "frequencies")
    return freqplot._default_frequency_range(plain, *args, **kw)
