"""Borrow a large array instead of copying it, and raise if it has changed by the time that it is needed again."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.errors import TracingError
from owlad.tracing.constants.checksums import Checksum, checksum
from owlad.tracing.constants.copies import COPY_LIMIT


class Loan:
    """A borrowed array, with the checksum that it had when the op `label` used it.

    All the steps that used the same entries share one loan, so a sweep checks them once.
    """

    __slots__ = ("_checked_in", "array", "checksum", "label")
    _sweep = object()

    def __init__(self, array: np.ndarray, label: str, known: Checksum | None = None) -> None:
        self.array, self.label = array.view(), label  # A view, since the owner could also assign to its shape.
        self.checksum = known or checksum(array)
        self._checked_in: object = None

    @classmethod
    def start_sweep(cls) -> None:
        """Make every loan due for a check. That includes those of an enclosing sweep, as user code may have run."""
        cls._sweep = object()

    @property
    def is_due(self) -> bool:
        """Whether the array has not been checked since the last sweep started."""
        return self._checked_in is not Loan._sweep

    def check(self, known: Checksum | None = None) -> None:
        """Raise if the array has changed. The caller may already know its present checksum."""
        sweep = Loan._sweep
        if (known or checksum(self.array)) != self.checksum:
            raise TracingError(
                f"{self.label}: a plain array of shape {self.array.shape} changed after it was used, and the "
                f"derivative needs its old value. Arrays over {COPY_LIMIT >> 20} MB are not "
                "copied: pass array.copy(), or use a new array each time."
            )
        self._checked_in = sweep


def after_checking(loans: Sequence[Loan], rule: Callable[..., Any], *args: Any) -> Any:
    """Check the borrowed arrays that a reverse rule reads, and then return ``rule(*args)``."""
    for loan in loans:
        if loan.is_due:
            loan.check()
    return rule(*args)
