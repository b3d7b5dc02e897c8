"""A graph as a Python module to read and keep."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.compiler.emit.escaping import identifier, quote_source
from owlad.compiler.emit.python_statements import Writer, dtype_name
from owlad.compiler.graph.nodes import CONSTANT, PICK, Listing, Node
from owlad.compiler.graph.passes import optimise
from owlad.compiler.graph.record import record
from owlad.core.level import Keywords
from owlad.tracing.registry import Value
from owlad.tracing.traced import Traced
from owlad.transforms.trees import Structure


def _inline_users_ops(listing: Listing) -> Listing:
    """Replace each op of a user's by the NumPy code of its `ff`, where that can be traced."""
    new, nodes = {x: x for x in listing.inputs}, []
    parts: dict[Node, Sequence[Node]] = {}
    for node in listing.nodes:
        args = [new[x] for x in node.args]
        if node.spec is PICK and node.args[0] in parts:
            new[node] = parts[node.args[0]][node.kw["position"]]
        elif (inner := None if node.spec.builtin else _trace_ff(node)) is None:
            new[node] = node if node.spec is CONSTANT else Node(node.spec, args, node.kw, node.shape, node.dtype, node)
            nodes.append(new[node])
        else:
            new.update(zip(inner.inputs, args, strict=True))
            for x in inner.nodes:
                new[x] = (
                    x if x.spec is CONSTANT else Node(x.spec, [new[a] for a in x.args], x.kw, x.shape, x.dtype, node)
                )
                nodes.append(new[x])
            parts[node] = [new[x] for x in inner.outputs]
            new[node] = parts[node][0]
    return optimise(listing._replace(nodes=nodes, outputs=[new[x] for x in listing.outputs]))


def _trace_ff(node: Node) -> Listing | None:
    def ff(*args: Value, kw: Keywords = node.kw) -> list[Value]:
        out = node.spec.ff.__wrapped__(*args, **kw)  # type: ignore[attr-defined]
        return list(out) if isinstance(out, (tuple, list)) else [out]

    try:
        with np.errstate(all="ignore"):
            inner, _, faithful = record("ff", ff, [np.ones(x.shape, x.dtype) for x in node.args])
    except Exception:  # Whatever the cause, the ff is then imported or refused.
        return None
    plain = all(x.dtype is not None and x.dtype.kind != "O" and not isinstance(x.value, Traced) for x in inner.outputs)
    return inner if faithful and plain and not any(x.stays for x in inner.nodes) else None


def _nest(structure: Structure, leaves: list[str]) -> str:
    """An expression that has `structure`, in plain tuples, lists and dicts. It uses up `leaves`."""
    if structure.kind is None or structure.kind is type(None):
        return leaves.pop(0) if structure.kind is None else "None"
    items = [_nest(child, leaves) for child in structure.children]
    if structure.keys:
        return "{" + ", ".join(f"{_key(key)}: {item}" for key, item in zip(structure.keys, items, strict=True)) + "}"
    return f"[{', '.join(items)}]" if structure.kind is list else f"({', '.join(items)}{',' * (len(items) == 1)})"


def _key(key: Any) -> str:
    return ascii(key if type(key) in (str, int, bool) else str(key))


def _accessors(structure: Structure, prefix: str) -> list[str]:
    if structure.kind is None:
        return [prefix]
    keys = structure.keys or range(len(structure.children))
    by_name = structure.keys and not issubclass(structure.kind, dict)
    parts = [f"getattr({prefix}, {_key(key)})" if by_name else f"{prefix}[{_key(key)}]" for key in keys]
    return [leaf for part, child in zip(parts, structure.children, strict=True) for leaf in _accessors(child, part)]


def module(listing: Listing, arguments: Structure, results: Structure) -> str:
    """The graph as a module with one function, each line beside the user's line that it came from."""
    if not all(node.spec.builtin for node in listing.nodes):
        listing = _inline_users_ops(listing)
    writer, name = Writer(listing, None), identifier(listing.name)
    inputs = iter(listing.inputs)
    parameters, body = [], []
    for i, child in enumerate(arguments.children):
        leaves = [(next(inputs), source) for source in _accessors(child, f"arg{i}")]
        parameters.append(writer.names[leaves[0][0]] if child.kind is None else f"arg{i}")
        for node, source in leaves:
            given = writer.names[node] if child.kind is None else source
            x = writer.names[node]
            body.append(f'{x} = np.asarray({given}).astype({dtype_name(node.dtype)}, casting="same_kind")[()]')
            body.append(f'if {x}.shape != {node.shape}: raise ValueError("{x} must have shape {node.shape}")')

    backward = None
    for node in listing.nodes:
        if node.spec is CONSTANT:
            if node in writer.names:
                writer.definitions.append(f"{writer.names[node]} = {writer.literal(node.value, node)}")
            continue
        if node.backward is not backward and (node.source or backward is None):
            backward = node.backward
            body += ["", f"# {'Reverse' if backward else 'Forward'} sweep"]
        comment = quote_source(node.source)
        body += [f"{line:<36}  # {comment}" if comment else line for line in writer.statements(node)]
    body += ["", f"return {_nest(results, [writer.operand(x) for x in listing.outputs])}"]

    head = [
        '"""Generated by owlad. Each line is followed by the line that it came from."""',
        "",
        *sorted(writer.imports),
    ]
    head += ["", *writer.definitions] if writer.definitions else []
    lines = [*head, "", "", f"def {name}({', '.join(parameters)}):", *(f"    {line}".rstrip() for line in body)]
    return "\n".join(lines) + "\n"
