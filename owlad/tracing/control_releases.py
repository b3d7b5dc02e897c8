"""Which releases of python-control owlad's traced forms fit. Any other is rewritten like any other package."""

import re
import sys
from collections.abc import Iterable
from typing import Any

_FITTING = re.compile(r"0\.10\.([2-9]|\d\d)")


def _release_of(module: Any) -> str:
    """The release of python-control, if this names a module of it and not of a user's own package `control`."""
    if type(module) is not str or not module.startswith("control."):
        return ""
    package = getattr(sys.modules.get("control"), "__dict__", {})
    return str(package.get("__version__", "")) if "use_fbs_defaults" in package else ""


def is_python_control(module: Any) -> bool:
    """Whether this names a module of python-control, in a release that fits."""
    return bool(release := _release_of(module)) and bool(_FITTING.match(release))


def release_advice(modules: Iterable[str]) -> str:
    """A line for an error that arose in these modules, if one is of a release that does not fit."""
    release = next(filter(None, map(_release_of, modules)), "")
    if not release or _FITTING.match(release):
        return ""
    return f"\nowlad.traceable covers python-control 0.10.2 and later releases of 0.10, but this is {release}."
