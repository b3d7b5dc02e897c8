"""Write a small graph as Python on floats, one statement for each entry. NumPy takes 30 times as long over an op.

An array is held as the numbers of the variables that are its entries. So an op that only moves entries runs now, on
those numbers, and leaves no code. An elementwise op is written as its C expression.
"""

import functools
import math
import re
from typing import Any

import numpy as np

from owlad.compiler.graph.decompose import decomposed
from owlad.compiler.graph.nodes import CONSTANT, GUARD, GuardError, Listing, Node
from owlad.core.spec import Function
from owlad.maths.forms import BROADCAST, C, Joined, Product, Rearranged, Reduced, Selected, Written
from owlad.maths.ops.arithmetic import add
from owlad.maths.ops.indexing import writes_of

STATEMENTS_PER_OP = 25
"""About how many statements on floats take as long as one call to NumPy."""

_MATHS = {name: value for name, value in vars(math).items() if name[0] != "_"} | {"INFINITY": math.inf}
_ZERO = 0  # The number of the variable that holds 0.0.


class _Unsuitable(Exception):
    """The graph has an op with no form on floats, or would be quicker with NumPy."""


class _Writer:
    """Statements that each assign a new variable. Variable k is ``names[k]``, and `scope` has the constants."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.names, self.lines = ["zero"], list[str]()
        self.scope: dict[str, Any] = _MATHS | {"zero": 0.0, "array": np.array, "GuardError": GuardError}
        self._known: dict[str, int] = {}

    def fresh(self, shape: tuple[int, ...]) -> np.ndarray:
        start, size = len(self.names), math.prod(shape)
        self.spend(size)
        self.names += [f"v{k}" for k in range(start, start + size)]
        return np.arange(start, start + size).reshape(shape)

    def spend(self, statements: int) -> None:
        self.budget -= statements
        if self.budget < 0:
            raise _Unsuitable

    def constant(self, value: Any) -> np.ndarray:
        entries = self.fresh(np.shape(value))
        self.scope.update(zip(self.listed(entries), np.ravel(value).tolist(), strict=True))
        return entries

    def listed(self, entries: np.ndarray) -> list[str]:
        return [self.names[k] for k in entries.ravel().tolist()]

    def assign(self, expression: str) -> int:
        if expression not in self._known:
            self.spend(1)
            self._known[expression] = k = len(self.names)
            self.names.append(f"v{k}")
            self.lines.append(f"v{k} = {expression}")
        return self._known[expression]

    def each(self, template: str, operands: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        if math.prod(shape) > 4 * self.budget:
            raise _Unsuitable
        columns = [self.listed(x if x.shape == shape else np.broadcast_to(x, shape)) for x in operands]
        return np.array([self.assign(template.format(*row)) for row in zip(*columns, strict=True)], int).reshape(shape)

    def total(self, terms: list[int]) -> int:
        terms = [k for k in terms if k != _ZERO] or [_ZERO]
        return functools.reduce(lambda a, b: self.assign(f"{self.names[a]} + {self.names[b]}"), terms)

    def totals(self, rows: list[list[int]], shape: tuple[int, ...]) -> np.ndarray:
        return np.array([self.total(row) for row in rows], int).reshape(shape)

    def entries(self, node: Node, operands: list[Any]) -> Any:
        """The variables of a node, after the statements that compute them."""
        spec, structure = node.spec, node.spec.structure
        if spec is GUARD:
            pairs = zip(*map(self.listed, operands), strict=True)
            self.lines += [f"if {a} != {b}: raise GuardError" for a, b in pairs]
            return None
        if structure is BROADCAST:
            return np.broadcast_to(operands[0], node.shape)
        if node.dtype not in (float, bool) or not node.size:
            raise _Unsuitable
        if type(structure) in (Rearranged, Joined):
            return np.asarray(spec.ff(*operands, **node.kw))
        if type(structure) is Selected:
            return np.asarray(spec.ff(operands[0], *_indices(node.args[1:]), **node.kw))
        if type(structure) is Written:
            return self._written(node, operands)
        if spec.pointwise and spec.builtin and (expression := _expression(node)):
            return self.each(expression, operands, node.shape)
        if any(x.dtype != float for x in node.args):
            return self._called(node, operands)
        if type(structure) is Reduced and structure.combine is add:
            axes = node.kw["axis"]
            terms = np.moveaxis(operands[0], axes, range(-len(axes), 0))
            return self.totals(terms.reshape(node.size, -1).tolist(), node.shape)
        if type(structure) is Product:
            a, b = operands
            a, b = (a[None] if a.ndim == 1 else a)[..., None, :], (b[None] if b.ndim == 1 else b.mT)[..., None, :, :]
            terms = self.each("{0} * {1}", [a, b], np.broadcast_shapes(a.shape, b.shape))
            return self.totals(terms.reshape(node.size, -1).tolist(), node.shape)
        return self._called(node, operands)

    def packed(self, node: Node, entries: np.ndarray) -> str:
        """The expression for a node's array."""
        self.scope[name := f"dtype_{node.dtype.name}"] = node.dtype
        vector = f"array([{', '.join(self.listed(entries))}], {name})"
        return vector if len(node.shape) == 1 else f"{vector}.reshape({node.shape})[()]"

    def _called(self, node: Node, operands: list[Any]) -> np.ndarray:
        """Any other op is a call to its `ff`, on arrays."""
        if node.spec.ragged or not node.spec.builtin:
            raise _Unsuitable
        self.spend(2 * STATEMENTS_PER_OP)
        self.scope[name := f"ff{len(self.scope)}"] = functools.partial(node.spec.ff, **node.kw)
        entries, arrays = self.fresh(node.shape), ", ".join(map(self.packed, node.args, operands))
        self.lines.append(f"{', '.join(self.listed(entries))}, = {name}({arrays}).ravel().tolist()")
        return entries

    def _written(self, node: Node, operands: list[Any]) -> np.ndarray:
        indices, adds = node.kw["indices"], node.spec.structure.adds
        count = len(indices) + (not adds)
        operands = [*operands[:count], *_indices(node.args[count:])]
        if not adds:
            return np.asarray(node.spec.ff(*operands, **node.kw))
        places, rows = np.arange(node.size).reshape(node.shape), [list[int]() for _ in range(node.size)]
        for index, value in writes_of(operands, indices):
            for place, k in np.broadcast(places[index], value):
                rows[place].append(int(k))
        return self.totals(rows, node.shape)


def _expression(node: Node) -> str | None:
    """One entry of an elementwise op: its C expression, if Python can read that."""
    form = node.spec.c if isinstance(node.spec.c, C) else C(node.spec.c)
    text = form.booleans if node.dtype == bool else form.floats
    if callable(text):
        text = text(*[x.value if x.spec is CONSTANT and not x.shape else None for x in node.args])
    expression = _as_python(text) if text and not node.kw else None
    # Adding 0.0 makes a float of a truth value, which Python would otherwise keep as one.
    return f"0.0 + ({expression})" if expression and node.dtype == float and node.args[-1].dtype == bool else expression


def _indices(nodes: Any) -> list[Any]:
    """The values of index arrays, which must be constant. One that repeats is held as a broadcast."""
    cores = [x.args[0] if x.spec.structure is BROADCAST else x for x in nodes]
    if any(x.spec is not CONSTANT for x in cores):
        raise _Unsuitable
    return [np.broadcast_to(core.value, x.shape) for core, x in zip(cores, nodes, strict=True)]


@functools.cache
def _as_python(text: str) -> str | None:
    """A C expression in Python, if it is arithmetic and functions of `math`, or a chain of choices among those."""
    text = re.sub(r"(?<=\d)f\b", "", text)
    if choice := re.fullmatch(r"([^?:]*)\?([^?:]*):(.*)", text):
        condition, chosen, other = parts = [_as_python(part.strip()) for part in choice.groups()]
        return f"({chosen}) if ({condition}) else ({other})" if all(parts) else None
    is_balanced = text.count("(") == text.count(")") and not re.match(r"[^(]*\)", text)
    is_known = all(name in _MATHS for name in re.findall(r"[A-Za-z_]\w*", text))
    return text if is_balanced and is_known and not re.search(r"[?:%]|&&|\|\||//|!(?!=)", text) else None


def _write(listing: Listing, varying: int) -> tuple[str, dict[str, Any]]:
    writer = _Writer(STATEMENTS_PER_OP * sum(node.spec is not CONSTANT for node in listing.nodes) + 100)
    if any(x.dtype not in (float, bool) or not x.size for x in (*listing.inputs, *listing.outputs)):
        raise _Unsuitable
    found: dict[Node, Any] = {x: writer.fresh(x.shape) for x in listing.inputs}
    for node in listing.nodes:
        if node.spec is not CONSTANT:
            found[node] = writer.entries(node, [found[x] for x in node.args])
        elif node.dtype is not None and node.dtype.kind in "biuf":
            found[node] = writer.constant(node.value)
        else:
            raise _Unsuitable

    def unpacked(i: int, x: Node) -> str:
        targets = ", ".join(writer.listed(found[x]))
        if not x.shape:
            return f"{targets} = {'float' if x.dtype == float else 'bool'}(x{i})"
        return f"{targets}, = x{i}{'.ravel()' * (len(x.shape) > 1)}.tolist()"

    names, heads = [f"x{i}" for i in range(len(listing.inputs))], [unpacked(*x) for x in enumerate(listing.inputs)]
    body = [
        *heads[:varying],
        *writer.lines,
        f"return [{', '.join(writer.packed(y, found[y]) for y in listing.outputs)}]",
    ]
    lines = [
        f"def bind({', '.join(['careful', *names[varying:]])}):",
        *heads[varying:],
        f"def run({', '.join(names[:varying])}):",
        " try:",
        *[f"  {line}" for line in body],
        " except (ArithmeticError, ValueError):",
        f"  return careful({', '.join(names)})",
        "return run",
    ]
    return "\n ".join(lines), writer.scope


def _is_primitive(node: Node) -> bool:
    return node.spec.pointwise or node.spec.decomposition is None


def on_floats(listing: Listing, varying: int) -> Function | None:
    """``bind(careful, *fixed)``, which gives the graph as a function of its first `varying` inputs. None if unsuitable.

    Where Python raises and NumPy would not, as for 1 / 0, the results are those of ``careful(*inputs)``.
    """
    try:
        source, scope = _write(decomposed(listing, _is_primitive, trace_ff=False), varying)
    except _Unsuitable:
        return None
    exec(compile(source, "<owlad.solvers>", "exec"), scope)
    return scope.pop("bind")
