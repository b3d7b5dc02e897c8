"""Walk and copy syntax trees without recursion, since a long formula is a tree that is hundreds of levels deep."""

import ast
from collections.abc import Callable
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)


def copied(root: Node) -> Node:
    """A deep copy."""
    pending: list[ast.AST] = [top := _shallow(root)]
    while pending:
        node = pending.pop()
        replace_children(node, _shallow)
        pending.extend(ast.iter_child_nodes(node))
    return top


def _shallow(node: Node) -> Node:
    twin = type(node).__new__(type(node))
    vars(twin).update(vars(node))
    return twin


def replace_children(node: ast.AST, replace: Callable[[Any], Any]) -> None:
    """Put ``replace(child)`` in the place of each child. In a list, a child may be replaced by several."""
    for field, old in ast.iter_fields(node):
        if isinstance(old, ast.AST):
            setattr(node, field, replace(old))
        elif isinstance(old, list):
            items = [replace(item) if isinstance(item, ast.AST) else item for item in old]
            setattr(node, field, [x for item in items for x in (item if isinstance(item, list) else [item])])


def locate(root: ast.AST) -> None:
    """Give each new node the line and columns of its parent."""
    for node in ast.walk(root):
        for child in ast.iter_child_nodes(node):
            if not hasattr(child, "lineno") and hasattr(node, "lineno"):
                ast.copy_location(child, node)


def pruned(node: Node, line: int) -> Node:
    """A module or a class with only the statements that reach `line`. The result shares them with `node`."""
    if not isinstance(node, ast.Module | ast.ClassDef):
        return node
    twin = _shallow(node)
    twin.body = [pruned(part, line) for part in node.body if _first_line(part) <= line <= (part.end_lineno or line)]
    if not twin.body and isinstance(node, ast.ClassDef):  # The line is one of its decorators or its bases.
        twin.body = [ast.copy_location(ast.Pass(), node)]
    return twin  # type: ignore[return-value]


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])


def is_scope(node: ast.AST) -> bool:
    """Whether `node` defines a function or a class, whose body has variables of its own."""
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef)
