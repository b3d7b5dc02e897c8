"""Operating points of nonlinear models, differentiated implicitly."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from owlad.arrays.handles import hold
from owlad.control.arguments import aliased, real, reals, vector
from owlad.control.lti.statespace import is_system
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ConvergenceError, ShapeError
from owlad.solvers import root
from owlad.transforms.arguments import check_callable, release

_NAME = "find_operating_point"


def find_operating_point(
    sys: Function,
    x0: Any = None,
    u0: Any = None,
    y0: Any = None,
    *,
    args: Any = (),
    output: Function | None = None,
    iu: Any = None,
    iy: Any = None,
    ix: Any = None,
    idx: Any = None,
    dx0: Any = None,
    dt: Any = 0,
    root_method: str | None = None,
    **long_names: Any,
) -> tuple[Value, Value]:
    """The state and the input, ``(x, u)``, at which the model ẋ = ``sys(x, u, *args)`` is at rest.

    They are differentiable in whatever is held fixed, in `args` and in whatever the model captures.
    There must be as many equations as unknowns. The keywords are python-control's, but for `args` and `output`.

    Parameters
    ----------
    x0, u0
        Vectors or numbers: a first guess at the entries that are unknown, and the values of the others.
        The state is unknown. The input is fixed, unless `y0` or a list of indices is given.
    y0
        The outputs that are wanted.
    output
        The outputs, as ``output(x, u, *args)``. By default they are the states.
    iu, ix
        The indices of the inputs and of the states that are fixed.
    iy, idx
        The indices of the outputs that must equal `y0`, and of the rates that must equal `dx0`. By default, all.
    dx0
        The rates that are wanted, if not zero.
    dt
        If it is not 0, the model gives the next state, and the rate is that less the present one.
    root_method
        The `method` of `owlad.solvers.root`.
    long_names
        python-control's other names for these arguments: `initial_state`, `inputs`, `input_indices` and so on.

    Examples
    --------
    >>> tank = lambda level, inflow: inflow - 0.5 * np.sqrt(level)
    >>> print(*np.round(find_operating_point(tank, 1.0, 1.0), 6))
    4.0 1.0
    >>> print(*np.round(find_operating_point(tank, 1.0, 1.0, y0=9.0), 6))
    9.0 1.5
    """
    if is_system(sys) or hasattr(sys, "updfcn"):
        raise ArgumentTypeError(
            f"{_NAME}: give the model as a function f(x, u). For a system of python-control, call its own "
            "ct.find_operating_point under owlad.traceable."
        )
    check_callable(_NAME, sys)
    values = {"initial_state": x0, "inputs": u0, "outputs": y0, "derivs": dx0}
    values |= {"input_indices": iu, "output_indices": iy, "state_indices": ix, "deriv_indices": idx}
    x0, u0, y0, dx0, iu, iy, ix, idx = aliased(_NAME, long_names, **values)
    x0, u0 = reals(_NAME, x0=x0, u0=() if u0 is None else u0)
    args = args if isinstance(args, tuple) else (args,)
    if y0 is None and iy is not None:
        raise ArgumentError(f"{_NAME}: iy picks entries of y0, so give y0 too.")
    state = _Signal.of("x", x0, () if ix is None else ix)
    input_ = _Signal.of("u", u0, () if iu is None and any(x is not None for x in (y0, ix, idx)) else iu)
    discrete, split = dt is not None and bool(dt != 0), len(state.free)
    rows = _indices("idx", idx, x0.size)
    rates = np.zeros(x0.size, x0.dtype) if dx0 is None else _entries("dx0", dx0, x0.size)

    def point(unknowns: Value) -> tuple[Value, Value]:
        return state.filled(unknowns[:split]), input_.filled(unknowns[split:])

    def residual(unknowns: Value) -> Value:
        x, u = point(real(_NAME, "the point", unknowns))
        change = _entries("the model's result", sys(hold(x), hold(u), *args), x0.size)
        errors = (change - rates - (x.reshape(-1) if discrete else 0))[rows]
        if y0 is not None:
            y = _entries("the output", x if output is None else output(hold(x), hold(u), *args))
            errors = np.concatenate([errors, (y - _entries("y0", y0, len(y)))[_indices("iy", iy, len(y))]])
        if len(errors) != len(unknowns):
            raise ArgumentError(
                f"{_NAME}: there are {len(errors)} equations for {len(unknowns)} unknowns, and they must be as many. "
                "Choose the fixed inputs and states with iu and ix, and the equations with iy and idx."
            )
        return errors

    guess = np.concatenate([state.start.reshape(-1)[state.free], input_.start.reshape(-1)[input_.free]])
    try:
        found = root(residual, guess, method=root_method) if len(guess) else residual(guess)
    except ConvergenceError as error:
        raise ConvergenceError(f"{_NAME}: no operating point was found near the first guess. {error}") from error
    x, u = point(cast(real(_NAME, "the point", found), x0.dtype))
    return release(x), release(u)


@dataclass
class _Signal:
    """The state or the input, with the indices of its unknown entries."""

    start: Value
    free: np.ndarray

    @classmethod
    def of(cls, letter: str, start: Value, fixed: Any) -> "_Signal":
        size = len(vector(_NAME, f"{letter}0", start))
        return cls(start, np.setdiff1d(np.arange(size), _indices(f"i{letter}", fixed, size)))

    def filled(self, unknowns: Value) -> Value:
        """The signal, with these values for its unknown entries."""
        places = np.arange(self.start.size)
        places[self.free] = self.start.size + np.arange(len(self.free))
        return np.concatenate([self.start.reshape(-1), unknowns])[places].reshape(self.start.shape)[()]


def _indices(label: str, given: Any, size: int) -> np.ndarray:
    """The distinct indices that are `given`, or all for None."""
    indices = np.arange(size) if given is None else np.ravel(given)
    if indices.size and (indices.dtype.kind not in "iu" or indices.min() < -size or indices.max() >= size):
        raise ArgumentError(f"{_NAME}: {label} must list integers from 0 to {size - 1}, but it is {given}.")
    return np.unique(np.arange(size)[indices.astype(int)])


def _entries(label: str, given: Any, size: int | None = None) -> Value:
    value = real(_NAME, label, given)
    if value.size != max(value.shape, default=1) or size not in (None, value.size):
        wanted = "a vector" if size is None else f"a vector of {size} entries"
        raise ShapeError(f"{_NAME}: {label} must be {wanted}, but it has shape {value.shape}.")
    return value.reshape(-1)
