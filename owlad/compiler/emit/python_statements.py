"""Write a graph's nodes as Python statements, for exported modules and for jit's NumPy backend."""

import base64
import collections
import io
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from owlad.compiler.emit.escaping import identifier
from owlad.compiler.graph.nodes import GUARD, GUARD_TYPE, PICK, GuardError, Listing, Node, builtin_spec
from owlad.core.spec import Function
from owlad.errors import ArgumentError, CompileError
from owlad.maths.forms import Selected, Written
from owlad.maths.ops.index_operands import Slot
from owlad.maths.scipy_ufuncs import sp

_LONGEST_LITERAL = 400


def kernel(label: str) -> Function:
    """The function on plain arrays behind one of owlad's ops, as generated modules import it."""
    if (spec := builtin_spec(label)) is None:
        raise ArgumentError(f"kernel: this version of owlad has no op {label!r}. Generate the module again.")
    return spec.ff


def _index(template: Sequence[Any], arrays: list[str]) -> str:
    """An index as it is written between brackets. Its slots use up `arrays`."""

    def part(p: Any) -> str:
        if type(p) is slice:
            ends = ["" if end is None else str(end) for end in (p.start, p.stop, p.step)]
            return ":".join(ends).removesuffix(":") if ends[2] == "" else ":".join(ends)
        return arrays.pop(0) if p is Slot.ARRAY else "..." if p is ... else repr(p)

    return ", ".join(map(part, template)) or "()"


def dtype_name(dtype: Any) -> str:
    """A dtype as source."""
    return f"np.{np.dtype(dtype).type.__name__}"


class Writer:
    """Writes the statements of a graph. For `jit`, objects that have no literal are put in `scope`."""

    def __init__(self, listing: Listing, scope: dict[str, Any] | None, function: str = "") -> None:
        self.scope, self.function, self.names = scope, function, listing.names()
        self._counts = collections.Counter(name[0] for name in self.names.values())
        self.imports = {"import numpy as np"}
        self.definitions: list[str] = []
        self._bound: dict[int, str] = {}

    def fresh(self, prefix: str) -> str:
        """A name that is not in use."""
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"

    def name(self, node: Node) -> str:
        """The name of a node that is no constant."""
        return self.names.get(node) or self.names.setdefault(node, self.fresh("v"))

    def define(self, node: Node) -> None:
        """Put a constant at the top level of the module, unless it is a number."""
        if node.shape or node.dtype is None:
            name = self.names.get(node) or self.names.setdefault(node, self.fresh("c"))
            if self.scope is None:
                self.definitions.append(f"{name} = {self.literal(node.value, node)}")
            else:
                self.scope[name] = node.value

    def builtin(self, name: str) -> str:
        """One of Python's own functions, which the exported function's name may hide."""
        if name != self.function:
            return name
        self.imports.add("import builtins")
        return f"builtins.{name}"

    def _bind(self, thing: Any, text: str = "") -> str:
        if id(thing) not in self._bound:
            name = self._bound[id(thing)] = f"_op{len(self._bound)}"
            if self.scope is None:
                self.definitions.append(f"{name} = {text}")
            else:
                self.scope[name] = thing
        return self._bound[id(thing)]

    def literal(self, x: Any, node: Node) -> str:
        kind = type(x)
        if kind is float:
            return repr(x) if math.isfinite(x) else "np.nan" if math.isnan(x) else "np.inf" if x > 0 else "-np.inf"
        if kind is complex:
            return f"complex({self.literal(x.real, node)}, {self.literal(x.imag, node)})"
        if kind in (int, bool, str) or x is None:
            return ascii(x)
        if kind in (tuple, list):
            items = ", ".join(self.literal(item, node) for item in x)
            return f"[{items}]" if kind is list else f"({items},)" if len(x) == 1 else f"({items})"
        if self.scope is not None:
            return self._bind(x)
        if (path := getattr(kind, "exported_as", "")).startswith("owlad."):
            self.imports.add(f"import {path.rpartition('.')[0]}")
            return f"{path}{self.literal(tuple(x), node)}"
        if isinstance(x, np.dtype):
            return f"np.dtype({dtype_name(x)})"
        if isinstance(x, np.generic) and x.dtype.kind in "biufc":
            return f"{dtype_name(x.dtype)}({self.literal(x.item(), node)})"
        if kind is np.ndarray and x.dtype.kind in "biufc":
            return self._array(x, node)
        if scipy.sparse.issparse(x):
            self.imports.add("import scipy.sparse")
            x = x.tocsr()
            return f"scipy.sparse.csr_array({self.literal((x.data, x.indices, x.indptr), node)}, {x.shape})"
        raise CompileError(
            f"source: the op {node.spec.label!r} holds a {kind.__name__}, which cannot be written as text. "
            "Use owlad.jit to run this graph."
        )

    def _array(self, x: np.ndarray, node: Node) -> str:
        if 0 < x.size <= _LONGEST_LITERAL:
            return f"np.array({self.literal(x.tolist(), node)}, {dtype_name(x.dtype)})"
        self.imports |= {"import base64", "import io"}
        np.save(file := io.BytesIO(), x)
        return f"np.load(io.BytesIO(base64.b64decode({base64.b64encode(file.getvalue())!r})))"

    def operand(self, x: Node) -> str:
        text = self.names.get(x) or self.literal(x.value, x)
        return f"({text})" if text[0] == "-" else text

    def _callable(self, node: Node) -> str:
        ff = node.spec.ff
        if self.scope is not None:
            return self._bind(ff)
        for module, prefix in ((np, "np"), (sp, "scipy.special")):
            if getattr(module, getattr(ff, "__name__", ""), None) is ff:
                self.imports |= {"import scipy.special"} if module is not np else set()
                return f"{prefix}.{ff.__name__}"
        if node.spec.builtin:
            self.imports.add("import owlad.compiler")
            return self._bind(ff, f"owlad.compiler.kernel({node.spec.label!a})")
        ff = ff.__wrapped__  # type: ignore[attr-defined]
        home, name = getattr(ff, "__module__", None) or "scipy.special", getattr(ff, "__name__", "")
        if home == "__main__" or getattr(sys.modules.get(home), name, None) is not ff:
            raise CompileError(
                f"source: the ff of the op {node.spec.label!r} can be neither traced nor imported. "
                "Define it at the top level of a module, or use owlad.jit to run this graph."
            )
        self.imports.add("import importlib")
        return self._bind(ff, f"getattr(importlib.import_module({home!a}), {name!a})")

    def statements(self, node: Node) -> list[str]:
        spec, name, args = node.spec, self.names[node], [self.operand(x) for x in node.args]
        if node.spec in (GUARD, GUARD_TYPE):
            holds = f"np.array_equal({args[0]}, {args[-1]})"
            if node.spec is GUARD_TYPE:
                holds = (
                    f"({args[0]}.shape, {args[0]}.dtype) == {self.literal((node.kw['shape'], node.kw['dtype']), node)}"
                )
            error = (
                self._bind(GuardError) if self.scope is not None else 'ValueError("these inputs take another branch")'
            )
            return [f"if not {holds}: raise {error}"]
        if node.spec is PICK:
            return [f"{name} = {args[0]}[{node.kw['position']}]"]
        if type(spec.structure) is Selected:
            return [f"{name} = {args[0]}[{_index(node.kw['index'], args[1:])}]"]
        if type(spec.structure) is Written and self.scope is None:
            zeros = f"np.zeros({node.shape}, {dtype_name(node.dtype)})"
            start = zeros if spec.structure.adds else f"np.array({args.pop(0)})"
            return [f"{name} = {start}", *self.writes(node, name, args)]
        # A Python complex would take over an operator from a float64, and give a result that is not NumPy's.
        python_wins = type(node.args[0].value) is complex and not node.shape
        if spec.builtin and spec.symbol and spec.pointwise and len(args) == 2 and not python_wins:
            return [f"{name} = {args[0]} {spec.symbol} {args[1]}"]
        keywords = {key: self.literal(value, node) for key, value in node.kw.items()}
        # In a form, {0}, {1}… are the operands, {all} is all of them, {result} is the result's dtype, and the other
        # fields are keywords. A function in its place chooses the form from the result and the operands.
        form = spec.python(node, *node.args) if callable(spec.python) else spec.python
        if form and self.scope is None:
            result = dtype_name(node.dtype) if node.dtype is not None else ""
            return [f"{name} = {form.format(*args, all=', '.join(args), result=result, **keywords)}"]
        options = [
            f"{key}={text}" if key == identifier(key) else f"**{{{key!a}: {text}}}" for key, text in keywords.items()
        ]
        call = f"{self._callable(node)}({', '.join(args + options)})"
        return [f"{name} = {call}"]

    def writes(self, node: Node, name: str, args: list[str]) -> list[str]:
        """The statements of a put or a scatter into the array `name`, given its values and then its index arrays."""
        adding, indices, lines = node.spec.structure.adds, node.kw["indices"], []
        arrays, nodes = args[len(indices) :], list(node.args[len(indices) + (not adding) :])
        for template, value in zip(indices, args, strict=False):
            index = _index(template, arrays)
            may_repeat = any([nodes.pop(0).shape for part in template if part is Slot.ARRAY])
            if adding and may_repeat:
                lines.append(f"np.add.at({name}, np.s_[{index}], {value})")
            else:
                lines.append(f"{name}[{index}] {'+=' if adding else '='} {value}")
        return lines
