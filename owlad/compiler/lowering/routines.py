"""Write the C function for a node whose structure is a `Routine`, with that node's sizes and dtype."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import c_types
from owlad.compiler.lowering.ir import Status, contiguous

_DECLARATION = re.compile(r"(\w+)\[([\w, ]*)\](?::(\w+))?")


class Array(NamedTuple):
    """An array that a routine is given: a stack, of shape `lead`, of those that its body works on."""

    name: str
    lead: tuple[int, ...]
    core: tuple[int, ...]
    dtype: np.dtype


class Instance(NamedTuple):
    """A routine as one node uses it."""

    operands: list[Array]
    results: list[Array]
    scratch: list[Array]
    constants: dict[str, int]
    real: np.dtype


def _declared(text: str) -> list[tuple[str, list[str], str]]:
    """The name, the names of the sizes, and the dtype (empty for `real`) of each array."""
    return [(name, re.findall(r"\w+", sizes), dtype) for name, sizes, dtype in _DECLARATION.findall(text)]


def instance(node: Node) -> Instance | None:
    """The arrays and constants of `node`'s routine; None unless its operands have the dtypes that it declares."""
    routine, real = node.spec.structure, node.args[0].dtype
    operands = []
    sizes: dict[str, int] = {}
    for x, (name, axes, dtype) in zip(node.args, _declared(routine.operands), strict=True):
        if real.kind != "f" or x.dtype != (dtype or real):
            return None
        split = len(x.shape) - len(axes)
        operands.append(Array(name, x.shape[:split], x.shape[split:], x.dtype))
        sizes |= zip(axes, x.shape[split:], strict=True)
    sizes |= routine.sizes(**sizes, **node.kw) if routine.sizes else {}

    def arrays(text: str, lead: tuple[int, ...]) -> list[Array]:
        return [
            Array(name, lead, tuple(sizes[axis] for axis in axes), np.dtype(dtype or real))
            for name, axes, dtype in _declared(text)
        ]

    flags = {key: int(value) for key, value in node.kw.items() if not isinstance(value, str)}
    lead = np.broadcast_shapes(*[x.lead for x in operands if x.name != "_"])
    return Instance(operands, arrays(routine.results, lead), arrays(routine.scratch, ()), sizes | flags, real)


def rows(used: Instance) -> int:
    """The shorter side of the routine's first operand, or 0 if that is not a matrix."""
    core = used.operands[0].core
    return min(core) if len(core) > 1 else 0


def definition(body: str, used: Instance) -> tuple[str, str]:
    """The parameters and the statements of the function, which returns 0 or `Status.ROUTINE`."""
    arrays = [("const ", x) for x in used.operands if x.name != "_"] + [("", x) for x in used.results + used.scratch]
    lead, code = used.results[0].lead, _for_dtype(textwrap.dedent(body).strip(), used.real)
    loops = [axis for axis, count in enumerate(lead) if count != 1]

    parameters, pointers = [], []
    for const, x in arrays:
        kind, offset = f"{const}{c_types.TYPES[x.dtype]} *", _offset(x, lead)
        parameters.append(f"{kind}{x.name}_stack" if offset else f"{kind}{x.name}")
        pointers += [f"{kind}{x.name} = {x.name}_stack + {offset};"] if offset else []
    names = set(re.findall(r"\w+", re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL)))
    constants = ", ".join(f"{name} = {value}" for name, value in used.constants.items() if name in names)

    code = "\n".join([*pointers, code])
    for axis in reversed(loops):
        code = f"for (long item{axis} = 0; item{axis} < {lead[axis]}; item{axis}++) {{\n{_indented(code)}\n}}"
    lines = [*([f"const long {constants};"] if constants else []), code, "return 0;"]
    return ", ".join(parameters), _indented("\n".join(lines))


def _indented(code: str) -> str:
    return textwrap.indent(code, "    ")


def _offset(x: Array, lead: Sequence[int]) -> str:
    """Where the current item of a stack starts. An axis of length 1 is broadcast."""
    axes = zip(range(len(lead) - len(x.lead), len(lead)), x.lead, contiguous(x.lead + x.core), strict=False)
    return " + ".join(f"{stride} * item{axis}" for axis, count, stride in axes if count != 1)


def _for_dtype(body: str, real: np.dtype) -> str:
    words = {
        "real": c_types.TYPES[real],
        "MUL": "OWLAD_MULF" if real == c_types.F32 else "OWLAD_MUL",
        "MUL64": "OWLAD_MUL",
        "EPSILON": c_types.literal(np.finfo(real).eps, real),
        "FAILED": str(Status.ROUTINE.value),
    }
    return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), body)
