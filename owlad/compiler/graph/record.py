"""The level that records a graph. It runs each op on example values, which gives every shape."""

import collections
import operator
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.graph.blocks import Nested
from owlad.compiler.graph.nodes import GUARD, GUARD_TYPE, INPUT, PICK, Listing, Node, constant
from owlad.compiler.graph.postponed import CAREFUL, Postponed
from owlad.core.broadcasting import is_inexact
from owlad.core.hooks import SWEEPING, Source
from owlad.core.level import Level, bind, live
from owlad.core.spec import Function, Keywords, Spec, Value
from owlad.errors import CompileError, TracingError
from owlad.maths.ops.casts import cast_op
from owlad.maths.ops.comparisons import isnan
from owlad.maths.ops.matmul import matmul
from owlad.maths.ops.shapes import transpose_op
from owlad.modes.snapshots import Snapshots
from owlad.tracing.callers import Position, user_position, user_source
from owlad.tracing.constants.copies import COPY_LIMIT
from owlad.tracing.constants.keys import constant_key
from owlad.tracing.traced import Traced

MAX_NODES = 250_000

JIT_BACKEND: ContextVar[str | None] = ContextVar("owlad_jit_backend", default=None)
"""The backend of the `jit` that is recording, for an op that makes code of its own."""

_PYTHON_SCALARS = (float, int, bool, complex)


class Recorded(Traced):
    """A node with its example value.

    It is `weak` if it stands for a Python scalar, and `pinned` once a guard has fixed its value.
    """

    __slots__ = ("level", "node", "pinned", "primal", "weak")

    def __init__(self, primal: Value, node: Node, level: Level, weak: bool = False) -> None:
        self.primal, self.node, self.level, self.weak = primal, node, level, weak
        self.pinned = False

    @property
    def plain(self) -> Value:
        """The example value, as a Python scalar if it stands for one."""
        return self.primal.item() if self.weak else self.primal


class Original(NamedTuple):
    """The array that a large constant was copied from, and the user's matrix products that took it."""

    array: np.ndarray
    positions: set[Position]


class Recorder(Level):
    """The level of `trace` and `jit`: it adds a node to `nodes` for each op, and a guard for each branch."""

    differentiates = False
    records = True
    keeps_sources = True
    nests = True  # Whether the graph may have loops, branches and calls that the user has not asked for.
    advice = "\nUnder jit or trace the value would be frozen into the graph: make it a static argument instead."

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.postponed = Postponed()
        self.unrolled: dict[Source, str] = {}  # Why each loop that ran as Python was not recorded as one op.
        self.declined: collections.Counter[Source] = collections.Counter()  # How much each has failed to be, here.
        self.shared: dict[Any, Any] = {}  # What the inner graphs of this recording have in common.
        self.originals: dict[Node, Original] = {}
        self.fixed_order: set[Node | None] = set()  # The nodes that can have no more derivatives. None stands for all.
        self._snapshots = Snapshots()
        self._constants: dict[Any, tuple[Node, Value]] = {}

    def close(self, outside: tuple[Level, ...]) -> None:
        self.shared = {}
        super().close(outside)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        if spec.pointwise and any(self.owns(x) and x.weak and x.pinned for x in args):  # It is now a constant.
            return bind(spec, [x.plain if self.owns(x) and x.weak and x.pinned else x for x in args], kw)
        weak = [x.weak if self.owns(x) else type(x) in _PYTHON_SCALARS for x in args]
        if spec.pointwise and any(self.owns(x) and x.weak for x in args):
            if all(weak) and spec.operator is operator.pow and not any(map(is_inexact, args)):
                return pow(*map(self._python, args))  # Python's integers neither wrap nor refuse 2 ** -1.
            args = self._promote(spec, args, weak)
        operands = [self.node_of(x, spec is matmul.spec) for x in args]
        try:
            out, is_guess = self._example(spec, [x.primal if self.owns(x) else x for x in args], operands, kw)
        except Exception:
            self.faithful = False  # If the function catches this, it branches with no guard.
            raise
        node = self._add(spec, operands, kw, out)
        if isinstance(out, tuple):
            nodes = [self._add(PICK, [node], {"position": i}, x) for i, x in enumerate(out)]
            self.postponed.nodes.update([node, *nodes] if is_guess else ())
            return tuple(self._result(spec, x, pick) for x, pick in zip(out, nodes, strict=True))
        if is_guess:
            self.postponed.nodes.add(node)
        return self._result(spec, out, node, all(weak) and spec.operator is not None)

    def _example(self, spec: Spec, primals: list[Value], operands: list[Node], kw: Keywords) -> tuple[Value, bool]:
        """An op's result, and whether that is only a guess."""
        if (postponed := self.postponed).nodes or type(spec.structure) is Nested:
            if not CAREFUL.get() and (out := postponed.guess(spec, primals, operands, kw)) is not None:
                return out, True
            primals = [
                postponed.value(x) if x in postponed.nodes else p for x, p in zip(operands, primals, strict=True)
            ]
        return _apart(self.lower(spec, primals, kw)), False

    def _result(self, spec: Spec, out: Value, node: Node, weak: bool = False) -> Recorded:
        if spec.ragged or not (spec.builtin or spec.c):
            self._add(GUARD_TYPE, [node], {"shape": node.shape, "dtype": node.dtype})
        return Recorded(out, node, self, weak)

    def _python(self, x: Value) -> Value:
        """The Python scalar that `x` stands for, under a guard."""
        return self.known(x).item() if self.owns(x) and x.weak else x

    def _promote(self, spec: Spec, args: Any, weak: list[bool]) -> list[Value]:
        """Treat Python's scalars as Python and NumPy do: True + True is 2, and float32 × 0.1 is float32."""
        if all(weak):
            counts = [spec.operator is not None and self.owns(x) and x.dtype == bool for x in args]
            return [self._cast(x, np.dtype(int)) if flag else x for x, flag in zip(args, counts, strict=True)]
        dtype = np.result_type(*[(x.primal.item() if x.weak else x.dtype) if self.owns(x) else x for x in args])
        if _takes_mixed_types(spec.ff) or (dtype.kind in "iu" and dtype != np.int64):
            return list(map(self._python, args))  # A cast could wrap, where NumPy widens or raises.
        return [self._cast(x, dtype) if self.owns(x) and x.weak and x.dtype != bool else x for x in args]

    def _cast(self, x: Value, dtype: np.dtype) -> Value:
        return self.apply(cast_op.spec, [x], {"dtype": dtype})

    def _add(self, spec: Spec, operands: Sequence[Node], kw: Keywords, out: Value = None) -> Node:
        if len(self.nodes) >= MAX_NODES:
            raise CompileError(
                f"The graph has passed its limit of {MAX_NODES:,} nodes, since a loop in Python is unrolled. "
                "Write it with owlad.scan or owlad.fori_loop, or use whole-array operations."
                + "".join(f"\n{line}" for line in describe_unrolled(self.unrolled))
            )
        node = Node(spec, operands, kw, getattr(out, "shape", ()), getattr(out, "dtype", None))
        node.source, node.backward = user_source(), SWEEPING.get() is not None
        node.fortran = type(out) is np.ndarray and out.flags.fnc
        self.nodes.append(node)
        return node

    def node_of(self, x: Value, is_factor: bool = False) -> Node:
        """The node behind an operand. A plain array becomes a constant, with the entries that it has now."""
        if self.owns(x):
            return x.node
        if isinstance(x := live(x), Traced):
            raise TracingError(
                "trace: the function captures a traced value, which a graph cannot hold. Pass it as an argument."
            )
        if type(x) is np.ndarray and x.ndim == 2 and x.flags.fnc:  # So that a matrix and its transpose are held once.
            return self._add(transpose_op.spec, [self.node_of(x.T, is_factor)], {"axes": (1, 0)}, x)
        original = x
        if type(x) is np.ndarray and 0 in x.strides:
            core = x[tuple(slice(None) if stride else slice(1) for stride in x.strides)]
            x = np.broadcast_to(self._snapshots.keep(core, "trace"), x.shape)
        else:
            x = self._snapshots.keep(x, "trace")
        if (key := constant_key(x)) not in self._constants:
            self._constants[key] = constant(x), x
            self.nodes.append(self._constants[key][0])
        node = self._constants[key][0]
        if type(x) is np.ndarray and x.nbytes > COPY_LIMIT:
            self.originals.setdefault(node, Original(original, set()))
            if is_factor:
                self.originals[node].positions.add(user_position())
        return node

    def note_fixed_order(self, x: Value) -> None:
        self.fixed_order.add(x.node)

    def may_be_infinite(self, x: Value) -> bool:
        x.node.assumed_finite = True
        return False

    def shown(self, x: Value) -> Value:
        if x.node in self.postponed.nodes:
            x.primal = self.postponed.value(x.node)
        return x.primal

    def require(self, condition: Value) -> None:
        """Add a guard that a boolean scalar is true, whatever its example is."""
        self._add(GUARD, [self.node_of(condition), self.node_of(np.True_)], {})

    def lift(self, x: Value) -> Value:
        return Recorded(x, self.node_of(x), self)

    def known(self, x: Value) -> Value:
        if not x.pinned:
            value = self.shown(x)
            is_nan = not x.shape and value != value  # No guard could find a NaN equal to itself.
            guarded = Recorder.apply(self, isnan.spec, [x], {}) if is_nan else x
            self._add(GUARD, [guarded.node, self.node_of(guarded.primal)], {})
            x.pinned = True
        return x.primal

    def outlived(self, x: Value) -> Value:
        if x.pinned and not x.shape:  # It may live on as a key of the user's cache.
            return x.plain
        raise TracingError(
            "A value was used after the jit or trace that recorded it had returned. "
            "Return it from the function, instead of storing it outside."
        )


def describe_unrolled(reasons: dict[Source, str]) -> list[str]:
    """A sentence for each loop that ran as Python."""
    return [
        f'File "{file}", line {line}: the loop runs as Python, because {why}.' for (file, line), why in reasons.items()
    ]


def _apart(x: Value) -> Value:
    """An example, copied if it is a row of a far larger array. A tape would otherwise keep every version of that."""
    is_row = type(x) is np.ndarray and x.ndim == 1 and type(x.base) is np.ndarray
    return x.copy() if is_row and x.base.size > max(32 * x.size, 4096) else x


def _takes_mixed_types(ff: Function) -> bool:
    """Whether `ff` is a ufunc whose operands never share a dtype, as ldexp's float and integer do not."""
    return isinstance(ff, np.ufunc) and all(len(set(types[: ff.nin])) > 1 for types in ff.types)


def record(
    name: str, f: Function, examples: Sequence[Value], level: Recorder | None = None
) -> tuple[Listing, list[Value], bool]:
    """Record `f`, from values to a list of values. Gives its listing, its results, and whether it caught no error.

    A result that waits for a loop to run is still traced, and `peek` gives its value.
    """
    level = level or Recorder()
    values = [np.asarray(x)[()] for x in examples]
    inputs = [Node(INPUT, (), {}, x.shape, x.dtype) for x in values]
    weak = [type(x) in _PYTHON_SCALARS for x in examples]
    ys = level.run(f, map(Recorded, values, inputs, [level] * len(inputs), weak))
    outputs = [level.node_of(y) for y in ys]
    results = [y.primal if level.owns(y) and y.node not in level.postponed.nodes else y for y in ys]
    return Listing(name, inputs, level.nodes, outputs), results, level.faithful
