"""Make a transfer function from coefficients or from any system, and hand a system to python-control."""

import functools
from functools import partial
from typing import Any

import numpy as np

from owlad.control.arguments import block, same_count
from owlad.control.lti import blocks
from owlad.control.lti.balancing import balanced
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.coefficients import from_coefficients, from_roots
from owlad.control.lti.coincidences import while_zero
from owlad.control.lti.determinants import pencil_polynomial
from owlad.control.lti.factors import Polynomial, Product, Ratio, constant, value_at, vanishes
from owlad.control.lti.operands import Part, own, parts_of, sized, timebase
from owlad.control.lti.plans import States
from owlad.control.lti.poles import eigenvalues
from owlad.control.lti.statespace import is_discrete, is_system, matrices, sample_time
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.control.lti.zero_search import search
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.extras import require
from owlad.maths.ops.comparisons import detach
from owlad.tracing.doubts import untraced
from owlad.tracing.traced import Traced


def tf(num: Any, den: Any = None, dt: Any = 0) -> TransferFunction:
    """The transfer function num(s) / den(s), which may be improper.

    Parameters
    ----------
    num, den
        Coefficients from the highest power down, which may be traced. With several inputs or outputs,
        ``num[i][j]`` has those from input j to output i. Without `den`, `num` is "s" or "z" for the variable itself,
        or any system, or a table of single loops and numbers.
    dt
        As in `ss`.

    Examples
    --------
    >>> s = tf("s")
    >>> (3 + 2 / s) * tf([1], [2, 6, 4])
          3 s + 2
    -------------------
    2 s^3 + 6 s^2 + 4 s
    >>> tf([1], [2, 6, 4]).A
    array([[-3., -2.],
           [ 1.,  0.]])
    """
    dt = sample_time("tf", dt)
    if isinstance(num, str):
        return _variable(num, den, dt)
    if den is not None:
        return TransferFunction(from_coefficients("tf", num, den), dt)
    if dt is None or dt != 0:
        raise ArgumentTypeError("tf: a system brings its own sample time. To sample it, use c2d.")
    return as_transfer_function("tf", own("tf", num)) if is_system(num) else _table(num)


def _variable(letter: str, den: Any, dt: Value) -> TransferFunction:
    variable = TransferFunction(((Ratio((Polynomial(np.array([1.0, 0.0])),), ()),),), dt)
    if letter not in ("s", "z") or den is not None or (letter == "s" and is_discrete(variable)):
        raise ArgumentError("tf: write tf('s') for continuous time, or tf('z', dt=0.1) for discrete time.")
    return TransferFunction(variable.entries, True) if letter == "z" and not is_discrete(variable) else variable


def _table(rows: Any) -> TransferFunction:
    kinds = list, tuple, np.ndarray, Traced
    if not (isinstance(rows, kinds) and len(rows) and all(isinstance(row, kinds) and np.iterable(row) for row in rows)):
        raise ArgumentTypeError("tf: call it as tf(num, den), tf('s'), tf(sys) or tf([[G11, G12], [G21, G22]]).")
    parts = [sized(part, np.eye(1)) for part in parts_of("tf", tuple(x for row in rows for x in row))]
    if len({len(row) for row in rows}) > 1 or not all(part.issiso() for part in parts):
        raise ShapeError("tf: a table needs rows of one length, of numbers and of systems with one input and output.")
    timed = functools.reduce(lambda x, y: x if timebase("tf", x, y) is x.dt else y, parts)
    entries = iter(as_transfer_function("tf", part).entries[0][0] for part in parts)
    return TransferFunction(tuple(tuple(next(entries) for _ in row) for row in rows), timed.dt)


def as_transfer_function(name: str, sys: Part, trim: bool = False) -> TransferFunction:
    """A system of owlad's as a transfer function. It keeps its states, and an entry has all its poles or is zero.

    With `trim`, traced numerators lose their leading zeros, so that they can be divided by.
    """
    if isinstance(sys, TransferFunction):
        return sys
    if not sys.D.size:
        raise ShapeError(f"{name}: a transfer function needs an input and an output, but this has {sys.shape}.")
    if len(sys.A):
        scaled = balanced(sys)
        poles, origin = eigenvalues(name, detach(scaled.A))[0], int(is_discrete(sys))
        den = characteristic(name, scaled.A, poles, origin)

        def entry(i: int, j: int) -> Ratio:
            single = blocks.picked(matrices(scaled), [i], [j])
            num = _numerator(name, single, den, poles, origin, trim)
            return Ratio(num, () if vanishes(num) else den)

    else:

        def entry(i: int, j: int) -> Ratio:
            return constant(sys.D[i, j])

    entries = tuple(tuple(entry(i, j) for j in range(sys.ninputs)) for i in range(sys.noutputs))
    own_copy = tuple(x if isinstance(x, Traced) else np.array(x) for x in matrices(sys))
    return TransferFunction(entries, sys.dt, partial(_same_states, own_copy))


def _same_states(system: Any, name: str, states: States) -> Matrices:
    return system


def characteristic(name: str, A: Value, poles: Value, origin: int) -> Product:
    """det(sI − A). If it is traced, it is one polynomial in s − origin."""
    if not isinstance(A, Traced):
        return from_roots(name, [], poles, 1).den
    coefficients = pencil_polynomial(A - origin * np.eye(len(A), dtype=A.dtype), len(A), poles - origin)
    return (Polynomial(np.concatenate([np.ones(1, A.dtype), coefficients[1:]]), origin or None),)


def _numerator(name: str, system: Matrices, den: Product, poles: Value, origin: int, trim: bool) -> Product:
    A, B, C, D = system
    n, (zeros, count, rank) = len(A), search(*system, discrete=bool(origin))
    if not any(isinstance(x, Traced) for x in system):
        monic = from_roots(name, zeros[:count], [], A.dtype.type(1)).num[1:]
        return (
            constant(bool(rank) * _gain(system, monic, den, np.concatenate([poles, zeros[:count]]), origin)).num + monic
        )
    # The poles set the scale if there are too few zeros to do so.
    roots = np.where(np.arange(n) < count, zeros - origin, np.where(count, np.inf, poles - origin))
    pencil = block([[A - origin * np.eye(n, dtype=A.dtype), B], [-C, -D]])
    num = pencil_polynomial(pencil, n, roots)
    absent = np.arange(n, -1, -1) > np.where(rank, count, -1)
    num = num - np.where(absent, detach(num), 0)  # What is there is rounding, but its derivative need not be.
    if trim:
        first = n - same_count(name, "their number of zeros", count)
        message = f"{name}: the divisor's relative degree changes with the parameters here, so there is no derivative."
        rate = np.max(np.abs(poles - origin))
        terms = num * np.where(rate > 0, rate, 1) ** np.arange(n, -1, -1).astype(A.dtype)
        num = while_zero(num[first:], terms[:first], terms[first:], message)
    return (Polynomial(num[1:] if blocks.is_zero(D) and not trim else num, origin or None),)


def _gain(system: Matrices, num: Product, den: Product, roots: np.ndarray, origin: int) -> Value:
    """The factor k in k·num / den, from the response at the point where the fewest digits cancel."""
    A, B, C, D = system
    sizes = np.abs(roots - origin)
    decades = 10 ** np.unique(np.rint(np.log10(sizes[sizes > 1e-13 * sizes.max()]))) if sizes.any() else np.ones(1)
    points = origin + decades * (0.57 + 0.89j)
    states = np.linalg.solve(points[:, None, None] * np.eye(len(A)) - A, B[None])
    values, terms = (C @ states + D)[:, 0, 0], (np.abs(C) @ np.abs(states) + np.abs(D))[:, 0, 0]
    best = np.argmax(np.abs(values) / np.where(terms > 0, terms, 1))
    return (values[best] * value_at(den, points[best]) / value_at(num, points[best])).real.astype(A.dtype)


@method
def to_control(sys: Part) -> Any:
    """The system as a `StateSpace` or a `TransferFunction` of python-control's."""
    library, sys = require("control", "test", "to_control"), own("to_control", sys)

    def plain(x: Any) -> Any:
        message = "to_control: python-control cannot hold a traced value. Make the system from plain numbers."
        return [*map(plain, x)] if isinstance(x, list) else untraced(x, message)

    if isinstance(sys, TransferFunction):
        return library.tf(plain(sys.num), plain(sys.den), plain(sys.dt))
    return library.ss(*(np.array(plain(x)) for x in matrices(sys)), plain(sys.dt))
