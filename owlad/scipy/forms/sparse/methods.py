"""The methods and operators of SciPy's own sparse matrices, for when they meet a traced value."""

import functools
import inspect
import weakref
from typing import Any

from owlad.core.level import open_levels
from owlad.core.spec import Function
from owlad.rewriting.objects import member
from owlad.rewriting.stores import journal_of
from owlad.rewriting.table import replaces
from owlad.scipy.frame.arguments import is_traced, plain, settle
from owlad.scipy.frame.covering import named_like
from owlad.sparse import arithmetic
from owlad.sparse.layouts import FORMATS, Kind
from owlad.sparse.matrix import SparseMatrix, traced
from owlad.sparse.storage import before_change, plain_indices
from owlad.tracing.foreign_operands import has_traced_data


@functools.cache
def _successor(kind: Any) -> type:
    """A subclass of `SparseMatrix` that Python lets an instance of `kind` change to: their first ancestors agree."""
    while kind.__dictoffset__:
        kind = kind.__base__
    named = {"__module__": SparseMatrix.__module__}
    return type(
        "SparseMatrix", (SparseMatrix, dict) if kind is dict else (type("Blank", (kind,), named), SparseMatrix), named
    )


def _become(matrix: Any, kind: type, like: Any) -> None:
    vars(object)["__class__"].__set__(matrix, kind)
    matrix.__dict__ = vars(like)


def _restore(reference: Any, kind: type, plain_value: Function) -> None:
    if (matrix := reference()) is not None:
        if matrix._stored is None:
            matrix._edits.numbering.make_plain(plain_value)
        handle, pattern = matrix._settled()
        _become(matrix, kind, matrix._kind.plain(plain_value(handle), pattern))


def _become_traced(matrix: Any) -> Any:
    """Turn one of SciPy's matrices into a traced one, in place, until the outermost transform ends."""
    before_change()
    restore = functools.partial(_restore, weakref.ref(matrix), type(matrix))
    _become(matrix, _successor(matrix.__class__), traced(matrix))
    for level in open_levels()[:1]:
        journal_of(level).repairs.append(restore)
    return matrix


def _with_traced(name: str, original: Function, self: Any, *args: Any, **kw: Any) -> Any:
    """A call in which an argument is traced, or else the matrix's `data`."""
    if name in ("__getitem__", "__setitem__") and not (has_traced_data(self) or is_traced(args[1:])):
        return original(self, plain_indices(args[0]), *map(plain, args[1:]))
    if name in ("__setitem__", "setdiag", "sum_duplicates", "sort_indices") or (
        name in ("__imul__", "__itruediv__") and arithmetic.is_scalar(args[0])
    ):
        return getattr(_become_traced(self), name)(*args, **kw)  # Other names may refer to this very matrix.
    if name in ("__matmul__", "__rmatmul__", "__mul__", "__rmul__", "dot"):  # These can take a constant as it is.
        return getattr(SparseMatrix, name)(self, *args, **kw)
    return getattr(traced(self), name)(*args, **kw)


def _cover(name: str, original: Function) -> None:
    """As `covers`, but quicker, since these are called in users' loops."""

    @replaces(original)
    @named_like(original)
    def method(self: Any, *args: Any, **kw: Any) -> Any:
        if has_traced_data(self) and not is_traced(self.data):
            settle(self)
        if has_traced_data(self) or is_traced(args) or is_traced(kw):
            return _with_traced(name, original, self, *args, **kw)
        return original(self, *plain(args), **{key: plain(x) for key, x in kw.items()})

    method.form, method.listed = _with_traced, False  # type: ignore[attr-defined]


_OPERATORS = [
    f"__{side}{name}__" for name in ("add", "sub", "mul", "matmul", "truediv", "pow") for side in ("", "r", "i")
]
_METHODS = [name for name in dir(SparseMatrix) if name[0] != "_"]

for _kind in [Kind(format, is_matrix).scipy_class for format in FORMATS for is_matrix in (False, True)]:
    for _name in [*_METHODS, *_OPERATORS, "__getitem__", "__setitem__", "__neg__"]:
        if inspect.isfunction(_original := member(_kind, _name)) and hasattr(SparseMatrix, _name):
            _cover(_name, _original)
    replaces(_kind.T.fget)(lambda self: traced(self).T if has_traced_data(self) else self.transpose())
