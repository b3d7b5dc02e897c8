"""One integral: the choice of its panels, and what to try if QUADPACK fails on them."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.integrate

from owlad.core.spec import Function, Values
from owlad.errors import ConvergenceError, NonFiniteError
from owlad.solvers.quadrature.entries import Entries
from owlad.solvers.quadrature.landmarks import zeros_of_terms
from owlad.solvers.quadrature.quadpack import MAX_SEPARATE, Quadpack
from owlad.solvers.quadrature.survey import Panels, Survey, refuse_pole
from owlad.tracing.callers import warn

_MAX_BRANCHES = 8


class IntegrationWarning(scipy.integrate.IntegrationWarning):
    """An integral may have missed some of its mass."""


@dataclass
class Settings:
    """`landmarks` gives the numbers at which to look for a narrow peak, beside the parameters."""

    rtol: float
    atol: float
    limit: int
    landmarks: Sequence[float]
    breaks: Sequence[float] = ()


@dataclass
class Search:
    """One integral, and the choice of its panels."""

    method: Settings
    entries: Entries
    origin: Function
    parameters: Values
    low: float
    high: float
    points: np.ndarray
    has_tangents: bool

    def integrate(self, thorough: bool, careful: bool) -> np.ndarray:
        """The integrals and their errors."""
        rows = self._integrate(thorough, careful)
        for x in self.method.breaks if thorough else ():
            length = max(abs(x), 1e-6 * min(self.high - self.low, 1))
            with np.errstate(all="ignore"):
                sizes = functools.partial(self._heights, self.parameters)
                refuse_pole(sizes, x, length, self.method.rtol * np.abs(rows[0]).max(initial=0))
        return rows

    def _heights(self, parameters: Values, x: float) -> np.ndarray:
        return np.abs(np.ravel(self.origin(x, *parameters)[0]))

    def _integrate(self, thorough: bool, careful: bool) -> np.ndarray:
        plain = Panels.plain(self.low, self.high, self.points)
        if not (plain.left or plain.right):
            return self._finite(plain, careful)
        panels = self._survey(self.parameters, careful)
        if panels is None:
            rows = self._over(plain)
            if thorough and not rows.any() and rows.size and not self._is_switched_off():
                message = (
                    "quad: the integrand is 0 wherever it was sampled. If it has a narrow peak, name it in `points`."
                )
                warn(message, IntegrationWarning)
            return rows
        # Where a formula cancels, as 1/(eˣ − 1) − 1/x does near 0, the survey takes its rounding error for mass.
        try:
            rows = self._over(panels)
        except (ConvergenceError, NonFiniteError) as error:
            return self._fall_back(plain, error)
        if rows[1].max() > 10 * max(self.method.rtol, panels.noise) * np.abs(rows[0]).max():
            with contextlib.suppress(ConvergenceError, NonFiniteError):
                other = self._over(plain)
                return np.where((np.abs(other[0] - rows[0]) <= 10 * rows[1]) & (other[1] < rows[1]), other, rows)
        return rows

    def _finite(self, plain: Panels, careful: bool) -> np.ndarray:
        """A finite range is surveyed only if its first samples are all zero, or if QUADPACK fails on it."""
        plain.has_roots = self.has_tangents
        try:
            rows = self._over(plain)
        except ConvergenceError:
            with contextlib.suppress(ConvergenceError, NonFiniteError):
                panels = self._survey(self.parameters, True) if careful else None
                if panels and len(panels.edges) > len(plain.edges):
                    return self._over(panels)
            raise
        panels = None if rows.any() else self._survey(self.parameters, False)
        return rows if panels is None else self._over(panels)

    def _over(self, panels: Panels) -> np.ndarray:
        method, sizes = self.method, self.entries.sizes
        entries = self.entries if sum(sizes) > MAX_SEPARATE else functools.cache(self.entries.__call__)
        quadpack = Quadpack(self.entries.what, panels, method.rtol, method.atol, method.limit)
        return quadpack.integrate(entries, quadpack.scales(entries, sizes))

    def _survey(self, parameters: Values, thorough: bool) -> Panels | None:
        def sizes(x: float) -> np.ndarray:
            return np.abs(self.entries.unchecked(x))

        origin = functools.partial(self._heights, parameters)
        given = [x for p in parameters if p.size <= 16 for x in np.ravel(p).real.tolist()]
        survey = Survey(
            origin, sizes if parameters is self.parameters else origin, self.low, self.high, self.method.rtol
        )
        with np.errstate(all="ignore"):
            zeros = self._zeros(parameters) if thorough else []
            return survey.panels(self.points, [*zeros, *given, *self.method.landmarks], thorough)

    def _zeros(self, parameters: Values) -> list[float]:
        """The zeros of the integrand's terms. It may take another branch between each two breaks."""
        edges = [self.low, *sorted(self.method.breaks)[:_MAX_BRANCHES], self.high]
        return [x for ends in itertools.pairwise(edges) for x in zeros_of_terms(self.origin, parameters, *ends)]

    def _is_switched_off(self) -> bool:
        """Whether the integrand vanishes because a parameter does, as an amplitude may at the start of a fit."""
        moved = [np.where(p == 0, 1, p).astype(p.dtype)[()] for p in self.parameters]
        return not all(map(np.all, self.parameters)) and self._survey(moved, False) is not None

    def _fall_back(self, plain: Panels, error: Exception) -> np.ndarray:
        try:
            rows = self._over(plain)
        except (ConvergenceError, NonFiniteError):
            raise error from None
        if not rows[0].any():
            raise error
        warn(
            f"quad: {self.entries.what} does not converge where x is very near to a limit or very far from it. That "
            "was put down to rounding error in the integrand, and left out. Rewrite a formula that cancels there.",
            IntegrationWarning,
        )
        return rows
