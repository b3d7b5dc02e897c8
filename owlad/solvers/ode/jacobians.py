"""The Jacobian that an implicit method needs, as a dense, a banded or a sparse matrix.

In the equations for derivatives, ∂f/∂y is repeated along the diagonal, once for each of them. The rest is nilpotent,
and Newton's iteration can do without it. An implicit step then costs in proportion to the number of derivatives. But
the steps are shorter by a factor of two or more, so a small system gets its whole Jacobian.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import splu

from owlad.compiler.graph.nodes import GuardError
from owlad.core.spec import Function, Value, Values
from owlad.errors import PatternError
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.patterns import colouring
from owlad.patterns.closure import USEFUL_ENTRIES
from owlad.patterns.drivers import sparsity
from owlad.solvers.ode.model import Model, as_blocks, as_vector
from owlad.solvers.problem import mapped

SMALL = 32
"""The most unknowns for which no pattern is looked for."""

WHOLE = 160
"""The most unknowns, with their derivatives, for which the whole Jacobian is factorised."""

_MOST_PER_ROW = 500
_NARROW_BAND = 64
_MOST_IN_BAND = 1 << 22


class Structure(NamedTuple):
    """The places of the entries of ∂f/∂y. A dense matrix has no `colours`."""

    rows: np.ndarray
    columns: np.ndarray
    colours: colouring.Colouring | None = None


def _dense(n: int) -> Structure:
    return Structure(*np.divmod(np.arange(n * n), n))


def _on_vectors(f: Function, t: Value, like: Value, parameters: Values) -> Function:
    return lambda vector: [as_vector(f(t, *as_blocks(vector, [like]), *parameters))]


def _entries(like: Value, colours: colouring.Colouring | None, f: Function) -> Function:
    """The function that gives the entries of ∂f/∂y, from one direction for each colour."""

    def directions(of: np.ndarray) -> list[Value]:
        return [(of == np.arange(colouring.count(of))[:, None]).astype(float)]

    def entries(t: Value, y: Value, *parameters: Value) -> list[Value]:
        g = _on_vectors(f, t, like, parameters)

        def push(tangent: Value) -> list[Value]:
            return push_forward(g, [y], [tangent])[1]

        if colours is None:
            return [mapped(push, [np.eye(len(y))], [True])[0].T.reshape(-1)]
        found = [np.zeros(0)]
        if colouring.count(colours.columns):
            found += mapped(push, directions(colours.columns), [True])
        if colouring.count(colours.rows):
            found += mapped(lambda seed: Pullback(g, [y])([seed]), directions(colours.rows), [True])
        return [as_vector(found)[colours.places]]

    return entries


class Jacobian:
    """∂f/∂y for a state `like` this one, or its negated transpose for the adjoint equation, repeated `repeats` times.

    ``point(t, vector)`` gives the time and the real state at which to take it. Nothing is derived until it is needed,
    so a system that is not stiff pays nothing.
    """

    key: Hashable = "∂f/∂y"

    def __init__(
        self, model: Model, like: Value, parameters: Values, point: Function, repeats: int, is_adjoint: bool = False
    ) -> None:
        self.model, self.like, self.parameters, self.point = model, like, parameters, point
        self.n, self.repeats, self.is_adjoint = like.nbytes // 8, repeats, is_adjoint
        self._entries: Function | None = None
        if self.key not in model.notes and (structure := self._known_structure()):
            model.notes[self.key] = structure

    def _known_structure(self) -> Structure | None:
        return _dense(self.n) if self.n <= SMALL else None

    def _function(self, f: Function) -> Function:
        """The function to differentiate, given the model's."""
        return f

    @property
    def is_surveyed(self) -> bool:
        return self.key in self.model.notes

    @property
    def exists(self) -> bool:
        """False if the function cannot be differentiated, so that the solver has to take differences."""
        return self.model.notes[self.key] is not None

    def survey(self, t: float, vector: np.ndarray) -> None:
        """Find the pattern. If a branch changes it later, Newton's iteration is slower but no less right."""
        try:
            self.model.notes.setdefault(self.key, self._structure_at(*self.point(t, vector)))
            self.entries(t, vector)
        except GuardError:
            raise
        except Exception:  # The function need not be differentiable if only its solution is wanted.
            self.model.notes[self.key] = None

    def _structure_at(self, t: float, y: np.ndarray) -> Structure:
        limit = USEFUL_ENTRIES.set(self.n * min(self.n / 4, _MOST_PER_ROW))
        try:
            pattern = sparsity(_on_vectors(self.model.f, np.float64(t), self.like, self.parameters), y)
        except PatternError:
            return _dense(self.n)
        finally:
            USEFUL_ENTRIES.reset(limit)
        rows, columns = pattern.nonzero()
        return Structure(rows, columns, colouring.general(pattern))

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each entry."""
        rows, columns, _ = self.model.notes[self.key]
        return (columns, rows) if self.is_adjoint else (rows, columns)

    def entries(self, t: float, vector: np.ndarray) -> np.ndarray:
        """The entries. One that is not finite, as at a singular point, is left out of Newton's iteration."""
        t, y = self.point(t, vector)
        if self._entries is None:
            of = partial(_entries, self.like, self.model.notes[self.key].colours)
            first = [np.float64(t), y]
            self._entries = self.model.derived(self.key, lambda f: of(self._function(f)), first, self.parameters)
        (entries,) = self._entries(t, y)
        if not np.isfinite(entries.sum()):
            entries = np.where(np.isfinite(entries), entries, 0)
        return -entries if self.is_adjoint else entries

    def widths(self) -> tuple[int, int]:
        """The number of diagonals below the main one, and above it."""
        offsets = np.subtract(*self.places())
        return int(offsets.max(initial=0)), -int(offsets.min(initial=0))

    def suits_a_band(self, size: int) -> bool:
        """Whether a banded factorisation of the whole matrix costs little more than a sparse one of its first block."""
        width, is_dense = sum(self.widths()), self.model.notes[self.key].colours is None
        is_small = self.n <= 2 * _NARROW_BAND and width * size <= _MOST_IN_BAND
        return width <= _NARROW_BAND or is_small or (is_dense and size == self.n)

    def for_lsoda(self, size: int, timed: Callable[[Function], Function], padded: bool) -> dict[str, Any]:
        """LSODA's options. A `padded` band has room below it for the factorisation, which old versions want."""
        (rows, columns), (lower, upper), entries = self.places(), self.widths(), timed(self.entries)
        if size == self.n and 2 * (lower + upper) >= size:
            return {"jac": _filling(entries, (size, size), rows * size + columns)}
        places = (upper + rows - columns) * size + columns + self.n * np.arange(self.repeats)[:, None]
        shape = (1 + padded) * lower + upper + 1, size
        return {"jac": _filling(entries, shape, places), "lband": lower, "uband": upper}

    def first_block(self, size: int, timed: Callable[[Function], Function]) -> Function:
        """The matrix for Radau or BDF. It has only the first block, so the solver must be given to `share_factors`."""
        places, entries = self.places(), timed(self.entries)
        if size <= 2 * SMALL:
            return _filling(entries, (size, size), places[0] * size + places[1])
        return lambda t, y: scipy.sparse.csc_matrix((entries(t, y), places), (size, size))

    def share_factors(self, solver: Any) -> None:
        """Have Radau or BDF factorise the first block of c I − h J alone, and solve each of the blocks with that."""
        n, filled, is_dense = self.n, self.n * self.repeats, self.model.notes[self.key].colours is None

        def factorise(matrix: Any) -> tuple[Function, Value]:
            block, c = matrix[:n, :n], matrix[-1, -1]
            if scipy.sparse.issparse(block) and not is_dense:
                return splu(block.tocsc(), "MMD_AT_PLUS_A", options={"SymmetricMode": True}).solve, c
            factors = scipy.linalg.lu_factor(block.toarray() if scipy.sparse.issparse(block) else block)
            return partial(scipy.linalg.lu_solve, factors), c

        def solve(factors: tuple[Function, Value], b: np.ndarray) -> np.ndarray:
            solve_block, c = factors
            return np.concatenate([solve_block(b[:filled].reshape(-1, n).T).T.ravel(), b[filled:] / c])

        solver.lu, solver.solve_lu = factorise, solve


class WholeJacobian(Jacobian):
    """The exact Jacobian of ``derive(f)``, the slope of `n` unknowns and of their `terms` in each of `items`."""

    def __init__(
        self, model: Model, key: Hashable, derive: Function, parameters: Values, clock: Function, *sizes: int
    ) -> None:
        self.key, self._derive, self._sizes = ("whole", key, sizes), derive, sizes
        n, terms, items = sizes
        super().__init__(model, np.zeros(n * (1 + terms * items)), parameters, lambda t, y: (clock(t), y), 1)

    def _known_structure(self) -> Structure:
        # A term depends on the state, and on its own item's terms up to itself. So the items can share their colours.
        n, terms, items = self._sizes
        term = np.repeat(np.arange(terms + 1), [n, *[n * items] * terms])
        item = np.concatenate([np.zeros(n, int), np.tile(np.repeat(np.arange(items), n), terms)])
        rows, columns = np.nonzero((term[:, None] >= term) & ((item[:, None] == item) | (term == 0)))
        colours = term * n + np.arange(self.n) % n
        return Structure(rows, columns, colouring.Colouring(colours, np.full(0, -1), colours[columns] * self.n + rows))

    def _function(self, f: Function) -> Function:
        return self._derive(f)

    def suits_a_band(self, size: int) -> bool:
        return True


def _filling(entries: Function, shape: tuple[int, int], places: np.ndarray) -> Function:
    """The function that gives a matrix with the `entries` at these flat `places`."""

    def matrix(t: float, y: np.ndarray) -> np.ndarray:
        flat = np.zeros(shape[0] * shape[1])
        flat[places] = entries(t, y)
        return flat.reshape(shape)

    return matrix
