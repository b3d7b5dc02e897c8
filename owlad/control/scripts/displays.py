"""python-control's plots and printouts of traced systems, which show their present values."""

import re
from typing import Any

import control as ct
import numpy as np

from owlad.control.scripts.covering import Withheld, is_traced, public_name, snapshot
from owlad.core.spec import Value
from owlad.rewriting.runtime import resolve
from owlad.scipy.frame.objects import doubles, kept
from owlad.transforms.capture.lift import Lifted

_DISPLAYS = re.compile(
    r"(\w+_)?plot|nyquist_response|root_locus_map|sisotool|__str__|__repr__|_repr_\w+|iosys_repr|connection_table"
)
"""The names of the functions that draw or print."""

_PHASE_PLOTS = "control.phaseplot"


def is_display(original: Any) -> bool:
    """Whether a function draws or prints, or finds the numbers for a drawing."""
    return bool(_DISPLAYS.fullmatch(original.__name__)) or original.__module__ == _PHASE_PLOTS


def displayed(original: Any, /, *args: Any, **kw: Any) -> Any:
    """What such a function gives. In their older forms, plots also give the numbers that they drew."""
    plain_args, plain_kw = snapshot((args, kw))
    if original.__module__ == _PHASE_PLOTS:  # These run the system's functions, which may have captured traced values.
        lifted = Lifted(original.__name__, (plain_args, plain_kw))
        plain_args, plain_kw = lifted.with_values(snapshot(lifted.values))
    result = original(*plain_args, **plain_kw)
    sys = args[0] if args else None
    if type(result) is tuple and isinstance(sys, ct.StateSpace | ct.TransferFunction):
        if original is ct.bode_plot and not is_traced([sys.dt, args[1:], kw]):
            return _bode_data(sys, *result)
        if original is ct.pole_zero_plot:
            return resolve(sys.poles)(), resolve(sys.zeros)()
    if isinstance(result, ct.NyquistResponseData) and _is_fixed(result) and not is_traced([args[1:], kw]):
        result.response = resolve(sys)(result.contour)
        return result
    return _withheld(public_name(original), result)


def _is_fixed(curve: Any) -> bool:
    """Whether a Nyquist contour stays where it is as the poles move: it is the imaginary axis, but near the origin."""
    detours = curve.contour[curve.contour.real != 0]
    return bool(np.all(np.abs(detours) <= 2 * ct.config.defaults["nyquist.indent_radius"]))


def _bode_data(sys: Any, magnitude: np.ndarray, phase: np.ndarray, omega: np.ndarray) -> tuple[Value, ...]:
    response = doubles(resolve(sys.frequency_response)(omega).frdata).reshape(phase.shape)
    turn = np.angle(response * np.exp(-1j * phase))  # From the plot's phase, which is unwrapped.
    return kept(np.abs(response)), kept(phase + turn), omega


def _withheld(name: str, result: Any) -> Any:
    """`result`, with each array of floats in it made an error to compute with."""
    if isinstance(result, tuple | list):
        return type(result)([_withheld(name, part) for part in result])
    if isinstance(result, ct.NyquistResponseData | ct.PoleZeroData):
        vars(result).update({key: _withheld(name, part) for key, part in vars(result).items()})
    is_floats = isinstance(result, np.ndarray) and result.dtype.kind in "fc"
    return Withheld(name, result) if is_floats else result
