"""Make python-control's linear systems from traced numbers, convert them, and sample them.

A traced coefficient that happens to be zero is kept, since its derivative need not be zero.
"""

import warnings
from typing import Any

import control as ct
import numpy as np
from control import statesp, xferfcn

from owlad import control
from owlad.arrays.conversion import plain
from owlad.control.lti.blocks import Matrices
from owlad.control.scripts.covering import covers, is_plain, snapshot
from owlad.core.spec import Keywords, Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.rewriting.runtime import redirected, resolve
from owlad.rewriting.stores import note_store
from owlad.scipy.frame.objects import doubles, kept, reals
from owlad.tracing.doubts import out_of_sight


def own(sys: Any) -> Any:
    """A linear system of python-control's, as one of owlad's."""
    if isinstance(sys, ct.TransferFunction):
        return (
            control.tf(sys.num[0][0], sys.den[0][0], sys.dt) if sys.issiso() else control.tf(sys.num, sys.den, sys.dt)
        )
    if isinstance(sys, ct.StateSpace):
        return control.ss(sys.A, sys.B, sys.C, sys.D, sys.dt)
    raise ArgumentTypeError(
        f"With traced values this takes a StateSpace or a TransferFunction, not a {type(sys).__name__}."
    )


def matrices_of(sys: Any) -> Matrices:
    """A, B, C and D of a linear system. Those of a transfer function are plain where they cannot vary."""
    ours = sys if isinstance(sys, ct.StateSpace) else control.ss(own(sys))
    A, B, C, D = map(doubles, (ours.A, ours.B, ours.C, ours.D))
    if ours is not sys:
        ratios = list(zip(sys.num_array.flat, sys.den_array.flat, strict=True))
        if all(len(num) < len(den) or _is_zero(num) for num, den in ratios):
            D = np.zeros(D.shape)
        if len(ratios) == 1:
            A, B = snapshot(A) if is_plain(sys.den_array[0, 0]) else A, snapshot(B)
    return A, B, C, D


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
        first = next((k for k, c in enumerate(given) if not _is_zero(c)), len(given) - 1)
        given = given[first:]
    coefficients = np.atleast_1d(reals("tf", name, given))
    if coefficients.ndim != 1:
        raise ArgumentTypeError(f"tf: the {name} must be a number, a vector, or a list of lists of vectors.")
    return stored(coefficients)


def _is_zero(x: Any) -> bool:
    return is_plain(x) and not np.any(x)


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
        if not _is_zero(tables[0][index]):
            for table, ours in zip(tables, (self.num_array, self.den_array), strict=True):
                ours[index] = ours[index] if is_plain(table[index]) else table[index]


@covers(ct.zpk)
def _zpk(zeros: Any, poles: Any, gain: Any, *args: Any, **kw: Any) -> Any:
    num, den = (np.atleast_1d(np.poly(np.atleast_1d(doubles(roots)))) for roots in (zeros, poles))
    return resolve(ct.TransferFunction)(doubles(gain) * num, den, *args, **kw)


@covers(xferfcn._add_siso)
def _sum_of_ratios(num1: Value, den1: Value, num2: Value, den2: Value) -> tuple[Value, Value]:
    """A numerator of zero adds nothing. Multiplied out, it would give leading coefficients that are traced zeros."""
    terms = [np.polymul(num, den) for num, den in ((num1, den2), (num2, den1)) if not _is_zero(num)]
    return np.polyadd(*terms) if len(terms) == 2 else [*terms, np.zeros(1)][0], np.polymul(den1, den2)


@covers(statesp._convert_to_statespace)
def _as_state_space(sys: Any, use_prefix_suffix: bool = False, method: Any = None) -> Any:
    if not isinstance(sys, ct.TransferFunction):
        return redirected(statesp._convert_to_statespace)(sys, use_prefix_suffix, method)
    A, B, C, D = matrices_of(sys)
    theirs = statesp._convert_to_statespace(snapshot(sys), method=method)
    converted = resolve(ct.StateSpace)(*_scaled_like(theirs, A, B, C), D, sys.dt)
    converted._copy_names(sys, prefix_suffix_name="converted" if use_prefix_suffix else None)
    return converted


def _scaled_like(theirs: Any, A: Value, B: Value, C: Value) -> tuple[Value, Value, Value]:
    """A controllable canonical form in the states of `theirs`, which slycot multiplies by signed powers of ten."""
    if not len(A) and not theirs.nstates:
        return A, B, C
    links = np.concatenate([theirs.B[:1, 0], np.diag(theirs.A, -1)])
    if theirs.issiso() and theirs.nstates == len(A) and links.all():
        scales = np.cumprod(np.sign(links) * 10 ** np.rint(np.log10(np.abs(links))))
        scaled = scales[:, None] * A / scales, scales[:, None] * B, C / scales
        pairs = zip(snapshot(scaled), (theirs.A, theirs.B, theirs.C), strict=True)
        if all(np.abs(x - y).max() <= 1e-6 * np.abs(y).max() for x, y in pairs):
            return scaled
    out_of_sight("a transfer function whose states are not those that python-control would choose")
    return A, B, C


@covers(xferfcn._convert_to_transfer_function)
def as_transfer_function(sys: Any, inputs: int = 1, outputs: int = 1, use_prefix_suffix: bool = False) -> Any:
    """Any linear system, number or matrix as a transfer function."""
    if not isinstance(sys, ct.StateSpace):
        return redirected(xferfcn._convert_to_transfer_function)(sys, inputs, outputs, use_prefix_suffix)
    converted = resolve(ct.TransferFunction)(*_ratios(*matrices_of(sys)), sys.dt)
    if _degrees(converted) != _degrees(xferfcn._convert_to_transfer_function(snapshot(sys))):
        out_of_sight("a transfer function that keeps coefficients or poles which python-control would cancel")
    if use_prefix_suffix:
        converted._copy_names(sys, prefix_suffix_name="converted")
    return converted


def _degrees(sys: Any) -> list[int]:
    return [len(coefficients) for coefficients in (*sys.num_array.flat, *sys.den_array.flat)]


def _ratios(A: Value, B: Value, C: Value, D: Value) -> tuple[Any, Any]:
    """The numerators and denominators of a system in state space."""
    den = np.poly(A) if len(A) else np.ones(1)
    markov, reached = [D], B
    for _ in range(len(A)):
        markov, reached = [*markov, C @ reached], A @ reached
    series = [
        [_polynomial([term[i, j] for term in markov], "numerator") for j in range(len(row))] for i, row in enumerate(D)
    ]
    nums = [[np.convolve(den, entry)[: len(entry)] for entry in row] for row in series]
    return nums, [[den] * len(row) for row in nums]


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
    ours = control.c2d(
        control.ss(*matrices_of(self), self.dt), Ts, method, alpha if method == "gbt" else None, prewarp_frequency
    )
    sampled = resolve(ct.StateSpace)(ours.A, ours.B, ours.C, ours.D, Ts)
    if isinstance(self, ct.TransferFunction):
        sampled = as_transfer_function(sampled)
    if copy_names:
        sampled._copy_names(self, prefix_suffix_name="sampled")
    sampled.update_names(**kw, **({} if name is None else {"name": name}))
    return sampled
