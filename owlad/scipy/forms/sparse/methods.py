"""The methods and operators of SciPy's own sparse matrices, for when they meet a traced value."""

import functools
from typing import Any

from owlad.core.spec import Function
from owlad.rewriting.objects import member
from owlad.rewriting.table import replaces
from owlad.scipy.frame.arguments import is_traced, plain
from owlad.scipy.frame.covering import call_plainly, named_like
from owlad.sparse import arithmetic
from owlad.sparse.layouts import FORMATS, Kind
from owlad.sparse.matrix import SparseMatrix, become_traced, traced
from owlad.sparse.storage import plain_indices


def _index(original: Function, self: Any, key: Any) -> Any:
    return original(self, plain_indices(key))


def _write(name: str, original: Function, self: Any, *args: Any, **kw: Any) -> Any:
    """A write of traced values. The matrix itself must take them, since other names may refer to it."""
    if name == "__setitem__" and not is_traced(args[1]):
        return call_plainly(original, (self, plain_indices(args[0]), args[1]), {})
    if name.startswith("__i") and not arithmetic.is_scalar(args[0]):
        return getattr(traced(self), name)(*args)
    return getattr(become_traced(self), name)(*args, **kw)


def _compute(name: str, original: Function, self: Any, *args: Any, **kw: Any) -> Any:
    return getattr(SparseMatrix, name)(self, *args, **kw)


_OPERATORS = [f"__{side}{name}__" for name in ("add", "sub", "mul", "matmul") for side in ("", "r")]
_FORMS: dict[str, Function] = {
    **{name: functools.partial(_compute, name) for name in (*_OPERATORS, "__truediv__", "__pow__")},
    **{name: functools.partial(_compute, name) for name in ("multiply", "dot", "power")},
    **{name: functools.partial(_write, name) for name in ("__setitem__", "setdiag", "__imul__", "__itruediv__")},
    **{name: functools.partial(_write, name) for name in ("__iadd__", "__isub__")},
    "__getitem__": _index,
}


def _cover(original: Function, form: Function) -> None:
    """As `covers`, but quicker, and with no search of the matrix itself: these are called in users' loops."""

    @replaces(original)
    @named_like(original)
    def method(self: Any, *args: Any, **kw: Any) -> Any:
        if is_traced(args) or is_traced(kw):
            return form(original, self, *args, **kw)
        return original(self, *plain(args), **{name: plain(x) for name, x in kw.items()})

    method.form, method.listed = form, False  # type: ignore[attr-defined]


for _kind in [Kind(format, is_matrix).scipy_class for format in FORMATS for is_matrix in (False, True)]:
    for _name, _form in _FORMS.items():
        if (_original := member(_kind, _name)) is not None:
            _cover(_original, _form)
