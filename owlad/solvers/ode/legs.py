"""Integrate one piece of an ODE's function, on plain numbers, until one of its margins becomes negative."""

import bisect
import contextlib
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.graph.nodes import GuardError
from owlad.core.spec import Function, Value, Values
from owlad.errors import ConvergenceError
from owlad.solvers.ode.forwards import limited
from owlad.solvers.ode.model import Model, as_blocks, as_vector, graph_for
from owlad.solvers.ode.sensitivities import Integration
from owlad.solvers.ode.sensitivity_system import systems_of
from owlad.solvers.problem import Problem, join, split
from owlad.solvers.switches.piecewise import OUT_OF_DOMAIN, Piece, operands_of
from owlad.solvers.switches.scan import Bracket, Scan

MAX_COMPILED = 4
"""The most paths through one function that are compiled under `jit`. Any others would seldom repay the time."""

_STEPS_PER_SCAN = 4  # A multistep method's steps are short, and a scan takes four samples.


class Point(NamedTuple):
    """A plain time and state."""

    t: Value
    y: Value


class _Crossed(Exception):
    """Stops the stepper."""


def method_for(piece: Piece, method: Integration) -> Integration:
    """The method that solves this piece."""
    return method if piece.path.number < MAX_COMPILED else replace(method, compiled=False)


def _on_vectors(like: Value, f: Function) -> Function:
    return lambda t, vector, *operands: [as_vector(f(t, *as_blocks(vector, [like]), *operands))]


def _unchecked() -> None:
    """The op that holds the whole solve has verified the user's function."""


def _problem(method: Integration, f: Function, args: Values) -> Problem:
    return Problem(method, f, 1, 1, tuple(x.ndim for x in args), tuple(range(len(args))), f, _unchecked)


class Functions:
    """A piece's slope and switching values, as quick functions of the time and the state's real vector.

    They are recorded at `start`. `leaves_domain` says whether the piece has been asked for a slope where it has none.
    """

    def __init__(self, piece: Piece, method: Integration, start: Point, parameters: Values) -> None:
        self.piece, self.method, self.leaves_domain = piece, method_for(piece, method), False
        self._path, self._like, self.operands = piece.path, start.y, operands_of(piece, parameters)
        args = [np.array([start.t]), start.y, *self.operands]
        self.model, self._slope = self._recorded(piece.path.strictly, self.method, args)
        self._switches = self._recorded(piece.path.switches, self.method, args)[1]

    def _recorded(self, f: Function, method: Integration, args: Values) -> tuple[Model, Function]:
        derive, first = partial(_on_vectors, self._like), [args[0][0], join([self._like])]
        with contextlib.suppress(*OUT_OF_DOMAIN, GuardError):
            if graph := graph_for(_problem(method, f, args), [args[0][0], *args[1:]], method.compiled):
                return graph, graph.derived("on vectors", derive, first, self.operands)
        return Model(self._path.f), Model(f).eager(derive, self.operands)

    def _slowly(self, f: Function, t: float, vector: np.ndarray) -> np.ndarray:
        return join(f(np.float64(t), *split(vector, [self._like]), *self.operands))

    def own_slope(self, t: float, vector: np.ndarray) -> np.ndarray | None:
        """The piece's slope; None outside its domain."""
        try:
            slope = self._slope(t, vector)[0]
        except (*OUT_OF_DOMAIN, GuardError):
            return None
        return np.array(slope) if np.isfinite(slope).all() else None

    def slope(self, t: float, vector: np.ndarray) -> np.ndarray:
        if (slope := self.own_slope(t, vector)) is not None:
            return slope
        self.leaves_domain = True
        return self._slowly(self._path.unheld, t, vector)

    def switches(self, t: float, vector: np.ndarray) -> np.ndarray:
        with contextlib.suppress(*OUT_OF_DOMAIN, GuardError):
            return np.array(self._switches(t, vector)[0])
        return self._slowly(self._path.switches, t, vector)


class _Trajectory:
    """The solver's interpolants, by the time since the start."""

    def __init__(self, first: np.ndarray) -> None:
        self.distances, self._interpolants = [0.0], [lambda s: first]

    def note(self, solver: Any) -> None:
        self.distances.append(abs(solver.t))
        self._interpolants.append(solver.dense_output())

    def __call__(self, s: float) -> np.ndarray:
        step = bisect.bisect_left(self.distances, abs(s), hi=len(self.distances) - 1)
        return self._interpolants[step](s)


class Leg:
    """The solution of one piece from `start`. A margin may go below 0 by its `slack`.

    Attributes
    ----------
    bracket
        After `run`, where the piece ends, in the time since the start; None if it lasts to the end.
    step, swings
        The length of the last interval that was scanned, and how much each margin changed in it.
    """

    def __init__(self, functions: Functions, start: Point, stop: float, slack: np.ndarray) -> None:
        self.piece = piece = functions.piece
        self.functions, self.start, self._method = functions, start, functions.method
        self._args = [np.array([start.t, stop]), start.y, *functions.operands]
        functions.leaves_domain = False
        self.vector_at = vector_at = _Trajectory(join([start.y]))
        self.scan = Scan(
            lambda s: piece.margins(functions.switches(start.t + s, vector_at(s))) + slack,
            0.0,
            lambda s: np.spacing(start.t + s),
        )
        self.bracket: Bracket | None = None
        self.step, self.swings = 0.0, np.zeros_like(self.scan.values)

    def point_at(self, s: float) -> Point:
        """The solution at the time `s` since the start."""
        return Point(self.start.t + s, split(self.vector_at(s), [self.start.y])[0])

    def run(self, span: float) -> None:
        """Solve as far as the piece holds. The whole problem lasts for `span`."""
        times, stepper, first = self._args[0], self._method.stepper, join([self.start.y])
        if (crossed := np.flatnonzero(self.scan.values < 0)).size:
            self.bracket = Bracket(0.0, 0.0, crossed)
        if self.bracket or times[0] == times[1]:
            return
        stepper = limited(
            stepper, span, self.functions.model.longest_step(times, self.start.y, self.functions.operands)
        )
        problem = _problem(self._method, self.piece.path.f, self._args)
        system = systems_of(self.functions.model, problem, self._args, [False] * len(self._args), first)[0]
        system = replace(system, slope=lambda s, vector: self.functions.slope(times[0] + s, vector))
        with contextlib.suppress(_Crossed):
            try:
                stepper.run(system, 0.0, times[1] - times[0], first, self._method.atol, self._visit)
            except ConvergenceError:  # The piece may have failed only beyond its end.
                self._scan_to(np.sign(times[1] - times[0]) * self.vector_at.distances[-1])
                raise

    def _visit(self, solver: Any) -> None:
        self.vector_at.note(solver)
        is_due = self._method.stepper.method != "LSODA" or not len(self.vector_at.distances) % _STEPS_PER_SCAN
        if is_due or solver.status == "finished":
            self._scan_to(solver.t)

    def _scan_to(self, s: float) -> None:
        place, values = self.scan.place, self.scan.values
        if s != place and (bracket := self.scan.advance(s)):
            self.step, self.swings = abs(s - place), np.abs(self.scan.margins(s) - values)
            self.bracket = self._off_the_bound(bracket)
            raise _Crossed

    def _off_the_bound(self, bracket: Bracket) -> Bracket:
        """The bracket, begun a little earlier if that was exactly on the bound. There x / |x| has no value."""
        before, back = bracket.before, bracket.after - bracket.before
        while 0 < abs(back) < min(abs(before), 1e-9 * self.step):
            if self.scan.margins(before)[bracket.margins].all():
                break
            before, back = before - back, 4 * back
        return replace(bracket, before=before)
