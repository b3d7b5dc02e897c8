"""Save the state that a function can change, so that an extra run of it can be undone.

That state is the global random generators, and what the function reaches through its variables and arguments:
generators, lists, dicts, sets, small arrays and instances of the user's own classes. A library's objects are left
alone, since they may mirror something that cannot be put back, such as a file.
"""

import collections
import functools
import itertools
import pickle
import random
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from owlad.arrays.conversion import SCALARS
from owlad.core.level import Layer
from owlad.threads import POOL_NAME
from owlad.tracing.callers import package_of
from owlad.tracing.constants.copies import same_bits
from owlad.transforms.capture.reflection import (
    Attributes,
    Cell,
    Globals,
    Holder,
    Items,
    Listed,
    Members,
    Variables,
    is_compiled,
    is_installed,
    is_opaque,
)

# These bound the cost of the search, which is repeated at every call while a log grows.
_MAX_OBJECTS, _MAX_PARTS, _MAX_KEYS, _MAX_BYTES = 500, 100, 10_000, 1 << 16


def _may_write(thread: threading.Thread) -> bool:
    """Whether `thread` is another one that may run the user's code."""
    return not (thread.daemon or thread is threading.current_thread() or thread.name.startswith(POOL_NAME))


class SavedState:
    """The state that `f` reaches, as it is now.

    Nothing is saved while the program has other threads at work, since their writes would be undone too.
    """

    def __init__(self, f: Any) -> None:
        self._holders: list[Holder] = []
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._generators: list[tuple[Callable[[], Any], Callable[[Any], None], bytes]] = []
        self.was_changed = False
        """Whether `restore` has ever had anything to undo."""
        self.has_iterator = False
        """Whether `f` reaches an iterator, whose state cannot be saved."""
        if not any(map(_may_write, threading.enumerate())):
            self._save_generator(functools.partial(np.random.get_state, legacy=False), np.random.set_state)
            self._save_generator(random.getstate, random.setstate)
            self._search(f)

    def restore(self) -> None:
        """Put back whatever has changed."""
        for holder in self._holders:
            if holder.changes():
                self.was_changed = True
                holder.restore()
        for x, kept in self._arrays:
            if x.flags.writeable and x.shape == kept.shape and not same_bits(x, kept):
                self.was_changed = True
                x[...] = kept
        for read, write, pickled in self._generators:
            if pickle.dumps(read()) != pickled:
                self.was_changed = True
                write(pickle.loads(pickled))

    def has_changed(self) -> bool:
        """Whether a variable, an attribute or an entry of a container has changed."""
        return any(holder.changes() for holder in self._holders)

    def holds(self, x: Any) -> bool:
        """Whether `x` is one of the containers or instances whose state has been saved."""
        return any(holder.owner is x for holder in self._holders)

    def has_new_numbers(self) -> bool:
        """Whether a generator, an array or a stored float has changed. A count of calls or a growing log is not one."""
        stores = [(holder.read(), holder.changes()) for holder in self._holders if not isinstance(holder, Listed)]
        lists = [(holder.owner, holder.before) for holder in self._holders if isinstance(holder, Listed)]
        new = [parts.get(key) for parts, keys in stores for key in keys]
        new += [x for now, before in lists for x, old in zip(now, before, strict=False) if x is not old]
        return (
            any(isinstance(x, (float, complex, np.inexact, np.ndarray, Layer)) for x in new)
            or any(not same_bits(x, kept) for x, kept in self._arrays)
            or any(pickle.dumps(read()) != pickled for read, _, pickled in self._generators)
        )

    def _search(self, root: Any) -> None:
        """Save what `root` reaches, nearest first."""
        queue = collections.deque([root])
        seen: dict[int, Any] = {}
        while queue and len(seen) < _MAX_OBJECTS:
            x = queue.popleft()
            if type(x) not in SCALARS and type(x) is not str and id(x) not in seen:
                seen[id(x)] = x
                self.has_iterator |= hasattr(type(x), "__next__")
                queue.extend(itertools.islice(self._save(x), _MAX_PARTS))

    def _save(self, x: Any) -> Iterable[Any]:
        """Save the state of `x` itself, and give the objects that it refers to."""
        kind = type(x)  # A traced value answers `isinstance` as an array would.
        if kind is np.ndarray:
            if x.flags.owndata and x.dtype.kind in "biufc" and x.nbytes <= _MAX_BYTES:
                self._arrays.append((x, x.copy("K")))
        elif issubclass(kind, np.random.Generator):
            return [x.bit_generator]
        elif issubclass(kind, np.random.BitGenerator):
            self._save_generator(lambda: x.state, functools.partial(setattr, x, "state"))
        elif issubclass(kind, np.random.RandomState):
            self._save_generator(functools.partial(x.get_state, legacy=False), x.set_state)
        elif kind is random.Random:
            self._save_generator(x.getstate, x.setstate)
        elif kind in (types.MethodType, types.BuiltinMethodType):
            return [x.__self__, getattr(x, "__func__", None)]
        elif issubclass(kind, functools.partial):
            return [x.func, *x.args, *x.keywords.values()]
        elif issubclass(kind, tuple):
            return x
        elif issubclass(kind, (list, collections.deque)):
            return self._hold(Listed(x))
        elif issubclass(kind, (dict, set)):
            if kind.__module__ in ("builtins", "collections") and len(x) <= _MAX_KEYS:
                return self._hold(Items(x) if issubclass(kind, dict) else Members(x)).values()
        elif is_compiled(x):
            return [x.__wrapped__]
        elif kind is types.FunctionType:
            return () if is_opaque(x) else self._save_variables(x)
        elif package_of(kind.__module__) == "owlad":  # Only a call of the user's function leads to the user's state.
            return [getattr(x, "__dict__", {}).get(name) for name in ("f", "args", "kw")]
        elif kind is types.SimpleNamespace or not (is_opaque(x) or is_installed(kind)):
            bases = [base for base in kind.__mro__ if not is_installed(base)]
            return [*self._hold(Attributes(x)).values(), *(part for base in bases for part in vars(base).values())]
        return ()

    def _save_variables(self, f: Any) -> Iterable[Any]:
        variables = Variables(f)
        assigned = [x for cell in variables.assigned for x in self._hold(Cell(cell)).values()]
        attributes = self._hold(Attributes(f)).values()  # Such as `f.calls`.
        return [*assigned, *attributes, *self._hold(Globals(f)).values(), *variables.before.values()]

    def _hold(self, holder: Holder) -> Any:
        self._holders.append(holder)
        return holder.before

    def _save_generator(self, read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        # Some states hold arrays, which `!=` cannot compare.
        self._generators.append((read, write, pickle.dumps(read())))
