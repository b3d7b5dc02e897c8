"""Undo what SciPy's minimisers do to the warnings filters, when several threads run them.

BFGS's fallback line search, COBYLA and COBYQA use `warnings.catch_warnings`, which puts back the list that it found.
If two threads overlap, the second one puts back the first one's list, with its filter. A lock would prevent that, but
would also hang a function that waits for solves on other threads.
"""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

_LOCK = threading.Lock()


class _Solves:
    """Those that are running, and the filters that the first of them found."""

    count = 0
    have_overlapped = False
    filters: Any = None


def _is_scipys(entry: tuple[Any, ...]) -> bool:
    action, message, category = entry[:3]
    if action == "ignore":
        return category.__name__ == "LineSearchWarning" or getattr(message, "pattern", "") == "delta_grad"
    return entry == ("error", None, Warning, None, 0)


@contextlib.contextmanager
def filters_kept() -> Iterator[None]:
    """A solve. The last of several to end restores the filters, but keeps any that the user has added meanwhile."""
    with _LOCK:
        _Solves.have_overlapped = _Solves.count > 0
        _Solves.filters = _Solves.filters if _Solves.count else warnings.filters
        _Solves.count += 1
    try:
        yield
    finally:
        with _LOCK:
            _Solves.count -= 1
            if not _Solves.count and _Solves.have_overlapped and warnings.filters is not _Solves.filters:
                first = _Solves.filters
                added = [entry for entry in warnings.filters if entry not in first and not _is_scipys(entry)]
                warnings.filters = added + first if added else first
