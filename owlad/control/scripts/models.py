"""A nonlinear or interconnected system as two pure functions of (t, x, u), its `rates` and its `outputs`.

python-control settles the signals of an interconnection by repeating until no value changes. That would stop too soon
for a derivative where the signals are zero. Here the order of evaluation follows from the wiring alone.
"""

import dis
import graphlib
from types import FunctionType
from typing import Any

import control as ct
import numpy as np
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Array
from owlad.control.arguments import every_item
from owlad.control.scripts.covering import is_plain
from owlad.core.level import running
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.rewriting.runtime import resolve
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles, provided
from owlad.tracing.registry import HOOKS
from owlad.transforms.capture.lift import as_user_value
from owlad.transforms.jacobian import jacobian


class AlgebraicLoopError(ArgumentError, RuntimeError):
    """A signal depends on itself, with no state in between. python-control raises a `RuntimeError` for this."""


_LOOP_REMEDY = "Put a state in the loop, such as a fast lag, or close a linear loop with control.feedback."
_STORE_REMEDY = (
    "In python-control that alters the solver's own array, so the result depends on its steps. Work on x.copy(), "
    "and hold a state at a limit by making its rate zero there."
)


def model_of(sys: Any, params: Any, verifies: bool = False) -> Any:
    """The model of `sys`, with `params` in place of its own. If it `verifies`, each evaluation looks for a loop."""
    if "A" in vars(sys) and isinstance(sys, ct.StateSpace):  # A linear interconnection finds its A by linearising.
        return Linear(sys)
    if any(getattr(type(sys), name).__module__ != "control.nlsys" for name in ("_rhs", "_out")):
        raise unsupported(type(sys).__name__, "a `_rhs` or an `_out` of its own", "Make it with control.nlsys.")
    params = {**sys.params, **(params or {})}
    return Network(sys, params, verifies) if isinstance(sys, ct.InterconnectedSystem) else Nonlinear(sys, params)


def _may_be_nonzero(x: Value) -> bool:
    return bool(x.size) and (not is_plain(x) or bool(np.any(x)))


class Model:
    """What every model has, beside its two functions."""

    feeds_through: bool
    """Whether the outputs may depend on the inputs of the same instant."""

    def check(self, t: Value, x: Value, u: Value) -> None:
        """Raise if there is an algebraic loop at this point."""


class Linear(Model):
    """A system in state space."""

    def __init__(self, sys: Any) -> None:
        self.A, self.B, self.C, self.D = map(doubles, (sys.A, sys.B, sys.C, sys.D))
        self.feeds_through = _may_be_nonzero(self.D)

    def rates(self, t: Value, x: Value, u: Value) -> Value:
        return self.A @ x + self.B @ u

    def outputs(self, t: Value, x: Value, u: Value) -> Value:
        if not len(x):
            return self.D @ u
        return self.C @ x + self.D @ u if self.feeds_through else self.C @ x


class Nonlinear(Model):
    """A system that is given by the user's functions."""

    def __init__(self, sys: Any, params: dict[str, Any]) -> None:
        self.name, self.params, self.update, self.output = sys.name, params, sys.updfcn, sys.outfcn
        self.count = sys.noutputs
        self.feeds_through = sys.outfcn is not None and _reads_input(sys.outfcn)

    def rates(self, t: Value, x: Value, u: Value) -> Value:
        return self._call("update", self.update, len(x), t, x, u) if len(x) else x

    def outputs(self, t: Value, x: Value, u: Value) -> Value:
        return x[: self.count] if self.output is None else self._call("output", self.output, self.count, t, x, u)

    def _call(self, role: str, f: Function, count: int | None, *point: Value) -> Value:
        twin = resolve(HOOKS.recorded(f))  # While a graph is recorded, its loops and branches become ops too.
        # As handles, x and u can have traced values stored in them.
        t, x, u = as_user_value(point[0]), *map(Array if running() else as_user_value, point[1:])
        result = doubles(twin(t, x, u, self.params)).reshape(-1)
        if (stored := value_of(x)) is not point[1]:
            message = f"The {role} function of {self.name} changes its state x in place. {_STORE_REMEDY}"
            result = provided(result, ~(np.abs(stored - point[1]) > 0), message)
        if count not in (None, len(result)):
            raise ShapeError(f"The {role} function of {self.name} must give {count} value(s), not {len(result)}.")
        return result


def _reads_input(f: Any) -> bool:
    """Whether ``f(t, x, u, params)`` may read u. One that is a plain function and never names it does not."""
    if type(f) is not FunctionType or f.__code__.co_argcount < 3 or "locals" in f.__code__.co_names:
        return True
    name = f.__code__.co_varnames[2]
    named = [op.argval if type(op.argval) is tuple else (op.argval,) for op in dis.get_instructions(f)]
    return any(type(item) is str and item == name for items in named for item in items)


def _spans(sizes: list[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


Terms = list[tuple[int, Value]]
"""A sum of signals, each given by its place in a list and by the matrix that multiplies it."""


def _terms(matrix: Value, columns: list[slice]) -> Terms:
    return [(j, matrix[:, span]) for j, span in enumerate(columns) if _may_be_nonzero(matrix[:, span])]


def _total(terms: Terms, signals: Any, size: int) -> Value:
    products = [matrix @ signals[j] for j, matrix in terms]
    return sum(products[1:], products[0]) if products else np.zeros(size)


class Network(Model):
    """An interconnection. Its `signals` are the outputs of each of its `parts`, and last its own input."""

    def __init__(self, sys: Any, params: dict[str, Any], verifies: bool) -> None:
        self.name, self.verifies, self.count = sys.name, verifies, sys.noutputs
        self.parts = [model_of(part, params, verifies) for part in sys.syslist]
        self.labels = [f"{part.name}.{label}" for part in sys.syslist for label in part.input_labels]
        self.states = _spans([part.nstates for part in sys.syslist])
        self.widths = [part.ninputs for part in sys.syslist]
        self.heights = [part.noutputs for part in sys.syslist]
        self.wires = doubles(sys.connect_map)
        wiring, shown = np.hstack([self.wires, doubles(sys.input_map)]), doubles(sys.output_map)
        self.sources = [_terms(wiring[rows], _spans([*self.heights, sys.ninputs])) for rows in _spans(self.widths)]
        self.shown = _terms(shown, _spans(self.heights + self.widths))
        self.order, self.may_loop = self._schedule()
        self.feeds_through = any(j >= len(self.parts) or self.parts[j].feeds_through for j, _ in self.shown)

    def _schedule(self) -> tuple[list[int], bool]:
        """The parts in an order that settles their outputs, and whether some had to be repeated."""
        n = len(self.parts)
        needs = np.zeros((n, n + 1), bool)
        for i, part in enumerate(self.parts):
            needs[i, [j for j, _ in self.sources[i]]] = part.feeds_through
        needs = needs[:, :n]
        count, group_of = connected_components(needs, connection="strong")
        earlier = {g: set(group_of[needs[group_of == g].any(axis=0)]) - {g} for g in range(count)}
        order = []
        for g in graphlib.TopologicalSorter(earlier).static_order():
            group = np.flatnonzero(group_of == g).tolist()
            # Parts may feed each other although no signal feeds itself. python-control allows them n + 1 passes.
            order += group * (n + 1 if needs[np.ix_(group, group)].any() else 1)
        return order, len(order) > n

    def _input(self, i: int, signals: list[Value]) -> Value:
        return _total(self.sources[i], signals, self.widths[i])

    def _output(self, i: int, t: Value, x: Value, signals: list[Value]) -> Value:
        part = self.parts[i]
        given = self._input(i, signals) if part.feeds_through else np.zeros(self.widths[i])
        return part.outputs(t, x[self.states[i]], given)

    def _signals(self, t: Value, x: Value, u: Value) -> list[Value]:
        signals = [*map(np.zeros, self.heights), u]
        for i in self.order:
            signals[i] = self._output(i, t, x, signals)
        if self.verifies and self.may_loop:
            message = f"{self.name} has an algebraic loop: its signals do not settle. {_LOOP_REMEDY}"
            for i in range(len(self.parts)):
                change = np.abs(self._output(i, t, x, signals) - signals[i])
                signals[i] = provided(signals[i], ~(change > 0), message)
        return signals

    def rates(self, t: Value, x: Value, u: Value) -> Value:
        signals = self._signals(t, x, u)
        moving = [(i, span) for i, span in enumerate(self.states) if span.stop > span.start]
        rates = [self.parts[i].rates(t, x[span], self._input(i, signals)) for i, span in moving]
        return np.concatenate(rates) if rates else x

    def outputs(self, t: Value, x: Value, u: Value) -> Value:
        signals, n = self._signals(t, x, u), len(self.parts)
        chosen = {j: signals[j] if j < n else self._input(j - n, signals) for j, _ in self.shown}
        return _total(self.shown, chosen, self.count)

    def check(self, t: Value, x: Value, u: Value) -> None:
        signals = self._signals(t, x, u)
        points = [(t, x[span], self._input(i, signals)) for i, span in enumerate(self.states)]
        for part, point in zip(self.parts, points, strict=True):
            part.check(*point)
        if not self.may_loop:
            return
        direct = block_diag(*(_direct_paths(part, *point) for part, point in zip(self.parts, points, strict=True)))
        feeds = _anywhere(self.wires != 0) @ direct  # Entry (i, j) says that input j reaches input i.
        _, group_of = connected_components(feeds, connection="strong")
        in_loop = np.any(feeds & (group_of[:, None] == group_of), axis=1)
        if in_loop.any():
            names = ", ".join(np.compress(in_loop, self.labels))
            raise AlgebraicLoopError(f"{self.name} has an algebraic loop, through {names}. {_LOOP_REMEDY}")


def _anywhere(flags: Value) -> np.ndarray:
    """For a matrix of flags, which are set in any item of a batch."""
    items = every_item(flags)
    return np.asarray(items.any(axis=tuple(range(items.ndim - 2))))


def _direct_paths(part: Any, t: Value, x: Value, u: Value) -> np.ndarray:
    """Which outputs of a part move with which of its inputs, at this point."""
    if not part.feeds_through or not len(u):
        return np.zeros((len(part.outputs(t, x, u)), len(u)), bool)
    slopes = jacobian(lambda u: part.outputs(t, x, value_of(u)), mode="forward")(u)
    return _anywhere(value_of(slopes) != 0)
