"""The operators and methods that every kind of system has. Each calls the function of the same meaning."""

import abc
from typing import Any, TypeVar

import numpy as np

from owlad.core.spec import Function, Value
from owlad.tracing.callers import is_asked_by

F = TypeVar("F", bound=Function)

_FUNCTIONS: dict[str, Function] = {}
_NO_GAINS = np.full((1, 2), np.nan)


def method(f: F) -> F:
    """Let `System` call `f`, which is defined in a module that needs the classes."""
    _FUNCTIONS[f.__name__] = f
    return f


def _operator(name: str, reflected: bool = False) -> Any:
    def operator(self: "System", other: Any) -> Any:
        if not _FUNCTIONS["is_operand"](other):
            return NotImplemented
        return _FUNCTIONS[name](other, self) if reflected else _FUNCTIONS[name](self, other)

    return operator


class System(abc.ABC):
    """A linear time-invariant system. ``G * H`` is the matrix product, in which H acts first."""

    dt: Value

    __array_ufunc__ = None  # An array on the left leaves the operation to the system.
    __iter__ = None  # Otherwise Python would iterate by indexing.

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__ = _operator("power")

    @property
    def __array_interface__(self) -> Any:
        """Make python-control's ``TransferFunction.__truediv__`` leave the division to this system.

        Unlike its other operators, it first converts what it does not know to a matrix of gains, and raises if it
        cannot. It does give way to a matrix with two inputs. To any other caller, a system is no array.
        """
        if is_asked_by("control.xferfcn", "__truediv__"):
            return _NO_GAINS.__array_interface__
        raise AttributeError("__array_interface__")

    def __neg__(self) -> Any:
        return -1 * self

    def __pos__(self) -> Any:
        return self

    def __getitem__(self, index: Any) -> Any:
        return _FUNCTIONS["select"](self, index)

    def __call__(self, s: Any) -> Value:
        """The value at complex points: (outputs, inputs, *points), without the first two axes for a single loop."""
        return _FUNCTIONS["evaluate"](self, s)

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of outputs and of inputs."""

    @property
    def noutputs(self) -> int:
        """The number of outputs."""
        return self.shape[0]

    @property
    def ninputs(self) -> int:
        """The number of inputs."""
        return self.shape[1]

    def issiso(self) -> bool:
        """Whether there is one input and one output."""
        return self.shape == (1, 1)

    def poles(self) -> Value:
        """``poles(self)``."""
        return _FUNCTIONS["poles"](self)

    def zeros(self) -> Value:
        """``zeros(self)``."""
        return _FUNCTIONS["zeros"](self)

    def dcgain(self) -> Value:
        """``dcgain(self)``."""
        return _FUNCTIONS["dcgain"](self)

    def feedback(self, other: Any = 1, sign: int = -1) -> Any:
        """``feedback(self, other, sign)``."""
        return _FUNCTIONS["feedback"](self, other, sign)

    def append(self, other: Any) -> Any:
        """``append(self, other)``."""
        return _FUNCTIONS["append"](self, other)

    def lft(self, other: Any, nu: int = -1, ny: int = -1) -> Any:
        """``lft(self, other, nu, ny)``."""
        return _FUNCTIONS["lft"](self, other, nu, ny)

    def minreal(self, tol: float | None = None) -> Any:
        """``minreal(self, tol)``."""
        return _FUNCTIONS["minreal"](self, tol)

    def sample(self, Ts: Any, method: str = "zoh", alpha: Any = None, prewarp_frequency: Any = None) -> Any:
        """``c2d(self, Ts, ...)``."""
        return _FUNCTIONS["c2d"](self, Ts, method, alpha, prewarp_frequency)

    def to_control(self) -> Any:
        """The same system as an object of python-control's, for its plots. It must hold no traced value."""
        return _FUNCTIONS["to_control"](self)
