"""List what the table holds for SciPy, for the manual's coverage page."""

import pkgutil

from owlad.rewriting.table import entries
from owlad.scipy import forms
from owlad.scipy.frame.names import public_name
from owlad.scipy.frame.routing import load_forms

ALSO_LISTED: dict[str, list[str]] = {}
"""For a module, the objects that are covered through the methods of their class, such as its distributions."""


def covered_names() -> dict[str, list[str]]:
    """For each of SciPy's modules, the names of what takes traced values."""
    for module in pkgutil.iter_modules(forms.__path__):
        load_forms(module.name)
    names = {module: set(listed) for module, listed in ALSO_LISTED.items()}
    for original, _ in entries():
        if (getattr(original, "__module__", None) or "").startswith("scipy."):
            name = getattr(original, "__qualname__", original.__name__)
            if "._" not in f".{name}".replace(".__", "."):
                names.setdefault(public_name(original).removesuffix(f".{name}"), set()).add(name)
    return {module: sorted(names[module], key=str.lower) for module in sorted(names)}
