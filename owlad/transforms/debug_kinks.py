"""Find the op, and the user's line, at which a derivative is taken at a kink or a tie."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from owlad.core.hooks import WATCHER, Source
from owlad.core.level import open_levels
from owlad.core.spec import Spec, Value, Values
from owlad.errors import ArgumentError
from owlad.kinks.reports import POLICY, Policy, Site, describe
from owlad.modes.reverse import Tape


class _Idle:
    """A watcher that does nothing. While there is a watcher, tapes skip the fast path and `jit` does not compile."""

    def tangent(self, spec: Spec, tangent: Value, inputs: Values = ()) -> None: ...

    def results(self, tangents: Values) -> None: ...

    def adjoint(self, spec: Spec, adjoint: Value, source: Source | None) -> None: ...


@contextlib.contextmanager
def reporting_kinks(report: Callable[[Sequence[Site]], None], order: int) -> Iterator[None]:
    """A context in which `report` is given the kinks that affect a derivative of `order` or above."""
    with contextlib.ExitStack() as restore:
        restore.callback(POLICY.reset, POLICY.set(Policy(order, report)))
        if order == 1:  # The fast path makes no checks.
            restore.callback(WATCHER.reset, WATCHER.set(WATCHER.get() or _Idle()))
            for level in open_levels():
                if isinstance(level, Tape):
                    level.fast = False
        yield


def _refuse(sites: Sequence[Site]) -> None:
    raise ArgumentError(
        f"debug_kinks: a derivative was taken exactly at a kink or a tie, so it is only a convention:{describe(sites)}"
        "\nMove the point off the kink, or use a smooth form, such as np.logaddexp or scipy.special.expit."
    )


def debug_kinks() -> contextlib.AbstractContextManager[None]:
    """A context in which differentiating exactly at a kink or a tie raises, at first order too.

    The error is a `ValueError` that names the op, and the file and line that called it. A kink does
    not count if the derivative is the same on both sides of it, as for a constant or an unused entry.
    Every op is slower meanwhile, and functions under `jit` run uncompiled.

    Examples
    --------
    >>> import numpy as np, owlad
    >>> with owlad.debug_kinks():
    ...     owlad.grad(lambda z: np.exp(-np.abs(z)))(0.0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    owlad.errors.ArgumentError: debug_kinks: a derivative was taken exactly at a kink or a tie...
    """
    return reporting_kinks(_refuse, order=1)
