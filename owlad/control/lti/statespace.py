"""State-space systems: owlad's own, and those of python-control and scipy.signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from owlad.control.arguments import every_item, matrix, real, reals, state_matrix
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.coefficients import from_library
from owlad.control.lti.crowding import check_poles
from owlad.control.lti.plans import States
from owlad.control.lti.realisation import realise
from owlad.control.lti.system import System
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release


@dataclass(frozen=True, eq=False)
class StateSpace(System):
    """The system ẋ = Ax + Bu, y = Cx + Du; or x⁺ = Ax + Bu, if the sample time `dt` is not zero.

    Make one with `ss`. As a dataclass it can be an argument or a result of any transform.
    """

    A: Value
    B: Value
    C: Value
    D: Value
    dt: Value = 0

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of outputs and of inputs."""
        return np.shape(self.D)[-2], np.shape(self.D)[-1]

    @property
    def nstates(self) -> int:
        """The number of states."""
        return np.shape(self.A)[-1]

    def __getattr__(self, name: str) -> Any:
        advice = " It is in state space: tf(sys) has the coefficients." if name in ("num", "den") else ""
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}.{advice}")

    def __repr__(self) -> str:
        parts = "".join(f"{label} =\n{getattr(self, label)}\n" for label in "ABCD")
        return f"StateSpace with dt = {self.dt}\n{parts}".rstrip()


def ss(A: Any, B: Any = None, C: Any = None, D: Any = 0, dt: Any = 0) -> StateSpace:
    """The system ẋ = Ax + Bu, y = Cx + Du, from its matrices or from another kind of system.

    Parameters
    ----------
    A, B, C, D
        Of shapes (n, n), (n, m), (p, n) and (p, m); any entry may be traced. A vector is the one
        column of B or the one row of C, and D may be 0. `A` may instead be a state-space,
        transfer-function or zero-pole-gain object of python-control or scipy.signal.
    dt
        0 for continuous time, or else the sample time, which may be traced. As in python-control,
        True is discrete with no stated period, and None suits either.

    Examples
    --------
    >>> ss([[0, 1], [-2, -3]], [0, 1], [1, 0], 0).B
    array([[0.],
           [1.]])
    """
    if is_system(A):
        if B is not None or C is not None or dt != 0:
            raise ArgumentTypeError("ss: a system brings its own matrices and sample time. To sample it, use c2d.")
        check_conversion("ss", A)
        return publish(as_given("ss", A))
    if B is None or C is None:
        raise ArgumentTypeError("ss: give the matrices, as ss(A, B, C, D), or one system, as ss(sys).")
    return publish(_checked("ss", (A, B, C, D), dt))


def is_system(x: Any) -> bool:
    """Whether `x` is a system of any kind, and not a matrix."""
    if hasattr(type(x), "__array__"):  # A DataFrame may have columns of these names.
        return False
    kinds = "ABCD", ("num", "den"), ("to_zpk", "gain")
    return isinstance(x, System) or any(all(hasattr(x, part) for part in parts) for parts in kinds)


def read(name: str, sys: Any, states: States = States.HIDDEN) -> StateSpace:
    """Convert any kind of system to a checked `StateSpace` of immutable values. Errors name the function `name`.

    A transfer function gets the states that serve accuracy best. Where the user sees the states, say so with `states`.
    """
    if not is_system(sys):
        raise ArgumentTypeError(
            f"{name}: expected a linear system, not a {type(sys).__name__}. Make one with ss(A, B, C, D) or "
            "tf(num, den), or pass one of python-control or scipy.signal."
        )
    sys, dt = sys._current() if hasattr(type(sys), "_current") else sys, sample_time_of(name, sys)
    if hasattr(type(sys), "_realised"):
        return _checked(name, sys._realised(name, states), dt)
    if hasattr(sys, "A"):
        return _checked(name, (sys.A, sys.B, sys.C, sys.D), dt)
    return _checked(name, realise(name, from_library(name, sys), is_sampled(dt), states), dt)


def as_given(name: str, sys: Any) -> StateSpace:
    """As `read`, in the states that ``sys.A`` and ``ss(sys)`` show."""
    return read(name, sys, States.OWN)


def check_conversion(name: str, sys: Any) -> None:
    """Warn if `sys` is a sampled transfer function whose poles are lost in the rounding of its coefficients."""
    if is_system(sys) and is_sampled(sample_time_of(name, sys)):
        sys = sys._current() if hasattr(type(sys), "_current") else sys
        if hasattr(sys, "entries"):
            check_poles(name, sys.entries)
        elif not hasattr(sys, "A"):
            check_poles(name, from_library(name, sys))


def sample_time_of(name: str, sys: Any) -> Value:
    """The sample time of any kind of system."""
    dt = getattr(sys, "dt", 0)
    return sample_time(name, 0 if dt is None and hasattr(sys, "to_zpk") else dt)  # To SciPy, None is continuous.


def _checked(name: str, given: Matrices, dt: Any) -> StateSpace:
    A, B, C, D = reals(name, **dict(zip("ABCD", given, strict=True)))
    A = state_matrix(name, A)
    n = len(A)
    if not n:
        D = D if D.ndim == 2 else matrix(name, "D", D, None, None, "it maps inputs to outputs")
        B, C = (x if x.size else np.zeros(shape, x.dtype) for x, shape in ((B, (0, D.shape[1])), (C, (len(D), 0))))
    B = matrix(name, "B", B, n, None, "it has a row for each state of A")
    C = matrix(name, "C", C, None, n, "it has a column for each state of A")
    shape = len(C), B.shape[1]
    if not D.shape and shape != (1, 1) and not np.any(every_item(D != 0)):
        D = np.broadcast_to(D, shape)
    D = matrix(name, "D", D, *shape, "it has the rows of C and the columns of B")
    return StateSpace(A, B, C, D, sample_time(name, dt))


def sample_time(name: str, dt: Any) -> Value:
    """`dt`, checked to be None, True, zero or positive."""
    if dt is None or dt is True:
        return dt
    dt = real(name, "the sample time", dt)
    if dt.shape or not np.all(every_item((dt >= 0) & (dt < np.inf))):
        raise ArgumentError(f"{name}: the sample time must be one positive number, or 0 in continuous time, not {dt}.")
    return dt if isinstance(dt, Traced) else dt.item()


def publish(sys: StateSpace) -> StateSpace:
    """A copy of the system to return to the user."""
    A, B, C, D = map(release, matrices(sys))
    return StateSpace(A, B, C, D, release(sys.dt) if isinstance(sys.dt, Traced) else sys.dt)


def matrices(sys: StateSpace) -> Matrices:
    """A, B, C and D."""
    return sys.A, sys.B, sys.C, sys.D


def is_discrete(sys: System) -> bool:
    """Whether the system is in discrete time."""
    return is_sampled(sys.dt)


def is_sampled(dt: Value) -> bool:
    """Whether `dt` is the sample time of a discrete system."""
    if dt is None:
        return False
    discrete = every_item(dt > 0)
    if discrete.any() != discrete.all():
        raise ArgumentError("vmap: the batch mixes continuous (dt = 0) and discrete systems. Map each kind apart.")
    return bool(discrete.any())


def period(sys: StateSpace) -> Value:
    """The sample time of a discrete system, in its own dtype. An unstated one counts as 1."""
    return sys.dt.astype(sys.A.dtype) if isinstance(sys.dt, Traced) else float(sys.dt)
