"""Integrate a real vector over panels with QUADPACK, each entry to its own tolerance."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate

from owlad.core.spec import Function
from owlad.errors import ConvergenceError
from owlad.solvers.quadrature.survey import Panels

MAX_SEPARATE = 5000
"""The most entries that each get a subdivision of their own. More than that share one."""

_BRIEF = 32
_NOISE = 3e-14
_SLACK = 1e3


class _Estimate(NamedTuple):
    total: float
    error: float
    failure: str


@dataclass
class Quadpack:
    """Integrates over `panels`. Errors call the integral `what`."""

    what: str
    panels: Panels
    rtol: float
    atol: float
    limit: int

    def __post_init__(self) -> None:
        self.rtol, self.noise = max(self.rtol, self.panels.noise), max(_NOISE, self.panels.noise)

    def scales(self, entries: Function, sizes: list[int]) -> np.ndarray:
        """For each entry, roughly the integral of the largest magnitude in its array. `sizes` are the arrays'."""
        stops = np.cumsum(sizes)
        scales = [
            self._run(lambda x, part=part: np.abs(entries(x)[part]).max(initial=0), 0, 0.1, 2).total
            for part in map(slice, stops - sizes, stops)
        ]
        return np.repeat(np.abs(scales), sizes)

    def integrate(self, entries: Function, scales: np.ndarray) -> np.ndarray:
        """A row with the integral of each entry, and one with its estimated error.

        QUADPACK only ever bisects, so the entries share most evaluations.
        """
        if len(scales) > MAX_SEPARATE:
            return self._together(entries, np.maximum(scales, self.atol))
        rows = [self._one(lambda x, i=i: entries(x)[i], scale) for i, scale in enumerate(scales)]
        return np.reshape(rows, (-1, 2)).T

    def _pieces(self, f: Function) -> list[tuple[Function, float, float, Any]]:
        """The function, the limits and the points of the finite part, and of each tail in its own unit."""
        edges, pieces = self.panels.edges, list[tuple[Function, float, float, Any]]()
        if self.panels.has_roots:
            pieces += [(_by_angle(f, a, b), 0, np.pi / 2, None) for a, b in itertools.pairwise(edges)]
        elif len(edges) > 1:
            pieces.append((f, edges[0], edges[-1], edges[1:-1] if len(edges) > 2 else None))
        for edge, unit in ((edges[0], -self.panels.left), (edges[-1], self.panels.right)):
            if unit:
                pieces.append((lambda u, edge=edge, unit=unit: abs(unit) * f(edge + unit * u), 0, np.inf, None))
        return pieces

    def _run(self, f: Function, atol: float, rtol: float, limit: int) -> _Estimate:
        total, error, failures = 0.0, 0.0, list[str]()
        for g, low, high, points in self._pieces(f):
            most = limit + (0 if points is None else len(points) * min(limit, 4))
            allowed = max(atol, rtol * abs(total) / 4)
            part, part_error, _, *failure = scipy.integrate.quad(g, low, high, (), True, allowed, rtol, most, points)
            total, error, failures = total + part, error + part_error, failures + failure[:1]
        return _Estimate(total, error, " ".join(failures))

    def _one(self, f: Function, scale: float) -> tuple[float, float]:
        # An entry far below the `scale` of its array may be all rounding error, so it gets only a brief try at rtol.
        own = abs(self._run(lambda x: abs(f(x)), 0, 0.1, 1).total)
        for atol, limit in ((self.noise * own, min(_BRIEF, self.limit)), (self.noise * scale, self.limit)):
            total, error, failure = self._run(f, atol, self.rtol, limit)
            divergent = "divergent" in failure
            if not failure or (error <= self.noise * scale and not divergent):
                return total, error
        # Extrapolation gives even a divergent integral a small error, which then means nothing.
        if max(error, abs(total)) <= self.atol or (
            not divergent and error <= max(self.atol, _SLACK * self.rtol * scale)
        ):
            return total, error
        raise self._failed(failure, error)

    def _together(self, entries: Function, scales: np.ndarray) -> np.ndarray:
        total, error = np.zeros_like(scales), 0.0
        for g, low, high, points in self._pieces(lambda x: entries(x) / scales):
            part, part_error, report = scipy.integrate.quad_vec(
                g, low, high, self.rtol, self.rtol, "max", limit=self.limit, points=points, full_output=True
            )
            total, error = total + part, error + part_error
            if not error <= _SLACK * self.rtol * max(1, np.abs(total).max()):
                raise self._failed(report.message, error * scales.max())
        return np.stack([total * scales, error * scales])

    def _failed(self, message: str, error: float) -> ConvergenceError:
        reason = " ".join(message.split()).partition(". ")[0].rstrip(".")
        return ConvergenceError(
            f"quad: {self.what} did not converge (estimated error {error:.2g}). {reason}. If it is finite, name "
            "the integrand's breaks in `points`, raise `limit`, or loosen `rtol`."
        )


def _by_angle(f: Function, a: float, b: float) -> Function:
    """The integrand in θ, where x = a + (b − a) sin²θ. A square root at either end is smooth in θ."""
    return lambda angle: (b - a) * np.sin(2 * angle) * f(a + (b - a) * np.sin(angle) ** 2)
