"""The one table from NumPy's callables to owlad's, behind operators and both override protocols.

Rules are written in plain NumPy and reach other ops through this table, so no op imports another.
A key is a ufunc, a NumPy function, a pair such as ``(np.add, "reduce")``, or `operator.getitem`
or `operator.setitem`. Under `slice` is the quick ``(a, {"index": index})`` for a normalised basic index.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

Value: TypeAlias = Any
"""A NumPy array, a scalar, or a traced stand-in for one."""

Function: TypeAlias = Callable[..., Any]

NUMPY: dict[Any, Function] = {}

REMEDIES: dict[Any, str] = {}
"""What to do instead, for the callables that are refused by name."""


def public_name(key: Any) -> str:
    """The name by which a user knows a key of the table."""
    if isinstance(key, tuple):
        return f"{public_name(key[0])}.{key[1]}"
    module = getattr(key, "__module__", None) or ""
    name = getattr(key, "__name__", repr(key))
    return f"np{module[5:]}.{name}" if module.startswith("numpy") else name
