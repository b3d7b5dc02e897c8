"""Bring the operands of a connection to one form: owlad's own systems, with one dtype and one sample time."""

from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from owlad.control.arguments import common_dtype, every_item, matrix, real
from owlad.control.lti import blocks
from owlad.control.lti.coefficients import from_library
from owlad.control.lti.factors import constant, degree
from owlad.control.lti.plans import States
from owlad.control.lti.statespace import (
    StateSpace,
    check_conversion,
    is_discrete,
    is_system,
    matrices,
    read,
    sample_time_of,
)
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.core.broadcasting import cast
from owlad.core.level import peek
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.tracing.traced import Traced

Part = StateSpace | TransferFunction


@method
def is_operand(x: Any) -> bool:
    """Whether `x` is a system, or could be a gain."""
    return isinstance(x, (Number, np.ndarray, Traced, list, tuple)) or hasattr(type(x), "__array__") or is_system(x)


def own(name: str, sys: Any) -> Part:
    """Any kind of system as one of owlad's. A transfer function stays one."""
    sys = sys._current() if isinstance(sys, TransferFunction) else sys
    if isinstance(sys, TransferFunction):
        return sys
    if is_system(sys) and not hasattr(sys, "A"):
        return TransferFunction(from_library(name, sys), sample_time_of(name, sys))
    return read(name, sys)


def parts_of(name: str, given: tuple[Any, ...]) -> list[Any]:
    """The arguments as systems. A number is left as it is, since its size depends on the others."""
    if not given:
        raise ArgumentTypeError(f"{name}: give at least one system.")
    parts = [own(name, x) if is_system(x) else real(name, "a gain", x) for x in given]
    if any(isinstance(part, StateSpace) for part in parts):
        for part in parts:
            check_conversion(name, part)
    dtype = common_dtype(np.zeros((), dtype_of(p)) if is_system(x) else x for x, p in zip(given, parts, strict=True))
    return [part if isinstance(part, Part) else _gain(name, cast(part, dtype)) for part in parts]


def _gain(name: str, x: Value) -> Any:
    return static(matrix(name, "a gain", x, None, None, "it maps inputs to outputs")) if x.ndim else x


def dtype_of(part: Part) -> np.dtype:
    """The dtype of a system's numbers."""
    return part._dtype if isinstance(part, TransferFunction) else part.D.dtype


def static(gain: Value) -> Part:
    """A matrix as a system."""
    if not gain.size:
        return StateSpace(*blocks.static(gain), None)
    gain = gain if isinstance(gain, Traced) else np.array(gain)
    return TransferFunction(tuple(tuple(map(constant, row)) for row in gain), None, partial(_no_states, gain))


def _no_states(gain: Value, name: str, states: States) -> blocks.Matrices:
    return blocks.static(gain)


def sized(part: Any, pattern: np.ndarray) -> Part:
    """A system as it is, or a number times `pattern`. Where that is 0, so is the result, whatever the number."""
    if isinstance(part, Part):
        return part
    if not pattern.size:
        return static(pattern.astype(part.dtype))
    entries = constant(np.zeros((), part.dtype)), constant(part)
    grid = tuple(tuple(entries[int(x)] for x in row) for row in pattern)
    return TransferFunction(grid, None, partial(_no_states, part * pattern.astype(part.dtype)))


def realised(name: str, parts: tuple[Part, ...], states: States = States.JOINED) -> list[blocks.Matrices]:
    """The matrices of each part, in one dtype."""
    systems = [matrices(read(name, part, states)) for part in parts]
    dtype = np.result_type(*(D.dtype for _, _, _, D in systems))
    return [(cast(A, dtype), cast(B, dtype), cast(C, dtype), cast(D, dtype)) for A, B, C, D in systems]


def is_proper(part: Part) -> bool:
    """Whether the system has a state-space form."""
    return not isinstance(part, TransferFunction) or part._is_proper


def _is_static(part: Part) -> bool:
    if isinstance(part, TransferFunction):
        return not any(degree(entry.num + entry.den) for row in part.entries for entry in row)
    return not len(part.A)


def timebase(name: str, first: Part, second: Part) -> Value:
    """The sample time that two systems share."""
    if first.dt is None or second.dt is None:
        return second.dt if first.dt is None else first.dt
    for one, other in ((first, second), (second, first)):
        if one.dt is other.dt or (_is_static(one) and not is_discrete(one)) or (one.dt is True and is_discrete(other)):
            return other.dt
    if first.dt is True or second.dt is True or np.any(every_item(abs(first.dt - second.dt) > 1e-7 * first.dt)):
        times = " and ".join(f"dt = {peek(x.dt)}" if is_discrete(x) else "continuous time" for x in (first, second))
        raise ArgumentError(f"{name}: the systems have different sample times: {times}. Sample both alike, with c2d.")
    return first.dt if isinstance(first.dt, Traced) else second.dt
