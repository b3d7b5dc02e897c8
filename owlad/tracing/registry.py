"""The one table from NumPy's callables to owlad's, behind operators and both override protocols.

Rules are written in plain NumPy and reach other ops through this table, so no op imports another.
A key is a ufunc, a NumPy function, or a pair such as ``(np.add, "reduce")``.
"""

from collections.abc import Callable
from typing import Any

from owlad.core.spec import Function, Value

NUMPY: dict[Any, Function] = {}

REMEDIES: dict[Any, str] = {}
"""What to do instead, for the callables that are refused by name."""


class TracedSparse:
    """The base of the sparse matrices that hold traced entries, by which the packages before `sparse` know one."""


class Hooks:
    """What traced values need of the packages above this one, which fill these in when they are imported."""

    pack: Callable[[Any], Value]
    """A list or an object array as one value."""
    getitem: Callable[[Value, Any], Value]
    """``a[index]``."""
    get_basic: Function
    """The same, quickly, as ``get_basic(a, index=index)`` for a normalised index without arrays."""
    put: Callable[[Value, Any], Value]
    """A copy of `a` after a list of writes (index, value)."""
    view: Function
    """The class `View`."""
    row: Function
    """The class `Row`."""
    with_labels: Function
    """``with_labels(ufunc, *operands)``, where an operand has pandas' labels."""
    sparse_class: Function
    """The class `SparseMatrix`."""
    traced_sparse: Function
    """One of SciPy's sparse matrices as a `SparseMatrix`."""
    open_sparse: Callable[[Any], tuple[Value, Any]]
    """The entries of a sparse matrix, traced or SciPy's, and its layout, which makes a matrix from other entries."""
    recorded: Callable[[Function], Function]
    """The function to call in place of a user's. While a graph is recorded, that one's loops become ops."""
    checkpoint: Function
    """``checkpoint(f, args, kw, is_taped)``: the call as an op of the graph being recorded, or else NotImplemented."""


HOOKS = Hooks()


def public_name(key: Any) -> str:
    """The name by which a user knows a key of the table."""
    if isinstance(key, tuple):
        return f"{public_name(key[0])}.{key[1]}"
    module = getattr(key, "__module__", None) or ""
    name = getattr(key, "__name__", repr(key))
    return f"np{module[5:]}.{name}" if module.startswith("numpy") else name
