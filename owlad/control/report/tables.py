"""Sensitivity reports: how a design metric depends on each named parameter."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from owlad.control.report import plots
from owlad.control.report.hessians import Hessian, Hessians
from owlad.control.report.layout import as_html, as_text
from owlad.control.report.parameters import CHANGE, Parameters, entries, members
from owlad.core.level import peek
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError
from owlad.extras import require
from owlad.transforms.arguments import release
from owlad.transforms.grad import value_and_grad
from owlad.transforms.jacobian import jacobian

ROWS = 20
"""How many rows a printed report shows."""


class Report:
    """The sensitivity of one metric f to parameters p. It prints as a ranked table.

    Attributes
    ----------
    name : str
    value
        The metric.
    gradient
        ∂f/∂p, in the structure of the parameters.
    elasticity
        (p / f)·∂f/∂p, likewise: the percentage change in f for 1% in p. It is NaN where f = 0.
    std
        The first-order standard deviation of f, √Σ(σ·∂f/∂p)², for independent parameters; or None.
    """

    def __init__(self, name: str, metric: Function, params: Parameters, value: Value, slopes: list[Value]) -> None:
        self.name, self._metric, self._params = name, metric, params
        self.value, self._slopes = release(value), list(map(release, slopes))
        self.gradient = params.structure.build(map(release, slopes))
        scale = np.where(self.value == 0, np.nan, self.value)
        self._elasticities = [g * p / scale + 0 for g, p in zip(self._slopes, params.leaves, strict=True)]
        self.elasticity = params.structure.build(map(release, self._elasticities))
        self.std = None
        if params.std is not None:
            effects = [np.ravel(g * std) for g, std in zip(self._slopes, params.std, strict=True)]
            self.std = release(np.linalg.norm(np.concatenate(effects)))

    @cached_property
    def hessian(self) -> Hessian:
        """∂²f/∂p∂q, as ``hessian[p][q]``; ``np.asarray`` makes it a matrix. It is computed when first read."""

        def gradient(leaves: Sequence[Value]) -> Any:
            value, slopes = value_and_grad(self._metric)(leaves)
            if not np.allclose(peek(value), peek(self.value), rtol=np.finfo(value.dtype).eps ** 0.5, atol=0):
                raise ArgumentError(
                    f"sensitivity: {self.name} was {self.value} and is now {value}, so something that it reads has "
                    "changed. Read .hessian before changing that, or make the report again."
                )
            return slopes

        rows, build = jacobian(gradient, mode="reverse")(self._params.leaves), self._params.structure.build
        return Hessian(members(build(members(build(row)) for row in rows)) or {}, self._params.labels, self.name)

    def _ranked(self) -> tuple[list[str], dict[str, np.ndarray]]:
        """The entries' names and the table's columns, the most influential first."""
        value, slope = entries(self._params.leaves), entries(self._slopes)
        columns = {"value": value, "derivative": slope, "elasticity": entries(self._elasticities)}
        keys = [slope, slope * value]
        if self._params.std is not None:
            std = entries(self._params.std)
            columns |= {"std": std, "effect": slope * std + 0}
            keys.append(columns["effect"])
        order = np.lexsort([-np.nan_to_num(np.abs(key), nan=np.inf) for key in keys])
        return [self._params.labels[i] for i in order], {title: column[order] for title, column in columns.items()}

    def _cells(self, top: int | None) -> tuple[str, list[list[str]], str]:
        """The heading, the rows of text under their titles, and a note of what was left out."""
        labels, columns = self._ranked()
        shown = labels[: plots.count("table", top)]
        rows = [[label, *(f"{column[i]:.4g}" for column in columns.values())] for i, label in enumerate(shown)]
        heading = f"{self.name} = {self.value:.6g}" + ("" if self.std is None else f" ± {self.std:.3g}")
        rest = len(labels) - len(shown)
        return heading, [["parameter", *columns], *rows], f"... and {rest} more" if rest else ""

    def table(self, top: int | None = ROWS) -> str:
        """The `top` entries (None for all) as text, ranked by elasticity, or by effect σ·∂f/∂p given `std`."""
        return as_text(*self._cells(top))

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return as_html(*self._cells(ROWS))

    def to_dataframe(self) -> Any:
        """The whole ranked table, as a pandas DataFrame indexed by parameter."""
        pandas = require("pandas", "pandas", "to_dataframe")
        labels, columns = self._ranked()
        return pandas.DataFrame(columns, pandas.Index(labels, name="parameter"))

    def plot(self, top: int | None = 10, ax: Any = None) -> Any:
        """A tornado plot of the `top` entries, on `ax` if given. It returns the matplotlib Figure.

        Each bar is the first-order change in the metric when one entry moves by its standard
        deviation, or by 10% where `std` was not given. An entry with no effect gets no row.
        """
        return plots.tornado(self.name, peek(self.value), *self._bars(top), self.std is not None, ax)

    def _bars(self, top: int | None) -> tuple[list[str], np.ndarray]:
        """The names and effects of the `top` entries whose effect is more than rounding error."""
        (labels, columns), value = self._ranked(), peek(self.value)
        effects = columns.get("effect", CHANGE * columns["value"] * columns["derivative"])
        if not (np.isfinite(value) and np.isfinite(effects).all()):
            raise ArgumentError(
                f"plot: {self.name} = {value}, or one of its derivatives, is not finite. Print the report."
            )
        eps, sizes = np.finfo(value.dtype).eps, np.abs(effects)
        shown = np.flatnonzero(sizes > max(eps**0.6 * sizes.max(), 16 * eps * abs(value)))[: plots.count("plot", top)]
        return [labels[i] for i in shown], effects[shown]


class Reports(Mapping):
    """The `Report` of each of several metrics, by name.

    `value`, `gradient`, `elasticity`, `hessian` and `std` are dicts with an entry for each metric.
    """

    def __init__(self, reports: dict[Any, Report]) -> None:
        self._reports = reports
        self.value, self.gradient, self.elasticity, self.std = (
            {key: getattr(report, field) for key, report in reports.items()}
            for field in ("value", "gradient", "elasticity", "std")
        )

    def __getitem__(self, key: Any) -> Report:
        return self._reports[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    @property
    def hessian(self) -> Hessians:
        """Each metric's Hessian, computed when first read."""
        return Hessians({key: report.hessian for key, report in self.items()})

    def table(self, top: int | None = ROWS) -> str:
        """Each metric's table."""
        return "\n\n".join(report.table(top) for report in self.values())

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return "\n".join(report._repr_html_() for report in self.values())

    def to_dataframe(self) -> Any:
        """All the tables, as a pandas DataFrame indexed by metric and parameter."""
        pandas = require("pandas", "pandas", "to_dataframe")
        return pandas.concat({report.name: report.to_dataframe() for report in self.values()}, names=["metric"])

    def plot(self, top: int | None = 10) -> Any:
        """A matplotlib Figure with a tornado plot for each metric."""
        axes = plots.panels([len(report._bars(top)[0]) for report in self.values()])
        for report, ax in zip(self.values(), axes, strict=True):
            report.plot(top, ax)
        return axes[0].figure
