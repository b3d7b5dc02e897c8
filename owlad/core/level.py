"""Levels, their values, and `bind`: the one step that every op takes, which hands it to the highest level present."""

import itertools
import math
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from owlad.core.spec import Function, Keywords, Spec, Value
from owlad.errors import ArgumentTypeError, RuleError, TracingError

# Tags only ever grow. A depth counter would give an escaped value, or another thread's, our tag.
fresh_tag = itertools.count(1).__next__

OPEN_LEVELS: ContextVar[tuple["Level", ...]] = ContextVar("owlad_levels", default=())


class Layer:
    """An immutable value of one level, around a primal of a lower one. `Traced` makes it act as an array."""

    __slots__ = ("hints",)

    level: "Level"
    primal: Value
    hints: dict[Spec, Value]  # The factorisations of this value, once there are any.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.primal.shape

    @property
    def dtype(self) -> np.dtype:
        return self.primal.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


_NUMERIC = (np.generic, np.ndarray, float, int, complex)


class Level:
    """One running transform."""

    manual = False  # It belongs to Owl's manual interface, and never closes.
    differentiates = True
    records = False  # It records a graph, to be run later.
    later_levels: tuple["Level", ...] = ()  # The levels that will trace its graph: see tracing/orders.py.
    finds_pattern = False  # It follows which entries depend on which, so no rule may skip work for a zero.
    keeps_sources = False  # Tapes inside this level must note the user's line for each op.
    in_step = False  # Other processes run this level too, so no choice of method may depend on local sizes.
    saturated = False  # It has given an infinite value slope 0: see owlad/infinities.
    has_origins = False  # Some of its values may have constant entries: see infinities/constant_entries.py.
    kinks: Any = None  # Set once an op has met a kink: the driver passes its results to this. See owlad/kinks.
    advice = ""  # Added to the error for a value that is forced out of this level.
    doubts: Any = None  # Signs that a derivative was lost without an error: see tracing/doubts.py.
    ties: Any = None  # Signs that the code took a shortcut for a special point: see tracing/ties.py.
    slack = 0.0  # The share by which a solver's polishing has moved a result from that of the plain call.
    detached = False  # `stop_gradient` has met its values, so the derivative need not be the function's slope.
    on_close: Any = None  # Called just before this level closes: see rewriting/stores.py.
    faithful = True  # False once the function has caught an error, and so has branched where no level could see.

    def __init__(self, tag: float | None = None) -> None:
        self.tag = fresh_tag() if tag is None else tag
        self.open = True

    def while_open(self, f: Function, /, *args: Any) -> Any:
        """``f(*args)``, after which this level is closed.

        This is not a context manager, since Ctrl-C can interrupt `__exit__` before it has done anything.
        """
        outside = OPEN_LEVELS.get()
        try:
            OPEN_LEVELS.set((*outside, self))
            result = f(*args)
            self.close(outside)
        except BaseException:
            self.close(outside)
            raise
        return result

    def run(self, f: Function, inputs: Iterable[Value]) -> list[Value]:
        """The results of ``f(*inputs)``, without their handles, after which this level is closed."""
        return self.while_open(lambda: list(map(live, f(*inputs))))

    def close(self, outside: tuple["Level", ...]) -> None:
        """Stop tracing, and go back to the levels `outside`. It may be called twice."""
        try:
            if self.on_close is not None:
                vars(self).pop("on_close")()
        finally:
            self.open, self.doubts = False, None
            OPEN_LEVELS.set(outside)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        """Peel this level off `args`, call the op again, and apply the level's rule."""
        raise NotImplementedError

    def lift(self, x: Value) -> Value:
        """A constant as a value of this level, so that an op with an effect cannot bypass it."""
        return x

    def outlived(self, x: Value) -> Value:
        """The value to use for `x` once this level has closed."""
        return x.primal

    def known(self, x: Value) -> Value:
        """`x` without this level, for Python to branch on."""
        return x.primal

    def shown(self, x: Value) -> Value:
        """`x` without this level, for display."""
        return x.primal

    def note_fixed_order(self, x: Value) -> None:
        """Code has prepared only the derivatives in `x` that are being taken now. That matters only to a graph."""

    def may_be_infinite(self, x: Value) -> bool:
        """Whether a rule must allow for infinities in `x`, which has none now. Only a graph runs on other values."""
        return False

    def owns(self, x: Value) -> bool:
        """Whether `x` is traced at this level."""
        return isinstance(x, Layer) and x.level is self

    def owns_result(self, y: Value) -> bool:
        """As `owns`, for what the user's function returned. A value of a higher level is an error."""
        if not isinstance(y, Layer):
            return False
        if y.level.tag > self.tag:
            raise TracingError(
                "The function returned a value that is still traced at a tag made inside it. "
                "Return its primal, tangent or adjval."
            )
        return y.level is self

    def lower(self, spec: Spec, primals: Any, kw: Keywords) -> Value:
        """Call the op again, on operands that this level has peeled."""
        out = bind(spec, primals, kw)
        if type(out) is np.float64 or (type(out) is np.ndarray and out.dtype.kind != "O"):
            return out
        if isinstance(out, Layer):
            return self.beneath(spec, out)
        if isinstance(out, tuple):
            return tuple(self.beneath(spec, x) for x in out)
        if type(out) is np.ndarray or (spec.pointwise and not isinstance(out, _NUMERIC)):
            kinds = ", ".join(type(x).__name__ for x in primals)
            raise ArgumentTypeError(
                f"{spec.label} cannot take operands of these types: {kinds}. Pass dense arrays of "
                "numbers; a sparse matrix has operators and methods of its own."
            )
        return self.beneath(spec, out)

    def beneath(self, spec: Spec, x: Value) -> Value:
        """Check that a result of `spec` is not traced at this level or above, and give it a dtype."""
        if not isinstance(x, Layer):
            return np.asarray(x)[()] if type(x) in (float, int, complex, bool) else x
        if x.level.open and x.level.tag < self.tag:
            return x
        if isinstance(x := live(x), Layer) and x.level.tag >= self.tag:
            raise closure_error(spec.label)
        return x


def bind(spec: Spec, args: Any, kw: Keywords) -> Value:
    """Apply an op to operands that are plain or traced, but are not handles."""
    top = None
    for x in args:
        if isinstance(x, Layer) and (top is None or x.level.tag > top.tag):
            top = x.level
    if top is None:
        return spec.ff(*args, **kw)
    if top.open:
        return top.apply(spec, args, kw)
    return bind(spec, [live(x) for x in args], kw)


def live(x: Value) -> Value:
    """`x` without its handle, and without the levels that it has outlived."""
    while isinstance(x, Layer) and not x.level.open:
        x = x.level.outlived(x)
    return x


def known(x: Value) -> Value:
    """The plain value of `x`, for Python to branch on. A batch refuses; a graph adds a guard."""
    while isinstance(x := live(x), Layer):
        x = x.level.known(x)
    return x


def peek(x: Value) -> Value:
    """The plain array under `x`, for display only: no level learns that it was read."""
    while isinstance(x, Layer):
        x = x.level.shown(x)
    return x


def glance(x: Value) -> Value:
    """As `peek`, where only the shape and the layout matter. So a graph need not run a loop to find the entries."""
    while isinstance(x, Layer):
        x = x.primal
    return x


def is_live(x: Any) -> bool:
    """Whether `x`, or anything in a nest of sequences and object arrays, is traced at an open level."""
    if type(x) in (list, tuple) or (type(x) is np.ndarray and x.dtype == object):
        return any(map(is_live, x.flat if type(x) is np.ndarray else x))
    return isinstance(live(x), Layer)


def open_levels() -> tuple[Level, ...]:
    """The levels of the running transforms, outermost first. A thread can inherit levels that have since closed."""
    levels = OPEN_LEVELS.get()
    return levels and tuple([level for level in levels if level.open])


def recording() -> bool:
    """Whether a graph is being recorded here."""
    return any(level.records for level in open_levels())


def pattern_level(x: Value) -> Level | None:
    """The level that finds a sparsity pattern from `x`, unless `x` reaches it only through a graph."""
    x = live(x)
    while isinstance(x, Layer) and not x.level.records:
        if x.level.finds_pattern:
            return x.level
        x = x.primal
    return None


def running() -> bool:
    """Whether the caller is inside a transform, and not inside a user's rule."""
    return bool(open_levels())


def closure_error(label: str) -> RuleError:
    """The error for a spec whose functions close over a traced value."""
    return RuleError(
        f"{label}: the op's functions close over a traced value, whose derivative they would lose. "
        "Pass that value to the op as an operand."
    )
