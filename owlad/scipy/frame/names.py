"""The names by which users know SciPy's callables."""

import sys
from typing import Any


def public_name(g: Any) -> str:
    """A name such as ``scipy.linalg.solve``, or ``scipy.stats.rv_continuous.pdf`` for a method."""
    parts = (getattr(getattr(g, "__objclass__", g), "__module__", None) or "scipy").split(".")
    name = getattr(g, "__qualname__", None) or getattr(g, "__name__", type(g).__name__)
    modules = [".".join(parts[:n]) for n in range(2, len(parts) + 1) if not any(p[:1] == "_" for p in parts[:n])]
    exporters = [module for module in modules if name.partition(".")[0] in vars(sys.modules.get(module, sys))]
    return f"{(exporters or modules or ['scipy'])[0]}.{name.replace('_gen.', '.')}"
