"""Watch all that a plain loop's body or an `if` touches while it is recorded, and stop it before it has an effect.

It may change only what it has made itself. Any other change to a container, an object or a plain array is undone. A
call is let through only if the callee is watched in turn, or is known to have no effect.
"""

import collections
import random
import types
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from owlad.arrays.conversion import SCALARS, holds_traced
from owlad.compiler.flow.bodies import BODY, Body
from owlad.compiler.plain.conversion import root_of
from owlad.compiler.plain.spans import Span
from owlad.core.level import Layer
from owlad.core.spec import Function
from owlad.rewriting.engine.rewrite import is_library
from owlad.rewriting.objects import INTERCEPTED
from owlad.tracing.constants.copies import same_bits, snapshot
from owlad.transforms.capture.reflection import Attributes, Holder, Items, Listed, Members

JOURNALS: ContextVar[tuple["Journal", ...]] = ContextVar("owlad_journals", default=())
"""One for each plain statement that is being recorded, the innermost last."""

_RANDOM = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_HARMLESS_NAMES = """init new post_init init_subclass call repr eq hash setattr delattr
getnewargs getstate setstate reduce copy deepcopy replace annotate annotate_func"""
_HARMLESS_METHODS = frozenset(f"__{name}__" for name in _HARMLESS_NAMES.split())


class _PlainArray(Holder):
    def read(self) -> Any:
        return snapshot(self.owner)

    def changes(self) -> set[Any]:
        return set() if same_bits(self.owner, self.before) else {...}

    def write(self, target: Any, parts: Any) -> None:
        target[...] = parts


_HOLDERS: dict[Any, type[Holder]] = {list: Listed, collections.deque: Listed, dict: Items, set: Members}


def _holder(x: Any) -> Holder | None:
    if type(x) is np.ndarray:
        return _PlainArray(x) if x.flags.writeable else None
    if found := next((holder for kind, holder in _HOLDERS.items() if issubclass(type(x), kind)), None):
        return found(x)
    return Attributes(x) if is_users(x) else None


def is_users(x: Any) -> bool:
    """Whether `x` is an instance whose state is all in attributes that can be put back."""
    return type(x) is types.SimpleNamespace or not (isinstance(x, type) or is_library(type(x).__module__))


class Journal:
    """What one run of a body has touched.

    Attributes
    ----------
    arrays
        By id, the roots of the traced arrays that it has named.
    read
        The ids of the containers that it has used in any way but to append to them, or to read one of the last items.
    depths
        By the id of a list, how many of the items that it had at the start were read, counting from the end.
    growing
        The ids of the lists that are known to gain items at each step.
    counted
        The ids of those of them that it has indexed by the loop's counter.
    collectors
        By the id of a list that gains items at only some steps, what takes those items.
    skipped
        Why an arm of a branch could not be recorded, if the loop has gone on without one.
    """

    def __init__(self) -> None:
        body = BODY.get()
        assert body is not None
        self.body: Body = body
        self.is_outermost_loop = self.is_cheap_to_unroll = False
        self.collectors: Mapping[int, Any] = {}
        self.skipped: str | None = None
        self.holders: dict[int, Holder] = {}
        self.arrays: dict[int, Any] = {}
        self.read: set[int] = set()
        self.depths: collections.Counter[int] = collections.Counter()
        self.growing: Sequence[int] = ()
        self.counted: set[int] = set()

    def run(self, f: Function, *args: Any) -> Any:
        """``f(*args)``, watched."""
        token = JOURNALS.set((*JOURNALS.get(), self))
        try:
            return f(*args)
        finally:
            JOURNALS.reset(token)

    def watch(self, x: Any) -> None:
        """Note the state of `x`, unless that has been done."""
        if isinstance(x, Layer):
            self.arrays[id(root_of(x))] = root_of(x)
            return
        x = root_of(x) if type(x) is np.ndarray else x
        if id(x) not in self.holders and (holder := _holder(x)) is not None:
            self.holders[id(x)] = holder
            self.body.ages.note(x)

    def changed(self) -> list[Holder]:
        """What the body has changed so far."""
        return [holder for holder in self.holders.values() if holder.changes()]

    def undo(self) -> None:
        """Put back what the body has changed."""
        for holder in self.holders.values():
            holder.restore()


def refuse(cause: str) -> NoReturn:
    """End the recording of the innermost plain statement, before the line that is running does this."""
    raise JOURNALS.get()[-1].body.object_to(cause)


def assigns_outside() -> None:
    """The hook at the start of a function that declares a global or a nonlocal variable."""
    if JOURNALS.get():
        refuse("assigns a variable outside its function")


def watch(x: Any, is_read: bool = True) -> None:
    """Have each journal note the state of `x`."""
    for journal in JOURNALS.get():
        journal.watch(x)
        if is_read:
            journal.read.add(id(x))


def has_operators(kind: type) -> bool:
    """Whether Python may run a method of this class by itself, where no hook can see it."""
    names = frozenset() if kind is not super and is_library(kind.__module__) else INTERCEPTED[kind]
    return type(names) is not frozenset or any(name[:2] == "__" for name in names - _HARMLESS_METHODS)


def seen(x: Any) -> Any:
    """The hook for a value that is read."""
    if JOURNALS.get() and type(x) not in SCALARS:
        if issubclass(type(x), (Iterator, *_RANDOM)):
            refuse("uses an iterator or a random generator")
        if has_operators(type(x)) or (issubclass(type(x), np.ndarray) and type(x) is not np.ndarray):
            refuse(f"uses a {type(x).__name__}, whose special methods may have effects")
        watch(x)
    return x


def seen_whole(x: Any) -> Any:
    """`seen`, for a value whose items a library may use, where no hook sees them."""
    pending, met = [seen(x)] if JOURNALS.get() else [], set()
    while pending:
        if type(part := pending.pop()) in (list, tuple) and id(part) not in met:
            met.add(id(part))
            pending += [item for item in part if type(item) not in SCALARS]
        elif issubclass(type(part), Iterator) or has_operators(type(part)):
            seen(part)
    return x


def updated(x: Any) -> Any:
    """The hook for a value that may be changed in place. A change to a library's object, such as a table, is unseen."""
    kind = type(seen(x))
    if not JOURNALS.get() or issubclass(kind, (Layer, np.ndarray, np.generic, Span, *_HOLDERS)):
        return x
    if hasattr(kind, "__setitem__") or hasattr(kind, "__iadd__"):
        refuse(f"changes a {kind.__name__}")
    return x


def raises() -> NoReturn:
    """What stands for a `raise` statement in a body."""
    raise RuntimeError("a step would raise an error")


def as_text(x: Any) -> Any:
    """The hook for a value that is formatted. The text of a traced one would be that of its example."""
    if JOURNALS.get() and holds_traced(x):
        refuse("writes a traced value as text")
    return x


def entered(manager: Any) -> Any:
    """The hook for the subject of a `with`."""
    if JOURNALS.get() and type(manager) is not np.errstate:
        refuse("has a `with` statement")
    return manager
