"""The correlation of two samples, and the straight line through them."""

from typing import Any

import numpy as np
import scipy.stats

from owlad.arrays.handles import hold
from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.maths.scipy_ufuncs import sp
from owlad.scipy.forms.stats.descriptive import Sample
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers
from owlad.scipy.frame.objects import provided


class Pairs:
    """The sums of squares and of products of two samples, about their means."""

    def __init__(self, name: str, x: Any, y: Any, axis: Any) -> None:
        self.name = f"scipy.stats.{name}"
        x, y = (np.atleast_1d(as_floats(a)) for a in (x, y))
        sample = Sample(name, [x, y], axis, "propagate")
        whole = sample.arrays[0]
        along = None if axis is None else axis % whole.ndim - whole.ndim
        lengths = {a.size if along is None else a.shape[along] if a.ndim >= -along else 1 for a in (x, y)}
        self.n = lengths.pop()
        if lengths or self.n < 3:
            raise ShapeError(f"{self.name}: x and y must have the same length along the axis, of 3 or more.")
        self.means = [sample.result(sample.mean(a), False) for a in sample.arrays]
        x, y = (a - sample.mean(a) for a in sample.arrays)
        self.xx, self.xy, self.yy = (sample.result(sample.sum(a), False) for a in (x * x, x * y, y * y))

    def correlation(self) -> Value:
        r = self.xy / np.sqrt(self.xx) / np.sqrt(self.yy)
        return r + (np.clip(detach(r), -1, 1) - detach(r))

    def pvalue(self, alternative: str) -> Value:
        """If the samples are independent, (1 + r) / 2 has a symmetric beta distribution."""
        if alternative not in ("two-sided", "less", "greater"):
            raise ArgumentError(f"{self.name}: alternative must be 'two-sided', 'less' or 'greater'.")
        r = self.correlation()
        below = -np.abs(r) if alternative == "two-sided" else r if alternative == "less" else -r
        tail = sp.betainc(self.n / 2 - 1, self.n / 2 - 1, (1 + below) / 2)
        return 2 * tail if alternative == "two-sided" else tail


class Result:
    """Unpacks and is indexed as SciPy's results are, and has their attributes."""

    def __init__(self, items: dict[str, Value], **others: Value) -> None:
        vars(self).update({name: hold(x) for name, x in (items | others).items()})
        self._items = tuple(getattr(self, name) for name in items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)


@covers(scipy.stats.pearsonr)
@composite
def pearsonr(x: Any, y: Any, alternative: str, axis: Any = 0) -> Result:
    pairs = Pairs("pearsonr", x, y, axis)
    r = pairs.correlation()
    return Result({"statistic": r, "pvalue": pairs.pvalue(alternative)}, correlation=r)


@covers(scipy.stats.linregress)
@composite
def linregress(x: Any, y: Any, alternative: str, axis: Any = 0) -> Result:
    if y is None:
        raise ArgumentError("scipy.stats.linregress: give x and y separately.")
    pairs = Pairs("linregress", x, y, axis)
    (mean_x, mean_y), r = pairs.means, pairs.correlation()
    slope = pairs.xy / provided(pairs.xx, pairs.xx != 0, f"{pairs.name}: all the values of x are identical.")
    error = np.sqrt((1 - r * r) * pairs.yy / pairs.xx / (pairs.n - 2))
    line = {"slope": slope, "intercept": mean_y - slope * mean_x}
    fit = {"rvalue": r, "pvalue": pairs.pvalue(alternative), "stderr": error}
    return Result(line | fit, intercept_stderr=error * np.sqrt(pairs.xx / pairs.n + mean_x**2))
