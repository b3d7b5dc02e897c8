"""`gaussian_kde`, in its data, weights and bandwidth, and in the points at which it is evaluated."""

import math
from typing import Any

import numpy as np
from scipy.stats import gaussian_kde

from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.linalg.direct.cholesky import factor
from owlad.linalg.direct.triangular import divide
from owlad.maths.scipy_ufuncs import sp
from owlad.scipy.forms.special import logsumexp
from owlad.scipy.forms.stats.member import as_double
from owlad.scipy.frame.covering import covers, passes, unsupported
from owlad.scipy.frame.objects import provided

_NAME = "scipy.stats.gaussian_kde"

passes(gaussian_kde.scotts_factor, gaussian_kde.silverman_factor)


@covers(gaussian_kde)
def estimate(dataset: Any, bw_method: Any, weights: Any) -> gaussian_kde:
    """SciPy's own object, with traced attributes. Its methods that are not covered are then refused by name."""
    self = object.__new__(gaussian_kde)
    self.dataset = np.atleast_2d(as_double(_NAME, dataset))
    if self.dataset.ndim > 2 or self.dataset.shape[1] < max(len(self.dataset), 2):
        cause = f"the dataset has the shape {self.dataset.shape}"
        raise ShapeError(f"{_NAME}: {cause}. It needs a column for each point, and no fewer points than dimensions.")
    self.d, self.n = self.dataset.shape
    weights = np.ones(self.n) if weights is None else as_double(_NAME, weights)
    if weights.shape != (self.n,):
        raise ShapeError(f"{_NAME}: there are {self.n} points, but the weights have the shape {weights.shape}.")
    weights = provided(weights, weights >= 0, f"{_NAME}: the weights must not be negative.")
    self._weights = weights / np.sum(weights)
    self._neff = 1 / np.sum(np.square(self._weights))
    set_bandwidth(self, bw_method)
    return self


@covers(gaussian_kde.set_bandwidth)
def set_bandwidth(self: Any, bw_method: Any) -> None:
    if type(self)._compute_covariance is not gaussian_kde._compute_covariance:
        raise unsupported(f"{_NAME}.set_bandwidth", "a subclass's own covariance", "Write the estimate with NumPy.")
    if isinstance(bw_method, str):
        if bw_method not in ("scott", "silverman"):
            raise ArgumentError(f"{_NAME}: bw_method must be 'scott', 'silverman', a number or a function.")
        self.covariance_factor = self.scotts_factor if bw_method == "scott" else self.silverman_factor
    elif callable(bw_method):
        self.covariance_factor = lambda: bw_method(self)
    elif bw_method is not None:
        if np.ndim(bw_method):
            raise ShapeError(f"{_NAME}: a bandwidth must be one number.")
        self.covariance_factor = lambda: bw_method
    self.factor = self.covariance_factor()
    centred = self.dataset - (self.dataset @ self.weights)[:, None]
    self.covariance = (centred * self.weights) @ centred.T * (self.factor**2 / (1 - 1 / self.neff))
    self.cho_cov = factor(_NAME, self.covariance, True, "the covariance of the data")


def _exponents(self: Any, points: Any) -> Value:
    """The logarithm of each kernel, along the last axis, at each point."""
    points = np.atleast_2d(as_double(_NAME, points))
    points = points.T if points.shape == (1, self.d) else points
    if points.ndim > 2 or len(points) != self.d:
        raise ShapeError(f"{_NAME}: the points have the shape {points.shape}, but the data has {self.d} dimensions.")
    queries, centres = (divide(_NAME, self.cho_cov, x, lower=True) for x in (points, as_double(_NAME, self.dataset)))
    distances = sum(np.square(queries[i][:, None] - centres[i]) for i in range(self.d))
    return -0.5 * distances - (np.sum(np.log(np.diagonal(self.cho_cov))) + self.d / 2 * math.log(2 * math.pi))


@covers(gaussian_kde.evaluate)
def evaluate(self: Any, points: Any) -> Value:
    return np.exp(_exponents(self, points)) @ self.weights


@covers(gaussian_kde.pdf)
def pdf(self: Any, x: Any) -> Value:
    return evaluate(self, x)


@covers(gaussian_kde.logpdf)
def logpdf(self: Any, x: Any) -> Value:
    return logsumexp(_exponents(self, x), axis=1, b=self.weights, keepdims=False, return_sign=False)


@covers(gaussian_kde.integrate_box_1d)
def integrate_box_1d(self: Any, low: Any, high: Any) -> Value:
    if self.d != 1:
        raise ShapeError(f"{_NAME}.integrate_box_1d: the data has {self.d} dimensions, and must have one.")
    below, above = (sp.ndtr((end - self.dataset[0]) / self.cho_cov[0, 0]) for end in (low, high))
    return (above - below) @ self.weights
