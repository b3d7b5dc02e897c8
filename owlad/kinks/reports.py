"""Where a kink was met, and what the user is told about it."""

import linecache
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from owlad.core.hooks import Source
from owlad.tracing.callers import warn

_MOST_LISTED = 5


class Policy(NamedTuple):
    """Derivatives of this `order` and above are checked, and `report` is given the kinks that affect them."""

    order: int
    report: Callable[[Sequence["Site"]], None]


class Site(NamedTuple):
    """A call of an op at a kink, with the policy that held then. `check_jump` explains `to_rounding`."""

    label: str
    source: Source
    policy: Policy
    to_rounding: bool = False


def describe(sites: Sequence[Site]) -> str:
    """Each op with the user's line, as in a traceback."""
    places = dict.fromkeys((site.label, *site.source) for site in sites)
    return "".join(
        f'\n  {label}, File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()
        for label, file, line in list(places)[:_MOST_LISTED]
    )


def _warn(sites: Sequence[Site]) -> None:
    warn(
        f"A second or higher derivative was taken exactly at a kink or a tie, so it may be wrong:{describe(sites)}\n"
        "Move the point off the kink, or use a smooth form, such as np.logaddexp or scipy.special.expit."
    )


WARNING = Policy(2, _warn)
POLICY: ContextVar[Policy] = ContextVar("owlad_kink_policy", default=WARNING)


def without_checks(f: Callable[[], Any]) -> Any:
    """``f()``, during which no derivative is checked."""
    token = POLICY.set(Policy(sys.maxsize, _warn))
    try:
        return f()
    finally:
        POLICY.reset(token)


def report(found: Iterable[tuple[bool, Sequence[Site]]]) -> None:
    """Report the sites whose flag is set, if there are any."""
    if sites := [site for flag, group in found if flag for site in group]:
        sites[0].policy.report(sites)
