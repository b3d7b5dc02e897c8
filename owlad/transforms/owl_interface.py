"""Owl's manual interface: make DF and DR values yourself, compute with them, and read them back.

A tag from here never closes, so there is no tape to own the nodes. Each links to its parents,
and lives for as long as something that was computed from it.
"""

import numbers
import weakref
from collections.abc import Iterator
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack, value_of
from owlad.core.broadcasting import cast, dtype_of, zeros
from owlad.core.level import Level, fresh_tag
from owlad.core.spec import Spec, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.modes.forward import DF, Forward
from owlad.modes.masked_adjoints import dense
from owlad.modes.reverse import DR, Tape
from owlad.modes.snapshots import Snapshots
from owlad.modes.sweep import Rule, Steps, Terms, sweep
from owlad.tracing.traced import Traced
from owlad.transforms.plain_check import warn_of_doubts


class _ManualForward(Forward):
    manual = True


class _Node:
    """A step that links to the nodes of its operands, and keeps the adjoint that it was last given."""

    __slots__ = ("adjoint", "parents", "rule", "spec", "values")

    def __init__(self, spec: Spec, rule: Rule, parents: Any, *values: Any) -> None:
        self.spec, self.rule, self.parents, self.values = spec, rule, parents, values
        self.adjoint: Value = None

    def apply(self, steps: Steps, node: int, ca: Value) -> Terms:
        self.adjoint = ca
        return self.rule(steps, node, ca)


class _ManualTape(Tape):
    manual = True

    def __init__(self, tag: float) -> None:
        super().__init__(tag)
        self.effects: list[_Node] = []
        self.record = partial(_link, self.effects)
        self.snapshots = Snapshots(limit=np.inf)


def _link(effects: list[_Node], spec: Spec, *step: Any) -> _Node:
    node = _Node(spec, *step)
    if spec.effect:  # Every sweep must pass it.
        effects.append(node)
    return node


_levels: "weakref.WeakValueDictionary[int, Level]" = weakref.WeakValueDictionary()


def is_in_use() -> bool:
    """Whether any value that was made here is still alive."""
    return bool(_levels)


def tag() -> int:
    """A fresh tag. Values made with a later tag are differentiated inside those with an earlier one."""
    return fresh_tag()


def make_forward(p: Value, t: Value, tag: int) -> DF:
    """The dual number with primal `p` and tangent `t`.

    Examples
    --------
    >>> x = make_forward(3.0, 1.0, tag())
    >>> print(primal(x * x), tangent(x * x))
    9.0 6.0
    """
    p, t = _operand("make_forward", p, tag), _operand("make_forward", t, tag)
    if p.shape != t.shape:
        raise ShapeError(f"make_forward: the tangent has shape {t.shape}, but it must have its primal's, {p.shape}.")
    return DF(p, cast(t, p.dtype), _level("make_forward", _ManualForward, tag))


def make_reverse(p: Value, tag: int) -> DR:
    """An input with primal `p`, whose adjoint `reverse_prop` will compute.

    Examples
    --------
    >>> x = make_reverse(3.0, tag())
    >>> reverse_prop(1.0, x * x)
    >>> print(adjval(x))
    6.0
    """
    p = _operand("make_reverse", p, tag)
    return _level("make_reverse", _ManualTape, tag).input(p)


def reverse_prop(seed: Value, y: Value) -> None:
    """Reset the adjoints of all that `y` was computed from, then sweep `seed` back from `y`."""
    y, seed = value_of(y), value_of(seed)
    if not _is_manual(y, DR):
        raise ArgumentTypeError("reverse_prop: y is not a DR. Compute it from a value made by make_reverse.")
    if np.shape(seed) != y.shape:
        raise ShapeError(f"reverse_prop: the seed has shape {np.shape(seed)}, but it must have y's, {y.shape}.")
    warn_of_doubts(y.level)
    steps, places = Steps(), dict[_Node, int]()
    for node in _ancestors([*y.level.effects, y.node]):
        node.adjoint = None
        places[node] = steps.add(node.spec, node.apply, list(map(places.get, node.parents)), *node.values)
    copy_context().run(sweep, steps, {places[y.node]: cast(_copy(seed), y.dtype)})


def primal(x: Value) -> Value:
    """The primal of a DF or DR. Any other value is its own, even one that a driver is tracing."""
    return _copy(value.primal) if _is_manual(value := value_of(x), DF, DR) else pack(x)


def tangent(x: Value) -> Value:
    """The tangent of a DF; zero for a constant."""
    x = value_of(x)
    if _is_manual(x, DR):
        raise ArgumentTypeError("tangent: a DR has an adjoint, not a tangent. Use adjval, or take its primal first.")
    for level in list(_levels.values()):
        warn_of_doubts(level)  # A value that has lost its derivative no longer says which level it came from.
    return _copy(x.tangent) if _is_manual(x, DF) else zeros(x)


def adjval(x: Value) -> Value:
    """The adjoint that the last `reverse_prop` to reach a DR gave it; zero for a constant."""
    x = value_of(x)
    if _is_manual(x, DF):
        raise ArgumentTypeError("adjval: a DF has a tangent, not an adjoint. Use tangent, or take its primal first.")
    return _copy(dense(x.node.adjoint)) if _is_manual(x, DR) and x.node.adjoint is not None else zeros(x)


def _is_manual(x: Value, *kinds: type) -> bool:
    return type(x) in kinds and x.level.manual


def _copy(x: Value) -> Value:
    return x.copy()[()] if type(x) is np.ndarray else x


def _operand(name: str, x: Value, tag: int) -> Value:
    if not isinstance(tag, numbers.Integral):
        raise ArgumentTypeError(f"{name}: the tag must come from owlad.tag(), not be {tag!r}.")
    x = value_of(x)
    if isinstance(x, Traced):
        if x.level.tag >= tag:
            raise ArgumentError(f"{name}: the value is already traced at this tag or a later one. Take a fresh tag().")
        return x
    if dtype_of(x).kind not in "biufc":
        raise ArgumentTypeError(f"{name}: expected a number or an array, not {x!r:.60}.")
    return np.array(x, None if dtype_of(x).kind in "fc" else float)[()]


def _level(name: str, kind: Any, tag: int) -> Any:
    level = _levels.setdefault(tag, kind(tag))
    if type(level) is not kind:
        raise ArgumentError(f"{name}: this tag is in use by the other mode. Take a fresh tag().")
    return level


def _ancestors(roots: list[_Node]) -> list[_Node]:
    """`roots` and the nodes that they depend on, each after its parents."""
    order: list[_Node] = []
    seen: set[_Node] = set()
    stack: list[tuple[Any, Iterator[_Node]]] = [(None, iter(roots))]
    while stack:
        node, parents = stack[-1]
        parent = next((p for p in parents if p is not None and p not in seen), None)
        if parent is None:
            order.append(node)
            stack.pop()
        else:
            seen.add(parent)
            stack.append((parent, iter(parent.parents)))
    return order[:-1]
