"""A report's second derivatives, by name and as a labelled matrix."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from owlad.control.report.layout import as_html, as_text
from owlad.control.report.plots import count
from owlad.core.level import peek
from owlad.extras import require
from owlad.transforms.trees import flatten

COLUMNS = 8
"""How many rows and columns a printed Hessian shows."""


class Hessian(dict):
    """Second derivatives: ``H["m"]["k"]`` or ``H["m", "k"]`` by name, and ``np.asarray(H)`` as one matrix.

    The matrix has a row for each entry of the parameters, in their own order, named in `labels`. It prints as a table.
    """

    name = "metric"

    def __init__(self, blocks: Mapping[Any, Any], labels: list[str], name: str = name) -> None:
        super().__init__(blocks)
        self.labels, self.name = list(labels), name

    def __missing__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2:
            by_place = all(isinstance(i, (int, np.integer)) for i in key)
            return np.asarray(self)[key] if by_place else self[key[0]][key[1]]
        raise KeyError(key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return _matrix([np.asarray(x, dtype) for x in flatten(self)[0]])

    def _cells(self, top: int | None) -> tuple[str, list[list[str]], str]:
        matrix, labels = _matrix([np.asarray(peek(x)) for x in flatten(self)[0]]), self.labels[: count("table", top)]
        rows = [[label, *(f"{x + 0:.4g}" for x in matrix[i, : len(labels)])] for i, label in enumerate(labels)]
        rest = len(self.labels) - len(labels)
        return (
            f"Hessian of {self.name}",
            [["", *labels], *rows],
            f"... and {rest} more rows and columns" if rest else "",
        )

    def table(self, top: int | None = COLUMNS) -> str:
        """The first `top` rows and columns (None for all) as text."""
        return as_text(*self._cells(top))

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return as_html(*self._cells(COLUMNS))

    def to_dataframe(self) -> Any:
        """The whole matrix, as a pandas DataFrame."""
        return require("pandas", "pandas", "to_dataframe").DataFrame(np.asarray(self), self.labels, self.labels)


class Hessians(dict):
    """The `Hessian` of each of several metrics, by name."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))

    def _repr_html_(self) -> str:
        return "\n".join(hessian._repr_html_() for hessian in self.values())


def _matrix(blocks: list[np.ndarray]) -> np.ndarray:
    """The square matrix that has these blocks, row after row."""
    number = math.isqrt(len(blocks))
    sizes = [math.isqrt(diagonal.size) for diagonal in blocks[:: number + 1]]
    return np.block([[blocks[i * number + j].reshape(m, n) for j, n in enumerate(sizes)] for i, m in enumerate(sizes)])
