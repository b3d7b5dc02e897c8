"""`jit`, and the function that it returns."""

import functools
import inspect
import pkgutil
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from owlad.compiler.api.backends import BACKENDS
from owlad.compiler.api.dispatch import Dispatcher
from owlad.compiler.api.recording import name_of
from owlad.core.spec import Function
from owlad.errors import ArgumentError
from owlad.transforms.arguments import check_callable


class Jitted:
    """The function that `jit` returns. It can be a method, and it is pickled without what it has compiled."""

    __wrapped__: Function

    def __init__(self, f: Function, backend: str, static: Sequence[int]) -> None:
        functools.update_wrapper(self, f, updated=())
        self.__name__ = name_of(f)
        self._call = Dispatcher(f, backend, static).call
        # pickle stores this function by its name, and cloudpickle by its contents. See `__reduce__`.
        self._recipe = recipe = lambda: (f, backend, static)
        inner = inspect.unwrap(f)
        recipe.__module__ = getattr(inner, "__module__", None) or ""
        recipe.__qualname__ = f"{getattr(inner, '__qualname__', '')}._recipe"

    def __call__(self, /, *args: Any, **kw: Any) -> Any:
        return self._call(args, kw)

    def __get__(self, instance: Any, owner: type | None = None) -> Function:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit of {self.__name__}>"

    def __reduce__(self) -> Any:
        """As a decorator, this object has taken its function's name, so pickle cannot find that function.

        The object is then stored by that name. But a worker may have another `__main__`, and cloudpickle must send it
        the code. `_recipe` serves both: pickle finds it as an attribute of this object, and cloudpickle copies it.
        """
        module, name = self._recipe.__module__, self._recipe.__qualname__.removesuffix("._recipe")
        named = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(module))
        if named is self and module != "__main__":
            return pkgutil.resolve_name, (f"{module}:{name}",)
        recipe = self._recipe if named is self else functools.partial(tuple, self._recipe())
        return object.__new__, (Jitted,), recipe

    def __setstate__(self, recipe: Callable[[], Any]) -> None:
        Jitted.__init__(self, *recipe())


def jit(f: Function, backend: str = "auto", static_argnums: int | Sequence[int] = ()) -> Function:
    """Compile `f`, once for each combination of shapes, dtypes and static arguments.

    The first call records `f` as a graph and builds it. Later calls run only the compiled code, so
    side effects such as `print` do not happen again. Guards keep the results those of `f`: it is
    recorded again when a branch goes another way, or when a global, a closure variable or an attribute
    that it reads has changed. If that keeps happening, or if `f` draws random numbers, it runs
    uncompiled, with a warning.

    Put `jit` outermost, as in ``jit(grad(f))``. Inside another transform it is right, but no faster.

    Parameters
    ----------
    backend : {"auto", "c", "numpy", "cuda"}
        "auto" is C where there is a compiler, and NumPy elsewhere.
    static_argnums
        The positions of arguments that are not traced. They must be hashable.

    Examples
    --------
    >>> import owlad
    >>> jit(owlad.grad(lambda x: np.sum(x**2)))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    check_callable("jit", f)
    if backend not in BACKENDS:
        raise ArgumentError(f"jit: the backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}.")
    return Jitted(f, backend, (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums))
