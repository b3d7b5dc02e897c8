"""`jit`, and the function that it returns."""

import functools
from collections.abc import Sequence
from typing import Any

from owlad.compiler.api.dispatch import Dispatcher
from owlad.compiler.graph.record import describe_unrolled
from owlad.compiler.runtime.backends import BACKENDS
from owlad.core.spec import Function
from owlad.errors import ArgumentError
from owlad.transforms.arguments import check_callable, name_of
from owlad.transforms.wrappers import FunctionLike


class Jitted(FunctionLike):
    """The function that `jit` returns. It is pickled without what it has compiled."""

    def __init__(self, f: Function, backend: str, static: Sequence[int]) -> None:
        functools.update_wrapper(self, f, updated=())
        self.__name__ = name_of(f)
        self._settings = backend, static
        self._dispatcher = Dispatcher(f, backend, static)
        self._call = self._dispatcher.call

    def __call__(self, /, *args: Any, **kw: Any) -> Any:
        return self._call(args, kw)

    def __repr__(self) -> str:
        return f"<jit of {self.__name__}>"

    @property
    def unrolled(self) -> list[str]:
        """For each loop that has run as Python in the recordings so far, a sentence with its line and the reason."""
        return describe_unrolled(self._dispatcher.unrolled)

    @property
    def wrapped(self) -> Function:
        return self.__wrapped__  # type: ignore[attr-defined]

    def around(self, change: Function) -> Function:
        twins = vars(self).setdefault("_twins", {})  # They are kept, so that each compiles once.
        if change not in twins:
            changed = change(self.wrapped)
            twins[change] = None if changed is self.wrapped else Jitted(changed, *self._settings)
        return twins[change] or self

    def __getstate__(self) -> Any:
        return self.wrapped, *self._settings

    def restore(self, state: Any) -> None:
        Jitted.__init__(self, *state)


def jit(f: Function, backend: str = "auto", static_argnums: int | Sequence[int] = ()) -> Function:
    """Compile `f`, once for each combination of shapes, dtypes and static arguments.

    The first call records `f` as a graph and builds it. Later calls run only the compiled code, so
    side effects such as `print` do not happen again. Guards keep the results those of `f`: it is
    recorded again when a branch goes another way, or when a global, a closure variable or an attribute
    that it reads has changed. If that keeps happening, or if `f` draws random numbers, it runs
    uncompiled, with a warning.

    It is quickest outermost, as in ``jit(grad(f))``. Inside another transform it is one op, whose derivatives are
    compiled when they are first needed.

    Parameters
    ----------
    backend : {"auto", "c", "numpy", "cuda"}
        "auto" is C where there is a compiler, and NumPy elsewhere.
    static_argnums
        The positions of arguments that are not traced. They must be hashable.

    Examples
    --------
    >>> import numpy as np
    >>> import owlad
    >>> jit(owlad.grad(lambda x: np.sum(x**2)))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    check_callable("jit", f)
    if backend not in BACKENDS:
        raise ArgumentError(f"jit: the backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}.")
    return Jitted(f, backend, (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums))
