"""The nodes of a graph, and the guards that keep a graph to the path on which it was recorded."""

import importlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.core.hooks import Source
from owlad.core.level import bind, known
from owlad.core.spec import BUILTIN, Keywords, Spec, Value
from owlad.errors import ArgumentError


class GuardError(ArgumentError):
    """The inputs take another path through the function than the one that was recorded."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "These inputs take another branch, or give another shape, than the graph recorded. "
            "Trace the function again on them, or use owlad.jit, which does so by itself."
        )


def _guard(a: Value, expected: Value) -> None:
    if not np.array_equal(known(a), expected):
        raise GuardError


def _guard_type(a: Value, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if (a.shape, a.dtype) != (shape, dtype):
        raise GuardError


INPUT = Spec("input", lambda: None)
CONSTANT = Spec("constant", lambda: None)
PICK = Spec("pick", lambda outputs, position: outputs[position])
GUARD = Spec("guard", _guard)
GUARD_TYPE = Spec("guard_type", _guard_type)

_GRAPH_SPECS = {spec.label: spec for spec in (INPUT, CONSTANT, PICK, GUARD, GUARD_TYPE)}


def builtin_spec(label: str) -> Spec | None:
    """The spec of owlad's op with this label, which may be in a package that has not been imported yet."""
    for package in ("nn", "solvers", "control", "distributed", "scipy.frame.all_forms"):
        if label not in BUILTIN:
            importlib.import_module(f"owlad.{package}")
    return BUILTIN.get(label)


class Node:
    """One op of a graph, on earlier nodes.

    `dtype` is None for a guard, for a tuple of outputs, and for a constant that is no array.
    `backward` is set if a reverse rule made the node, on behalf of the line `source`. `fortran`
    is set if the example value lay in memory column by column. `assumed_finite` is set if a rule
    would have recorded other nodes, had this one held an infinity.
    """

    __slots__ = (
        "args",
        "assumed_finite",
        "backward",
        "dtype",
        "fortran",
        "kw",
        "shape",
        "size",
        "source",
        "spec",
        "value",
    )

    def __init__(
        self,
        spec: Spec,
        args: Sequence["Node"],
        kw: Keywords,
        shape: tuple[int, ...] = (),
        dtype: Any = None,
        like: "Node | None" = None,
    ) -> None:
        self.spec, self.args, self.kw, self.shape, self.dtype = spec, args, kw, shape, dtype
        self.size = math.prod(shape)
        self.source: Source | None = like.source if like else None
        self.backward: bool = like.backward if like else False
        self.fortran: bool = like.fortran if like else False
        self.assumed_finite = False
        self.value: Value = None

    def __getstate__(self) -> dict[str, Any]:
        """Specs are compared by identity, and their rules cannot be pickled. So owlad's own are sent by label."""
        state, label = {name: getattr(self, name) for name in self.__slots__}, self.spec.label
        return state | {"spec": label} if self.spec in (_GRAPH_SPECS.get(label), BUILTIN.get(label)) else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        if type(label := state["spec"]) is str:
            self.spec = _GRAPH_SPECS.get(label) or builtin_spec(label)  # type: ignore[assignment]

    @property
    def stays(self) -> bool:
        """Whether the node must run although nothing reads it."""
        return self.spec.effect or self.spec in (GUARD, GUARD_TYPE) or getattr(self.kw.get("form"), "has_guards", False)

    @property
    def type(self) -> str:
        """The dtype and shape, as in ``float64[2, 3]``."""
        return "" if self.dtype is None else f"{self.dtype}{list(self.shape)}"


def constant(value: Value) -> Node:
    """A node for a plain value. A Python scalar stays one, so that it stays weak in promotion."""
    numeric = type(value) in (float, int, bool, complex) or isinstance(value, (np.ndarray, np.generic))
    node = Node(CONSTANT, (), {}, *((np.shape(value), np.result_type(value)) if numeric else ()))
    node.value = value
    return node


class Listing(NamedTuple):
    """A function as a flat list: each of `nodes` comes after its operands."""

    name: str
    inputs: Sequence[Node]
    nodes: Sequence[Node]
    outputs: Sequence[Node]

    def run(self, values: Sequence[Value]) -> list[Value]:
        """Apply each op in turn. The values may be traced, which differentiates the graph."""
        results = dict(zip(self.inputs, values, strict=True))
        last_uses = self.last_uses()
        for node in self.nodes:
            args = [results[x] for x in node.args]
            if node.spec is CONSTANT:
                results[node] = node.value
            elif node.spec in (PICK, GUARD, GUARD_TYPE):
                results[node] = node.spec.ff(*args, **node.kw)
            elif node.spec.effect or node.spec.kink:  # The op itself lifts a constant operand, or checks for a kink.
                results[node] = node.spec.op(*args, **node.kw)
            else:
                results[node] = bind(node.spec, args, node.kw)
            for x in last_uses.get(node, ()):
                del results[x]
        return [results[x] for x in self.outputs]

    def last_uses(self) -> dict[Node, list[Node]]:
        """For each node, the operands that nothing reads after it."""
        seen, last = set(self.outputs), {}
        for node in reversed(self.nodes):
            last[node] = [x for x in dict.fromkeys(node.args) if x not in seen]
            seen.update(node.args)
        return last

    def names(self) -> dict[Node, str]:
        """x0, x1… for inputs, c0, c1… for constant arrays, and v0, v1… for the rest."""
        names = {x: f"x{i}" for i, x in enumerate(self.inputs)}
        constants = [x for x in self.nodes if x.spec is CONSTANT and (x.shape or x.dtype is None)]
        names |= {x: f"c{i}" for i, x in enumerate(constants)}
        return names | {x: f"v{i}" for i, x in enumerate(x for x in self.nodes if x.spec is not CONSTANT)}
