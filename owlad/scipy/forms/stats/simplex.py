"""The Dirichlet and multinomial distributions."""

from typing import Any

import numpy as np
import scipy.stats

from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import only
from owlad.scipy.forms.stats.frozen import Frozen, covers_distribution
from owlad.scipy.forms.stats.member import Counts, as_double
from owlad.scipy.frame.objects import holding, provided


def _product_of_powers(log_factor: Value, bases: Value, exponents: Value, axis: int) -> Value:
    """exp(log_factor)·∏ bases^exponents. A power of 0 is kept as it is, since it has a slope and its log has not."""
    zero = bases == 0
    exponent = log_factor + np.sum(exponents * np.log(np.where(zero, 1, bases)), axis=axis)
    powers = np.prod(np.where(zero, bases, 1) ** np.where(zero, exponents, 1), axis=axis)
    return np.exp(only((exponent < 700) | (powers != 0), exponent, 700)) * powers


def _covariance(p: Value) -> Value:
    """That of one draw from the categories with the probabilities p."""
    return p[..., None] * (np.eye(p.shape[-1]) - p[..., None, :])


class Dirichlet(Frozen):
    name = "scipy.stats.dirichlet"

    def __init__(self, alpha: Any) -> None:
        alpha = as_double(self.name, alpha)
        if alpha.ndim != 1:
            raise ShapeError(f"{self.name}: alpha must be a vector, but has the shape {alpha.shape}.")
        self.alpha = provided(alpha, alpha > 0, f"{self.name}: all parameters must be greater than 0.")

    def _log_beta(self) -> Value:
        return np.sum(sp.gammaln(self.alpha)) - sp.gammaln(np.sum(self.alpha))

    def _powers(self, x: Any) -> tuple[Value, Value]:
        """The points, each a column with its last entry filled in, and the exponents of their entries."""
        x, size = as_double(self.name, x), self.alpha.size
        if x.ndim not in (1, 2) or len(x) not in (size, size - 1):
            raise ShapeError(f"{self.name}: x has the shape {x.shape}, and needs {size} or {size - 1} rows.")
        if len(x) < size:
            x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
        exponents = (self.alpha - 1).reshape(-1, *[1] * (x.ndim - 1))
        inside = ((x > 0) | ((x == 0) & (exponents >= 0))) & (x <= 1) & (np.abs(np.sum(x, axis=0) - 1) <= 1e-9)
        cause = "the entries of x must lie between 0 and 1, add up to 1, and be positive where alpha is less than 1"
        return provided(x, inside, f"{self.name}: {cause}."), exponents

    @holding
    def logpdf(self, x: Any) -> Value:
        x, exponents = self._powers(x)
        y = np.sum(sp.xlogy(exponents, x), axis=0) - self._log_beta()
        return np.squeeze(y)[()]

    @holding
    def pdf(self, x: Any) -> Value:
        return np.squeeze(_product_of_powers(-self._log_beta(), *self._powers(x), axis=0))[()]

    def _mean(self) -> Value:
        return self.alpha / np.sum(self.alpha)

    @holding
    def mean(self) -> Value:
        return np.squeeze(self._mean())[()]

    @holding
    def var(self) -> Value:
        return self.mean() * (1 - self.mean()) / (np.sum(self.alpha) + 1)

    @holding
    def cov(self) -> Value:
        return np.squeeze(_covariance(self._mean()))[()] / (np.sum(self.alpha) + 1)

    @holding
    def entropy(self) -> Value:
        return self._log_beta() + np.sum((self.alpha - 1) * (sp.psi(np.sum(self.alpha)) - sp.psi(self.alpha)))


class Multinomial(Frozen):
    """As in SciPy, the last probability is what the others leave. So it has no slope of its own."""

    name = "scipy.stats.multinomial"

    def __init__(self, n: Any, p: Any) -> None:
        counts = Counts(self.name)
        self.n, p = np.trunc(counts.whole(as_double(self.name, n), "n")), counts.behind(as_double(self.name, p))
        if not p.ndim:
            raise ShapeError(f"{self.name}: p must have an axis of categories.")
        given, left = detach(p[..., -1:]), 1 - np.sum(p[..., :-1], axis=-1, keepdims=True)
        # A given value that agrees to rounding has more digits than the difference.
        last = np.where(np.abs(given - left) <= 10 * np.finfo(float).eps, given + (left - detach(left)), left)
        self.p = np.concatenate([p[..., :-1], last], axis=-1)
        self._valid = (self.n >= 0) & np.all((self.p >= 0) & (self.p <= 1), axis=-1)

    def _counts(self, x: Any) -> tuple[Value, Value, Value]:
        """The counts, whether they are possible, and the logarithm of the multinomial coefficient."""
        counts = Counts(self.name)
        x = counts.whole(as_double(self.name, x), "x")
        if x.shape[-1:] != self.p.shape[-1:]:
            raise ShapeError(f"{self.name}: x has the shape {x.shape}, but p has {self.p.shape[-1]} categories.")
        counted = np.all((x >= 0) & (np.floor(x) == x) & np.isfinite(x), axis=-1, keepdims=True)
        x = np.where(counted, x, 0)
        total = np.sum(x, axis=-1)
        log_coefficient = sp.gammaln(total + 1) - np.sum(sp.gammaln(x + 1), axis=-1)
        return x, counted[..., 0] & (total == self.n), counts.behind(log_coefficient)

    def _safe_p(self) -> Value:
        return np.where(self._valid[..., None], self.p, 0.5)

    def _result(self, y: Value, axes: int = 0) -> Value:
        """`y`, but NaN with its derivatives for invalid parameters. Each distribution has that many `axes` of it."""
        index = (..., *[None] * axes)
        return np.where(self._valid[index], y, (np.nan * np.sum(self.p, axis=-1))[index])[()]

    @holding
    def logpmf(self, x: Any) -> Value:
        x, possible, log_coefficient = self._counts(x)
        possible = possible & np.all((x == 0) | (self.p > 0), axis=-1)
        y = log_coefficient + np.sum(sp.xlogy(x, np.where(self.p > 0, self._safe_p(), 1)), axis=-1)
        return self._result(np.where(possible, y, -np.inf))

    @holding
    def pmf(self, x: Any) -> Value:
        x, possible, log_coefficient = self._counts(x)
        return self._result(np.where(possible, _product_of_powers(log_coefficient, self._safe_p(), x, axis=-1), 0))

    @holding
    def mean(self) -> Value:
        return self._result(self.n[..., None] * self.p, axes=1)

    @holding
    def cov(self) -> Value:
        return self._result(self.n[..., None, None] * _covariance(self.p), axes=2)


covers_distribution(
    scipy.stats.dirichlet,
    Dirichlet,
    ["logpdf", "pdf", "mean", "var", "cov", "entropy"],
    scipy.stats.dirichlet([1, 1]),
    lambda frozen: Dirichlet(frozen.alpha),
)
covers_distribution(
    scipy.stats.multinomial,
    Multinomial,
    ["logpmf", "pmf", "mean", "cov"],
    scipy.stats.multinomial(1, [0.5, 0.5]),
    lambda frozen: Multinomial(frozen.n, frozen.p),
)
