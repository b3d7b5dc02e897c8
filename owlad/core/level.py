"""Levels, and the one step that every op takes: hand the spec to the highest level present."""

import itertools
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from owlad.core.spec import Spec
from owlad.errors import ArgumentTypeError, RuleError
from owlad.tracing.registry import Value
from owlad.tracing.traced import Traced, live

Keywords = dict[str, Any]

# Tags only ever grow. A depth counter would give an escaped value, or another thread's, our tag.
fresh_tag = itertools.count(1).__next__

OPEN_LEVELS: ContextVar[tuple["Level", ...]] = ContextVar("owlad_levels", default=())
"""The levels of the transforms that are running, outermost first."""


class Level:
    """One running transform. As a context manager, it is open inside the block."""

    manual = False
    differentiates = True
    keeps_sources = False
    """Whether tapes inside this level must note the user's line for each op."""
    advice = ""
    """Added to the error for a value that is forced out of this level."""

    def __init__(self, tag: float | None = None) -> None:
        self.tag = fresh_tag() if tag is None else tag
        self.open = True

    def __enter__(self) -> Self:
        self._token = OPEN_LEVELS.set((*OPEN_LEVELS.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        self.open = False
        OPEN_LEVELS.reset(self._token)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        """Peel this level off `args`, call the op again, and apply the level's rule."""
        raise NotImplementedError

    def lift(self, x: Value) -> Value:
        """A constant as a value of this level, so that an op with an effect cannot bypass it."""
        return x

    def outlived(self, x: Value) -> Value:
        """What `x` stands for once this level has closed."""
        return x.primal

    def known(self, x: Value) -> Value:
        """`x` without this level, for Python to branch on."""
        return x.primal

    def owns(self, x: Value) -> bool:
        """Whether `x` is traced at this level."""
        return isinstance(x, Traced) and x.level is self

    def lower(self, spec: Spec, primals: Any, kw: Keywords) -> Value:
        """Call the op again, on operands that this level has peeled."""
        out = bind(spec, primals, kw)
        if type(out) is np.ndarray:
            if out.dtype.kind == "O":
                kinds = ", ".join(type(x).__name__ for x in primals)
                raise ArgumentTypeError(
                    f"{spec.label} cannot take operands of these types: {kinds}. Pass dense arrays of "
                    "numbers; a sparse matrix can be used only with `@` and linsolve."
                )
            return out
        if isinstance(out, tuple):
            return tuple(self.beneath(spec, x) for x in out)
        return self.beneath(spec, out)

    def beneath(self, spec: Spec, x: Value) -> Value:
        """Check that a result of `spec` is not traced at this level or above, and give it a dtype."""
        if not isinstance(x, Traced):
            return np.asarray(x)[()] if type(x) in (float, int, complex, bool) else x
        x = live(x)
        if isinstance(x, Traced) and x.level.tag >= self.tag:
            raise closure_error(spec.label)
        return x


def bind(spec: Spec, args: Any, kw: Keywords) -> Value:
    """Apply an op to operands that are plain or traced, but are not handles."""
    top = None
    for x in args:
        if isinstance(x, Traced) and (top is None or x.level.tag > top.tag):
            top = x.level
    if top is None:
        return spec.ff(*args, **kw)
    if top.open:
        return top.apply(spec, args, kw)
    return bind(spec, [live(x) for x in args], kw)


def running() -> bool:
    """Whether the caller is inside a transform, and not inside a user's spec."""
    return bool(OPEN_LEVELS.get())


def closure_error(label: str) -> RuleError:
    """The error for a spec whose functions close over a traced value."""
    return RuleError(
        f"{label}: the op's functions close over a traced value, whose derivative they would lose. "
        "Pass that value to the op as an operand."
    )
