"""The meaning of + − * / **, of indexing and of calling, for systems.

As in python-control, a single loop is repeated to match a larger system: along the diagonal in a product, and in
every entry of a sum.
"""

import functools
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.control.arguments import common_dtype, every_item
from owlad.control.lti import blocks
from owlad.control.lti.balancing import balanced
from owlad.control.lti.connections import added, appended, chained, finished
from owlad.control.lti.conversions import as_transfer_function
from owlad.control.lti.factors import Ratio, quotient, vanishes
from owlad.control.lti.operands import Part, dtype_of, own, parts_of, sized, static, timebase
from owlad.control.lti.realised import keeping_ratios
from owlad.control.lti.responses import factors_at, transfer
from owlad.control.lti.statespace import StateSpace, matrices, read
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, IndexingError, LinAlgError, ShapeError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release


@method
@keeping_ratios
def add(a: Any, b: Any, name: str = "a + b") -> Part:
    """a + b."""
    a, b = parts_of(name, (a, b))
    shape = next((x.shape for x in (a, b) if isinstance(x, Part) and not x.issiso()), (1, 1))
    a, b = (_filled(name, sized(x, np.ones(shape)), shape) for x in (a, b))
    return finished(added(name, a, b, keep_states=shape != (1, 1)))


def _filled(name: str, part: Part, shape: tuple[int, int]) -> Part:
    if part.shape == shape or not part.issiso():
        return part
    ones = np.ones(shape, dtype_of(part))
    return chained(name, chained(name, static(ones[:1]), part), static(ones[:, :1]))


@method
@keeping_ratios
def subtract(a: Any, b: Any) -> Part:
    """a − b."""
    a, b = parts_of("a - b", (a, b))
    return add(a, -b, "a - b")


@method
@keeping_ratios
def multiply(a: Any, b: Any, name: str = "a * b") -> Part:
    """a·b, in which b acts first."""
    a, b = parts_of(name, (a, b))
    a = _repeated(name, a, b.noutputs if isinstance(b, Part) else 1)
    b = _repeated(name, b, a.ninputs)
    return finished(chained(name, b, a, keep_states=not (a.issiso() and b.issiso())))


def _repeated(name: str, part: Any, count: int) -> Part:
    part = sized(part, np.eye(count))
    return functools.reduce(partial(appended, name), [part] * count) if part.issiso() and count else part


@method
@keeping_ratios
def divide(a: Any, b: Any) -> Part:
    """a·b⁻¹."""
    name = "a / b"
    a, b = parts_of(name, (a, b))
    b = sized(b, np.eye(1))
    if isinstance(a, TransferFunction) and isinstance(b, TransferFunction) and a.issiso() and b.issiso():
        return TransferFunction(((quotient(a.entries[0][0], _divisor(name, b)),),), timebase(name, a, b))
    return multiply(a, _inverse(name, b), name)


def _divisor(name: str, sys: TransferFunction) -> Ratio:
    if vanishes(sys.entries[0][0].num):
        raise ArgumentError(f"{name}: the divisor is zero.")
    return sys.entries[0][0]


def _inverse(name: str, sys: Part) -> Part:
    if sys.ninputs != sys.noutputs:
        raise ShapeError(f"{name}: only a square system has an inverse, and this has (outputs, inputs) = {sys.shape}.")
    if sys.issiso() and (isinstance(sys, TransferFunction) or np.any(every_item(sys.D == 0))):
        entry = _divisor(name, as_transfer_function(name, sys, trim=True))
        return TransferFunction(((Ratio(entry.den, entry.num),),), sys.dt)
    try:
        return StateSpace(*blocks.inverted(matrices(read(name, sys))), sys.dt)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(
            f"{name}: D is singular, so the inverse of this system is improper or does not exist. To close a loop, "
            "use feedback."
        ) from error


@method
@keeping_ratios
def power(sys: Any, exponent: Any) -> Part:
    """sysⁿ, for a whole number n."""
    name, sys = "a ** b", own("a ** b", sys)
    is_number = isinstance(exponent, (Real, Traced))
    if not is_number or np.ndim(exponent) or exponent % 1 != 0:
        raise ArgumentError(f"{name}: a system's exponent must be a whole number, not {exponent}.")
    if sys.ninputs != sys.noutputs:
        raise ShapeError(f"{name}: only a square system has powers, and this has (outputs, inputs) = {sys.shape}.")
    if not (count := int(exponent)):
        identity = np.eye(sys.ninputs, dtype=dtype_of(sys))
        unit = StateSpace(*blocks.static(identity), sys.dt)
        return as_transfer_function(name, unit) if isinstance(sys, TransferFunction) else unit
    factors = [sys if count > 0 else _inverse(name, sys)] * abs(count)
    return finished(functools.reduce(partial(multiply, name=name), factors))


@method
@keeping_ratios
def select(sys: Part, index: Any) -> Part:
    """``sys[outputs, inputs]``, each a number, a slice or a list."""
    sys = own("sys[i, j]", sys)
    try:
        picks = [np.atleast_1d(np.arange(size)[part]) for size, part in zip(sys.shape, index, strict=True)]
    except (IndexError, TypeError, ValueError):
        picks = []
    if type(index) is not tuple or not picks or any(pick.ndim != 1 or not pick.size for pick in picks):
        raise IndexingError(
            f"sys[i, j]: {index!r} does not pick outputs and inputs of a system with (outputs, inputs) = {sys.shape}. "
            "Give a number, a slice or a list for each."
        )
    if isinstance(sys, TransferFunction):
        return TransferFunction(tuple(tuple(sys.entries[i][j] for j in picks[1]) for i in picks[0]), sys.dt)
    return finished(StateSpace(*blocks.picked(matrices(sys), *picks), sys.dt))


@method
def evaluate(sys: Part, s: Any) -> Value:
    """The transfer matrix at complex points."""
    sys, points = own("sys(s)", sys), value_of(s)
    points = points if isinstance(points, Traced) else np.asarray(points)
    if points.dtype.kind not in "biufc":
        raise ArgumentTypeError(f"sys(s): s must be a number or an array of them, not a {type(s).__name__}.")
    precision = common_dtype([np.zeros((), dtype_of(sys)), 0 if type(s) in (int, float, complex) else points.real])
    points = cast(points, np.promote_types(precision, np.complex64))
    if isinstance(sys, TransferFunction):
        values = np.divide(*factors_at(sys, points))
    else:
        values = np.moveaxis(_resolved(balanced(sys), points), (-2, -1), (0, 1))
    return release(values[0, 0] if sys.issiso() else values)


def _resolved(sys: StateSpace, points: Value) -> Value:
    try:
        return transfer(points, np.ones((), sys.A.dtype), *matrices(sys))
    except np.linalg.LinAlgError as error:
        raise LinAlgError("sys(s): one of the points is a pole, where the value is infinite. Leave it out.") from error
