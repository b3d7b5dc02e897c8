"""The functions that transforms return. They are objects and not closures, so that they can be pickled."""

import functools
import pkgutil
import sys
import types
from typing import Any, Self

from owlad.core.spec import Function
from owlad.transforms.arguments import check_callable, name_of


class FunctionLike:
    """An object that stands for the function `wrapped`, and acts as a function does in a class, a copy or a pickle.

    A subclass gives its state by `__getstate__`, and takes it back by `restore`.
    """

    @property
    def wrapped(self) -> Function:
        raise NotImplementedError

    def restore(self, state: Any) -> None:
        """Set up an unpickled object."""
        raise NotImplementedError

    def around(self, change: Function) -> Any:
        """The same transform, of ``change(wrapped)``. By default it is this object, unchanged."""
        return self

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[arg-type]

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        module, name = self._users_name()
        found = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(module))
        if found is self and module != "__main__":
            return pkgutil.resolve_name, (f"{module}:{name}",)
        return _blank, (type(self),), self._named_state if found is self else self.__getstate__()

    def __setstate__(self, state: Any) -> None:
        self.restore(state() if callable(state) else state)

    def _users_name(self) -> tuple[str, str]:
        f: Any = self
        while isinstance(f, FunctionLike):
            f = f.wrapped
        return getattr(f, "__module__", None) or "", getattr(f, "__qualname__", "")

    @functools.cached_property
    def _named_state(self) -> Function:
        """The state of a decorator in `__main__`, as a function that gives it.

        The decorator has taken the name of the user's function, so pickle cannot find that function. But pickle can
        find this one by name, and cloudpickle sends it by value, as a process with another `__main__` needs.
        """
        state = self.__getstate__()

        def give() -> Any:
            return state

        give.__module__, name = self._users_name()
        give.__qualname__ = f"{name}._named_state"
        return give


def _blank(kind: Any) -> Any:
    return kind.__new__(kind, print)  # A partial cannot be made without some function.


class Transformed(FunctionLike, functools.partial[Any]):
    """``body(f, *settings, ...)``, as a function of the remaining arguments."""

    __name__: str

    @property
    def wrapped(self) -> Function:
        return self.args[0]

    def around(self, change: Function) -> Function:
        twin = type(self)(self.func, change(self.wrapped), *self.args[1:])
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> Any:
        return self.func, self.args, None, {"__name__": self.__name__, "__qualname__": self.__name__}

    def restore(self, state: Any) -> None:
        functools.partial.__setstate__(self, state)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


def transformed(name: str, body: Function, f: Function, *settings: Any) -> Function:
    """What the transform `name` returns: the function ``(*args, **kw) -> body(f, *settings, *args, **kw)``."""
    check_callable(name, f)
    function = Transformed(body, f, *settings)
    label = f"{name}({name_of(f)})"
    vars(function).update(__name__=label, __qualname__=label)
    return function
