"""Make python-control's linear systems from traced numbers.

A traced coefficient that happens to be zero is kept, since its derivative need not be zero.
"""

import functools
from typing import Any

import control as ct
import numpy as np
from control import xferfcn

from owlad import control
from owlad.arrays.conversion import plain
from owlad.arrays.handles import hold
from owlad.control.scripts.covering import covers, is_plain, is_zero, snapshot
from owlad.core.level import open_levels
from owlad.core.spec import Function, Keywords, Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.rewriting.runtime import redirected, resolve
from owlad.rewriting.stores import journal_of, note_store
from owlad.scipy.frame.objects import doubles, kept, reals
from owlad.tracing.doubts import out_of_sight


def stored(x: Value) -> Value:
    """An array as an attribute of a system."""
    return np.array(plain(x)) if is_plain(x) else kept(x)


def _initialise(kind: Any, self: Any, stand_ins: list[Any], rest: tuple[Any, ...], kw: Keywords) -> None:
    """Let python-control check the shapes and name the signals, on plain numbers. `rest` may hold the sample time."""
    kind.__init__(self, *stand_ins, *snapshot(rest), **snapshot(kw))
    if not is_plain(dt := rest[0] if rest else kw.get("dt")):
        _set(self, "dt", dt)


def _set(sys: Any, name: str, value: Value) -> None:
    note_store(sys, name)
    setattr(sys, name, value)


def _names(sys: Any) -> Keywords:
    names = {"name": sys.name, "inputs": sys.input_labels, "outputs": sys.output_labels, "dt": sys.dt}
    return names if sys.nstates is None else names | {"states": sys.state_labels}


@covers(ct.StateSpace.__init__)
def _make_state_space(self: Any, *args: Any, **kw: Any) -> None:
    if len(args) == 1 and isinstance(other := args[0], ct.StateSpace):
        args, kw = (other.A, other.B, other.C, other.D), _names(other) | kw
    given = [reals("ss", name, x) for name, x in zip("ABCD", args, strict=False)] if len(args) >= 4 else []
    stand_ins = [x[()] if is_plain(x) else np.ones(x.shape) for x in given]
    _initialise(ct.StateSpace, self, stand_ins, args[len(given) :], kw | {"remove_useless_states": False})
    for name, x in zip("ABCD", given, strict=True):
        if x.size and not is_plain(x):
            _set(self, name, kept(x.reshape(getattr(self, name).shape)))


@covers(xferfcn._clean_part)
def _polynomials(data: Any, name: str = "polynomial") -> np.ndarray:
    """A numerator or a denominator as a matrix of objects, each a vector of coefficients."""
    is_matrix = type(data) is np.ndarray and data.dtype.kind == "O" and data.ndim == 2
    is_nested = isinstance(data, list | tuple) and isinstance(data[0], list | tuple)
    rows = data if is_matrix or is_nested or getattr(data, "ndim", 0) == 3 else [[data]]
    if len({len(row) for row in rows}) != 1:
        raise ArgumentError(f"tf: the rows of the {name} differ in length. Give each an entry for each input.")
    table = np.empty((len(rows), len(rows[0])), object)
    for i, j in np.ndindex(table.shape):
        table[i, j] = _polynomial(rows[i][j], name)
    return table


def _polynomial(given: Any, name: str) -> Value:
    if isinstance(given, list | tuple) or (type(given) is np.ndarray and given.ndim == 1):
        first = next((k for k, c in enumerate(given) if not is_zero(c)), len(given) - 1)
        given = given[first:]
    coefficients = np.atleast_1d(reals("tf", name, given))
    if coefficients.ndim != 1:
        raise ArgumentTypeError(f"tf: the {name} must be a number, a vector, or a list of lists of vectors.")
    return stored(coefficients)


@covers(ct.TransferFunction.__init__)
def _make_transfer_function(self: Any, *args: Any, **kw: Any) -> None:
    if len(args) == 1 and isinstance(other := args[0], ct.TransferFunction):
        args, kw = (other.num_array, other.den_array), _names(other) | kw
    if len(args) < 2:
        raise ArgumentTypeError("TransferFunction takes a numerator and a denominator, or another TransferFunction.")
    tables = _polynomials(args[0], "numerator"), _polynomials(args[1], "denominator")
    ones = [[[x if is_plain(x) else np.ones(len(x)) for x in row] for row in table] for table in tables]
    _initialise(ct.TransferFunction, self, ones, args[2:], kw)
    for index in np.ndindex(self.num_array.shape):
        if not is_zero(tables[0][index]):
            for table, ours in zip(tables, (self.num_array, self.den_array), strict=True):
                ours[index] = ours[index] if is_plain(table[index]) else table[index]
    for level in open_levels()[:1]:
        journal_of(level).repairs.append(functools.partial(_settle, self))
    if any(not is_plain(x) and snapshot(x)[0] == 0 for table in tables for x in table.flat):
        out_of_sight("a transfer function that keeps a leading coefficient of zero, which python-control would drop")


def _settle(sys: Any, made_plain: Function) -> None:
    """Leave a transfer function that outlives its transform as a plain call would have left it."""
    for table in (sys.num_array, sys.den_array):
        for index in np.ndindex(table.shape):
            table[index] = made_plain(table[index])


@covers(ct.zpk)
def _zpk(zeros: Any, poles: Any, gain: Any, *args: Any, **kw: Any) -> Any:
    num, den = (np.atleast_1d(np.poly(np.atleast_1d(doubles(roots)))) for roots in (zeros, poles))
    return resolve(ct.TransferFunction)(doubles(gain) * num, den, *args, **kw)


@covers(ct.pade)
def _pade(T: Any, n: int = 1, numdeg: int | None = None) -> tuple[list[Value], ...]:
    return tuple(list(hold(coefficients)) for coefficients in control.pade(T, n, numdeg))


@covers(xferfcn._add_siso)
def _sum_of_ratios(num1: Value, den1: Value, num2: Value, den2: Value) -> tuple[Value, Value]:
    """A numerator of zero adds nothing. Multiplied out, it would give leading coefficients that are traced zeros."""
    terms = [np.polymul(num, den) for num, den in ((num1, den2), (num2, den1)) if not is_zero(num)]
    return np.polyadd(*terms) if len(terms) == 2 else [*terms, np.zeros(1)][0], np.polymul(den1, den2)


@covers(ct.FrequencyResponseData.__init__)
def _make_response(self: Any, *args: Any, **kw: Any) -> None:
    """No spline is fitted, so python-control refuses to evaluate the result between its frequencies."""
    redirected(ct.FrequencyResponseData.__init__)(self, *args, **kw | {"smooth": False})
