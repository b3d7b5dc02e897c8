"""The multivariate normal and t distributions, whose densities depend on a distance that a matrix defines."""

import math
from typing import Any

import numpy as np
import scipy.stats

from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.linalg.direct.cholesky import factor
from owlad.linalg.direct.triangular import divide
from owlad.maths.ops.comparisons import detach
from owlad.maths.special.branches import only
from owlad.maths.special.incomplete_beta import log_binomial
from owlad.maths.special.student import finite_freedom
from owlad.scipy.forms.stats.frozen import Frozen, covers_distribution
from owlad.scipy.forms.stats.member import as_double
from owlad.scipy.frame.arguments import is_traced
from owlad.scipy.frame.objects import holding, provided

_SINGULAR = 1e6 * np.finfo(float).eps
"""SciPy takes an eigenvalue below this fraction of the largest for 0."""


class Spread:
    """A covariance matrix of order `dim`, given as a number, a diagonal, a matrix or a `scipy.stats.Covariance`."""

    def __init__(self, name: str, cov: Any, dim: int, allow_singular: bool) -> None:
        self.name, self.dim, self.rank, self.cov = name, dim, dim, cov
        if not isinstance(cov, scipy.stats.Covariance):
            self.cov = cov = cov.reshape(1) if dim == 1 and cov.size == 1 else cov
            if cov.shape not in ((), (dim,), (dim, dim)):
                raise ShapeError(f"{name}: the matrix has the shape {cov.shape}, but the mean has {dim} entries.")
        if is_traced(cov):
            self._factorise(cov, allow_singular)
        else:
            self.cov = scipy.stats.multivariate_normal(np.zeros(dim), cov, allow_singular).cov_object
            self.rank, self.log_det = self.cov.rank, self.cov.log_pdet

    def _factorise(self, cov: Value, allow_singular: bool) -> None:
        if cov.ndim < 2 or allow_singular:
            spectrum = np.linalg.eigvalsh(detach(cov)) if cov.ndim == 2 else cov
            regular = np.min(spectrum) > _SINGULAR * np.max(spectrum)
            cause = "the matrix must be positive definite, since the density has no derivative in a singular one"
            cov = provided(cov, regular, f"{self.name}: {cause}. Add a small multiple of the identity.")
        self.root = factor(self.name, cov, True, "the matrix") if cov.ndim == 2 else np.sqrt(cov) * np.ones(self.dim)
        self.log_det = 2 * np.sum(np.log(np.diagonal(self.root) if cov.ndim == 2 else self.root))

    def matrix(self) -> Value:
        if isinstance(self.cov, scipy.stats.Covariance):
            return self.cov.covariance
        return self.cov if self.cov.ndim == 2 else self.cov * np.eye(self.dim)

    def whiten(self, x: Value) -> Value:
        """The rows of `x` in coordinates in which the covariance is the identity."""
        if isinstance(self.cov, scipy.stats.Covariance):
            return x @ self.cov.whiten(np.eye(self.dim))
        if self.root.ndim == 1:
            return x / self.root
        return divide(self.name, self.root, x.reshape(-1, self.dim).T, lower=True).T.reshape(x.shape)

    def spans(self, x: Value) -> Value:
        """Whether the rows of `x` lie in the range of the matrix."""
        if self.rank == self.dim:
            return True
        values, vectors = np.linalg.eigh(self.matrix())
        return np.linalg.norm(detach(x) @ vectors[:, : self.dim - self.rank], axis=-1) < 1e3 * _SINGULAR * values[-1]


class Elliptical(Frozen):
    def __init__(self, centre: Any, cov: Any, allow_singular: bool) -> None:
        if not isinstance(cov, scipy.stats.Covariance):
            cov = as_double(self.name, 1 if cov is None else cov)
        centre = None if centre is None else as_double(self.name, centre)
        if isinstance(cov, scipy.stats.Covariance) or centre is None:
            self.dim = cov.shape[0] if len(cov.shape) == 2 else 1
        else:
            self.dim = centre.size
        if centre is not None and centre.size != 1 and centre.shape != (self.dim,):
            raise ShapeError(f"{self.name}: the mean has the shape {centre.shape}, and must be ({self.dim},).")
        self._centre = np.zeros(self.dim) if centre is None else centre.reshape(-1) + np.zeros(self.dim)
        self._spread = Spread(self.name, cov, self.dim, allow_singular)

    def _deviations(self, x: Any) -> Value:
        x = as_double(self.name, x)
        x = x[..., None] if x.ndim == 0 or (x.ndim == 1 and self.dim == 1) else x
        if x.shape[-1] not in (1, self.dim):
            raise ShapeError(f"{self.name}: the last axis of x has {x.shape[-1]} entries, but the mean has {self.dim}.")
        return x - self._centre

    def _squared_distances(self, deviations: Value) -> Value:
        return np.sum(np.square(self._spread.whiten(deviations)), axis=-1)

    @holding
    def pdf(self, x: Any) -> Value:
        return np.exp(self.logpdf(x))


class Normal(Elliptical):
    name = "scipy.stats.multivariate_normal"

    def __init__(self, mean: Any, cov: Any, allow_singular: bool = True) -> None:
        super().__init__(mean, cov, allow_singular)
        self.mean = self._centre

    @property
    @holding
    def cov(self) -> Value:
        return self._spread.matrix()

    def _log_volume(self) -> Value:
        return self._spread.rank * math.log(2 * math.pi) + self._spread.log_det

    @holding
    def logpdf(self, x: Any) -> Value:
        deviations = self._deviations(x)
        y = -0.5 * (self._log_volume() + self._squared_distances(deviations))
        return np.squeeze(only(self._spread.spans(deviations), y, -np.inf))[()]

    @holding
    def entropy(self) -> Value:
        return 0.5 * (self._log_volume() + self._spread.rank)


class Student(Elliptical):
    name = "scipy.stats.multivariate_t"

    def __init__(self, loc: Any, shape: Any, df: Any, allow_singular: bool = True) -> None:
        super().__init__(loc, shape, allow_singular)
        df = as_double(self.name, 1 if df is None else df)
        if df.size != 1:
            raise ShapeError(f"{self.name}: df must be one number.")
        self.loc, self.df = (
            self._centre,
            provided(df.reshape(()), df > 0, f"{self.name}: df must be greater than zero."),
        )

    @property
    @holding
    def shape(self) -> Value:
        return self._spread.matrix()

    @holding
    def logpdf(self, x: Any) -> Value:
        df, half = finite_freedom(self.df), self.dim / 2
        # Γ(df/2 + d/2) / Γ(df/2), through a binomial coefficient that keeps its digits for a large df.
        log_ratio = log_binomial(df / 2, half) + math.lgamma(half + 1) - np.log1p(self.dim / df)
        decay = (df / 2 + half) * np.log1p(self._squared_distances(self._deviations(x)) / df)
        return np.squeeze(log_ratio - half * np.log(np.pi * df) - self._spread.log_det / 2 - decay)[()]


covers_distribution(
    scipy.stats.multivariate_normal,
    Normal,
    ["logpdf", "pdf", "entropy"],
    scipy.stats.multivariate_normal(),
    lambda frozen: Normal(frozen.mean, frozen.cov_object),
)
covers_distribution(
    scipy.stats.multivariate_t,
    Student,
    ["logpdf", "pdf"],
    scipy.stats.multivariate_t(),
    lambda frozen: Student(frozen.loc, frozen.shape, frozen.df),
)
