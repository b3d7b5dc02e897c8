"""The standard library's `statistics`, which takes floats apart into exact fractions, and so cannot be traced."""

import functools
import statistics
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.core.level import is_live
from owlad.core.spec import Function, Value
from owlad.maths.scipy_ufuncs import sp
from owlad.rewriting.table import replaces


def _of_sample(original: Function, form: Function, least: int = 1) -> None:
    @replaces(original)
    def function(data: Any, *rest: Any, **kw: Any) -> Value:
        data = list(data)
        return (
            form(pack(data))
            if is_live(data) and len(data) >= least and not (rest or kw)
            else original(data, *rest, **kw)
        )


_of_sample(statistics.mean, np.mean)
_of_sample(statistics.fmean, np.mean)
_of_sample(statistics.pvariance, np.var)
_of_sample(statistics.pstdev, np.std)
_of_sample(statistics.variance, functools.partial(np.var, ddof=1), least=2)
_of_sample(statistics.stdev, functools.partial(np.std, ddof=1), least=2)


def _of_normal(original: Function, form: Function) -> None:
    @replaces(original)
    def method(normal: statistics.NormalDist, x: Any) -> Value:
        return form(normal.mean, normal.stdev, x) if is_live(x) and normal.stdev else original(normal, x)


_of_normal(statistics.NormalDist.pdf, lambda mu, s, x: np.exp(-(((x - mu) / s) ** 2) / 2) / (s * np.sqrt(2 * np.pi)))
_of_normal(statistics.NormalDist.cdf, lambda mu, s, x: sp.ndtr((x - mu) / s))
_of_normal(statistics.NormalDist.inv_cdf, lambda mu, s, p: mu + s * sp.ndtri(p))
