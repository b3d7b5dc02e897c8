"""List what the table holds for SciPy, for the manual's coverage page and the advice in errors."""

import importlib
import pkgutil

from owlad.rewriting.table import entries, replacement
from owlad.scipy.frame.names import public_name

ALSO_LISTED: dict[str, list[str]] = {}
"""For a module, the objects that are covered through the methods of their class, such as its distributions."""


def covered_names() -> dict[str, list[str]]:
    """For each of SciPy's modules, the names of what takes traced values."""
    importlib.import_module("owlad.scipy.frame.all_forms")
    names = {module: set(listed) for module, listed in ALSO_LISTED.items()}
    for original, new in entries():
        if (getattr(original, "__module__", None) or "").startswith("scipy.") and getattr(new, "listed", True):
            name = getattr(original, "__qualname__", original.__name__)
            if "._" not in f".{name}".replace(".__", "."):
                names.setdefault(public_name(original).removesuffix(f".{name}"), set()).add(name)
    return {module: sorted(names[module], key=str.lower) for module in sorted(names)}


def is_refused(name: str) -> bool:
    """Whether `name`, such as ``scipy.stats.ncx2.pdf``, is known to have no traced form."""
    try:
        original = pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError):
        return False
    new = replacement(original)
    owner = getattr(original, "__self__", original)
    if hasattr(owner, "_parse_args"):  # Distributions share their methods.
        return owner.name not in ALSO_LISTED["scipy.stats"] or not hasattr(new, "form")
    return new is not None and new is not original and not hasattr(new, "form")
