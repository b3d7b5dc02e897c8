"""Transfer functions: the class, and the functions that make one."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from owlad.control.arguments import every_item, reals
from owlad.control.lti import printing
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.coefficients import from_roots
from owlad.control.lti.factors import Grid, Polynomial, Product, Ratio, dtype_of, expanded, vanishes
from owlad.control.lti.plans import States
from owlad.control.lti.realisation import is_traced, realise
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, publish, sample_time
from owlad.control.lti.system import System
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release


def _matrix(label: str) -> Any:
    return property(lambda self: getattr(self._shown(), label), doc=f"{label} of a realisation, if there is one.")


@dataclass(frozen=True, eq=False, repr=False)
class TransferFunction(System):
    """A matrix of ratios of polynomials in s, or in z if the sample time `dt` is not zero.

    Make one with `tf` or `zpk`. A proper one also serves as a `StateSpace`, with `A`, `B`, `C` and `D`, and it
    is as a `StateSpace` that it goes into a transform or comes out of one.
    """

    entries: Grid
    dt: Value = 0
    connection: Function | None = None  # Given `name` and `states`, it connects the realisations of this one's parts.

    A, B, C, D = map(_matrix, "ABCD")

    def __new__(cls, *args: Any, **kw: Any) -> Any:
        """`dataclasses.replace` gives a proper system's matrices, and gets a `StateSpace`."""
        return StateSpace(**kw) if "A" in kw else super().__new__(cls)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of outputs and of inputs."""
        return len(self.entries), len(self.entries[0])

    @property
    def num(self) -> list[list[Value]]:
        """``num[i][j]`` has the coefficients of the numerator from input j to output i, highest power first."""
        return [[self._coefficients(entry.num) for entry in row] for row in self.entries]

    @property
    def den(self) -> list[list[Value]]:
        """The denominators, in the form of `num`."""
        return [[self._coefficients(entry.den) for entry in row] for row in self.entries]

    @property
    def nstates(self) -> int | None:
        """The size of A, or None if the system is improper."""
        return len(self.A) if self._is_proper else None

    def __repr__(self) -> str:
        return printing.as_text(self.num, self.den, "z" if is_discrete(self) else "s", self.dt)

    def _repr_latex_(self) -> str:
        return printing.as_latex(self.num, self.den, "z" if is_discrete(self) else "s", self.dt)

    @property
    def _dtype(self) -> np.dtype:
        return dtype_of(tuple(factor for row in self.entries for entry in row for factor in entry.num + entry.den))

    @property
    def _is_proper(self) -> bool:
        return all(entry.excess <= 0 for row in self.entries for entry in row)

    @property
    def _is_plain(self) -> bool:
        return not isinstance(self.dt, Traced) and not any(is_traced(x) for row in self.entries for x in row)

    def _coefficients(self, factors: Product) -> Value:
        return release(np.zeros(1, self._dtype) if vanishes(factors) else cast(expanded(factors), self._dtype))

    def _realised(self, name: str, states: States) -> Matrices:
        if self.connection is not None:
            return self.connection(name, states)
        return realise(name, self.entries, is_discrete(self), states)

    def _realisation(self, states: States = States.OWN) -> StateSpace:
        return publish(StateSpace(*self._realised("ss", states), self.dt))

    _kept = functools.cached_property(_realisation)

    def _shown(self) -> StateSpace:
        """The realisation that the user sees. Traced values are not kept, since their transform may end."""
        return self._kept if self._is_plain else self._realisation()

    def _current(self) -> System:
        """This system; or its realisation, if the user has written into those matrices."""
        if "_kept" in vars(self):
            pairs = zip(matrices(self._kept), self._realised("ss", States.OWN), strict=True)
            if not all(np.array_equal(x, y, equal_nan=True) for x, y in pairs):
                return self._kept
        return self

    def __owlad_container__(self) -> System:
        """What a transform takes apart. A gradient has the same structure, so no part may be a product of leaves."""
        if self._is_proper:
            return self._shown() if self.issiso() or self._is_plain else self._realisation(States.JOINED)

        def whole(factors: Product) -> Product:
            return (Polynomial(cast(expanded(factors), self._dtype)),)

        rows = (tuple(Ratio(whole(entry.num), whole(entry.den)) for entry in row) for row in self.entries)
        return TransferFunction(tuple(rows), self.dt)


class _Fields:
    """To `dataclasses`, as in `astuple` and `replace`, a proper transfer function has the fields of a `StateSpace`."""

    own = TransferFunction.__dataclass_fields__

    def __get__(self, system: TransferFunction | None, owner: type) -> dict[str, Any]:
        return StateSpace.__dataclass_fields__ if system is not None and system._is_proper else self.own


TransferFunction.__dataclass_fields__ = _Fields()  # type: ignore[assignment]
StateSpace.register(TransferFunction)


def zpk(zeros: Any, poles: Any, gain: Any, dt: Any = 0) -> TransferFunction:
    """The system gain·Π(s − zero) / Π(s − pole). It is kept as sections, and never multiplied out.

    Complex roots come in conjugate pairs. Any of the numbers may be traced. `dt` is as in `ss`.

    Examples
    --------
    >>> zpk([-3], [-1 + 2j, -1 - 2j], 2)
       2 s + 6
    -------------
    s^2 + 2 s + 5
    """
    return TransferFunction(((from_roots("zpk", zeros, poles, gain),),), sample_time("zpk", dt))


def pade(T: Any, n: int = 1, numdeg: int | None = None) -> tuple[Value, Value]:
    """The numerator and the denominator of Padé's approximation to a delay, exp(−Ts).

    Parameters
    ----------
    T
        The delay, which may be traced.
    n, numdeg
        The degrees of the denominator and of the numerator. `numdeg` is `n` by default, and counts back
        from `n` if it is negative.

    Examples
    --------
    >>> pade(0.5, 2)
    (array([  1., -12.,  48.]), array([ 1., 12., 48.]))
    """
    (T,) = reals("pade", T=T)
    if not all(isinstance(k, (int, np.integer)) for k in (n, numdeg or 0)) or n < 0 or abs(numdeg or 0) > n:
        raise ArgumentError(f"pade: the degrees must be whole numbers with |numdeg| ≤ n, not {n=} and {numdeg=}.")
    n, m = int(n), int(n if numdeg is None else numdeg + n * (numdeg < 0))
    if T.shape or not np.all(every_item((T >= 0) & (np.inf > T))):
        raise ArgumentError(f"pade: the delay must be one finite number that is not negative, not {T}.")
    if not n or (not isinstance(T, Traced) and T == 0):
        return np.ones(1, T.dtype), np.ones(1, T.dtype)
    if np.any(every_item(T == 0)):
        raise ArgumentError("pade: a traced delay must be positive, since the poles go to infinity as it goes to 0.")

    def coefficients(order: int, sign: int) -> Value:
        powers = range(order, -1, -1)
        terms = [sign**k * math.comb(order, k) * math.factorial(m + n - k) / math.factorial(m) for k in powers]
        return release(np.array(terms, T.dtype) / T ** (n - np.array(powers, T.dtype)))

    return coefficients(m, -1), coefficients(n, 1)
