"""Connect systems. The result is a transfer function if all the parts are, and otherwise a `StateSpace`."""

import functools
from functools import partial
from typing import Any

import numpy as np

from owlad.control.arguments import every_item, real
from owlad.control.lti import blocks
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.conversions import as_transfer_function
from owlad.control.lti.factors import Grid, Ratio, constant, degree, lead, nearly_opposite, plus, product, total
from owlad.control.lti.improper import with_derivatives
from owlad.control.lti.operands import Part, dtype_of, is_proper, parts_of, realised, sized, static, timebase
from owlad.control.lti.plans import States
from owlad.control.lti.realised import keeping_ratios
from owlad.control.lti.statespace import StateSpace, is_sampled, publish
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError


@keeping_ratios
def series(*systems: Any) -> Part:
    """The systems in a chain, each feeding the next: ``series(G1, G2)`` is ``G2 * G1``.

    A matrix is a static gain, and a number scales every channel.

    Examples
    --------
    >>> from owlad.control import tf
    >>> series(3, tf([1], [1, 2]))
      3
    -----
    s + 2
    """
    parts = parts_of("series", systems)
    result = sized(parts[0], np.eye(next((part.ninputs for part in parts if isinstance(part, Part)), 1)))
    for part in parts[1:]:
        result = chained("series", result, sized(part, np.eye(result.noutputs)))
    return finished(result)


@keeping_ratios
def parallel(*systems: Any) -> Part:
    """The sum of systems that share their input. A number is added to every entry.

    Examples
    --------
    >>> from owlad.control import dcgain, tf
    >>> print(dcgain(parallel(3, tf([1], [1, 2]))))
    3.5
    """
    parts = parts_of("parallel", systems)
    shape = next((part.shape for part in parts if isinstance(part, Part)), (1, 1))
    return finished(functools.reduce(partial(added, "parallel"), [sized(part, np.ones(shape)) for part in parts]))


@method
@keeping_ratios
def append(*systems: Any) -> Part:
    """The systems side by side, each with its own inputs and outputs.

    Examples
    --------
    >>> from owlad.control import dcgain, tf
    >>> dcgain(append(3, tf([1], [1, 2])))
    array([[3. , 0. ],
           [0. , 0.5]])
    """
    parts = [sized(part, np.eye(1)) for part in parts_of("append", systems)]
    return finished(functools.reduce(partial(appended, "append"), parts))


@method
@keeping_ratios
def feedback(sys1: Any, sys2: Any = 1, sign: int = -1) -> Part:
    """The loop y = G1·u with u = r + sign·G2·y, as a system from r to y.

    A matrix is a static gain, and a number is that multiple of the identity.

    Examples
    --------
    >>> from owlad.control import tf
    >>> feedback(tf([1], [1, 0]), 5)
      1
    -----
    s + 5
    """
    forward, back = parts_of("feedback", (sys1, sys2))
    forward = sized(forward, np.eye(back.noutputs if isinstance(back, Part) else 1))
    back = sized(back, np.eye(forward.noutputs))
    if back.shape != forward.shape[::-1]:
        raise ShapeError(
            f"feedback: the forward path has (outputs, inputs) = {forward.shape}, so the return path must have "
            f"{forward.shape[::-1]}, not {back.shape}."
        )
    dt, sign = timebase("feedback", forward, back), cast(real("feedback", "sign", sign), dtype_of(forward))
    close = partial(blocks.closed, "feedback", sign=sign)
    if is_proper(forward) and is_proper(back):
        if not (forward.issiso() and _are_ratios(forward, back)):
            return finished(StateSpace(*close(*realised("feedback", (forward, back))), dt))
    elif not (forward.issiso() and _are_ratios(forward, back)):
        if is_proper(forward) and (pair := _absorbed("feedback", forward, back, dt)):
            return finished(StateSpace(*blocks.picked(close(*pair), slice(forward.noutputs), slice(None)), dt))
        if not forward.issiso():
            realised("feedback", (forward, back))  # This raises the error for an improper system.
    first, second = (as_transfer_function("feedback", part) for part in (forward, back))
    return _joined(((_loop(first.entries[0][0], second.entries[0][0], sign),),), dt, close, first, second)


def _loop(forward: Ratio, back: Ratio, sign: Value) -> Ratio:
    opened, returned = forward.den + back.den, constant(-sign).num + forward.num + back.num
    if degree(opened) == degree(returned) and np.any(every_item(nearly_opposite(lead(opened), lead(returned)))):
        raise blocks.ill_posed("feedback")
    return Ratio(forward.num + back.den, plus(opened, returned))


@method
@keeping_ratios
def lft(sys1: Any, sys2: Any, nu: int = -1, ny: int = -1) -> Part:
    """The linear fractional transformation: a loop through part of each system, with positive feedback.

    The last `ny` outputs of `sys1` feed the first inputs of `sys2`, whose first `nu` outputs feed the last inputs of
    `sys1`. By default, these are as many as there can be. The other inputs and outputs are those of the result.

    Examples
    --------
    >>> from owlad.control import ss
    >>> lft(ss(0, [1, 1], [1, 1], 0), -3).A
    array([[-3.]])
    """
    upper, lower = (sized(part, np.eye(1)) for part in parts_of("lft", (sys1, sys2)))
    (p1, m1), (p2, m2) = upper.shape, lower.shape
    nu, ny = min(m1, p2) if nu == -1 else nu, min(p1, m2) if ny == -1 else ny
    if nu not in range(min(m1, p2) + 1) or ny not in range(min(p1, m2) + 1):
        raise ArgumentError(
            f"lft: systems with (outputs, inputs) = {upper.shape} and {lower.shape} allow nu from 0 to {min(m1, p2)} "
            f"and ny from 0 to {min(p1, m2)}, not {nu=} and {ny=}."
        )
    dt, both = timebase("lft", upper, lower), blocks.stacked(*realised("lft", (upper, lower)))
    wiring = np.zeros((m1 + m2, p1 + p2), both[0].dtype)
    wiring[m1 - nu : m1, p1 : p1 + nu], wiring[m1 : m1 + ny, p1 - ny : p1] = np.eye(nu), np.eye(ny)
    loop = blocks.closed("lft", both, blocks.static(wiring), 1)
    free = [np.flatnonzero(~wiring.any(axis=axis)) for axis in (0, 1)]
    return finished(StateSpace(*blocks.picked(loop, *free), dt))


def chained(name: str, first: Part, second: Part, keep_states: bool = True) -> Part:
    """`first` feeding `second`. With `keep_states`, the realisation of a transfer function is that of its parts."""
    if first.noutputs != second.ninputs:
        raise ShapeError(
            f"{name}: a system with {first.noutputs} output(s) cannot feed one with {second.ninputs} input(s)."
        )
    dt = timebase(name, first, second)
    if not _are_ratios(first, second):
        if is_proper(first) and is_proper(second):
            return StateSpace(*blocks.chain(*realised(name, (first, second))), dt)
        if is_proper(first) and (pair := _absorbed(name, first, second, dt)):
            return StateSpace(*blocks.chain(*pair), dt)
        if is_proper(second) and (pair := _absorbed(name, second, first, dt, transposed=True)):
            return StateSpace(*blocks.dual(blocks.chain(*pair)), dt)
    first, second = as_transfer_function(name, first), as_transfer_function(name, second)
    columns = list(zip(*first.entries, strict=True))
    entries = tuple(tuple(functools.reduce(total, map(product, row, c)) for c in columns) for row in second.entries)
    return _joined(entries, dt, blocks.chain if keep_states else None, first, second)


def added(name: str, first: Part, second: Part, keep_states: bool = True) -> Part:
    """The sum. `keep_states` is as in `chained`."""
    if first.shape != second.shape:
        raise ShapeError(
            f"{name}: the systems' (outputs, inputs) must be the same, not {first.shape} and {second.shape}."
        )
    dt = timebase(name, first, second)
    if not _are_ratios(first, second) and is_proper(first) and is_proper(second):
        return StateSpace(*blocks.summed(*realised(name, (first, second))), dt)
    first, second = as_transfer_function(name, first), as_transfer_function(name, second)
    add = partial(total, share=not keep_states)
    entries = tuple(tuple(map(add, *rows)) for rows in zip(first.entries, second.entries, strict=True))
    return _joined(entries, dt, blocks.summed if keep_states else None, first, second)


def appended(name: str, first: Part, second: Part) -> Part:
    """The two side by side."""
    dt = timebase(name, first, second)
    if not _are_ratios(first, second) and is_proper(first) and is_proper(second):
        return StateSpace(*blocks.stacked(*realised(name, (first, second))), dt)
    first, second = as_transfer_function(name, first), as_transfer_function(name, second)
    zero = (constant(np.zeros((), dtype_of(first))),)
    rows = *(row + zero * second.ninputs for row in first.entries), *(zero * first.ninputs + x for x in second.entries)
    return _joined(rows, dt, blocks.stacked, first, second)


def finished(result: Part) -> Part:
    """A result to return to the user."""
    return result if isinstance(result, TransferFunction) else publish(result)


def _are_ratios(*parts: Part) -> bool:
    return all(isinstance(part, TransferFunction) for part in parts)


def _joined(entries: Grid, dt: Value, connect: Function | None, *parts: Part) -> TransferFunction:
    is_realisable = connect is not None and all(map(is_proper, parts))
    return TransferFunction(entries, dt, partial(_connected, connect, parts) if is_realisable else None)


def _connected(connect: Any, parts: tuple[Part, ...], name: str, states: States) -> Matrices:
    return connect(*realised(name, parts, states))


def _absorbed(name: str, plant: Part, improper: Any, dt: Value, transposed: bool = False) -> tuple[Any, Any] | None:
    """`with_derivatives` for a proper and an improper system, or for their transposes."""
    system, _ = realised(name, (plant, static(np.zeros((1, 1), dtype_of(improper)))))
    if transposed:
        return with_derivatives(name, blocks.dual(system), tuple(zip(*improper.entries, strict=True)), is_sampled(dt))
    return with_derivatives(name, system, improper.entries, is_sampled(dt))
