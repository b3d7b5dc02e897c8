"""The part of the rewrite that adds statements, ahead of those that store. owlad/rewriting/stores.py says why."""

import ast
import functools
from types import ModuleType
from typing import Any

from owlad.rewriting.engine.rewrite import hook, unhooked
from owlad.rewriting.engine.trees import is_scope, replace_children

_WRITERS = ("at", "copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis", "putmask")


def prepare_stores(tree: ast.Module, runtime: ModuleType) -> None:
    """Before ``y[i] = v`` or ``y += v``, put ``y = writable(y)``. And have stores into outer variables noted."""
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]:
        nodes = _in_scope(function)
        variables = {x.arg for x in nodes if isinstance(x, ast.arg)}
        variables |= {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
        for node in [function, *nodes]:
            if node is function or not is_scope(node):
                replace_children(node, functools.partial(_prepared, runtime, variables))
        function.body[:0] = [ast.copy_location(note, function.body[0]) for x in nodes for note in _notes(runtime, x)]


def _notes(runtime: ModuleType, node: ast.AST) -> list[ast.stmt]:
    """For a `global` or a `nonlocal`, the statements that note its variables."""
    if isinstance(node, ast.Global):
        calls = [hook(runtime, "note_store", hook(runtime, "current_globals"), ast.Constant(x)) for x in node.names]
        return [ast.Expr(call) for call in calls]
    if not isinstance(node, ast.Nonlocal) or getattr(node, "is_shared", False):  # Another rewrite's, for locals.
        return []
    # Only a function that names a variable leads to its cell. A lambda could be taken for one of the user's.
    naming: Any = ast.parse(f"def _(): return {', '.join(node.names)}").body[0]
    naming.name = ".cells"
    for part in ast.walk(naming):
        ast.copy_location(part, node)
    note = ast.Expr(hook(runtime, "note_cells", ast.Name(".cells", ast.Load())))
    return [naming, note, ast.Delete([ast.Name(".cells", ast.Del())])]


def _in_scope(function: ast.AST) -> list[ast.AST]:
    """The nodes of a function, without those inside a comprehension or another definition."""
    nodes = list(ast.iter_child_nodes(function))
    for node in nodes:  # The list grows as it is read.
        if not is_scope(node) and not isinstance(node, ast.comprehension):
            nodes += ast.iter_child_nodes(node)
    return nodes


def _prepared(runtime: ModuleType, variables: set[str], statement: ast.AST) -> Any:
    """A statement, after those that prepare the arrays which it may write into."""
    before: list[ast.stmt] = []
    for array in _written(statement):
        variable = unhooked(array.value) if isinstance(array, ast.Attribute) else array
        if not isinstance(variable, ast.Name) or _rebinds(statement, variable.id):
            continue
        value = ast.Name(variable.id, ast.Load())
        if isinstance(array, ast.Attribute):
            before.append(ast.Expr(hook(runtime, "make_writable", value, ast.Constant(array.attr))))
        elif variable.id in variables:
            before.append(ast.Assign([ast.Name(variable.id, ast.Store())], hook(runtime, "writable", value)))
    return [*(ast.copy_location(new, statement) for new in before), statement] if before else statement


def _written(statement: ast.AST) -> list[ast.expr]:
    """The expressions whose values a statement may write into."""
    if isinstance(statement, ast.AugAssign):
        places: list[ast.expr] = [statement.target]
    elif isinstance(statement, ast.Assign):
        parts = [part for x in statement.targets for part in (x.elts if isinstance(x, ast.Tuple) else [x])]
        places = [part for part in parts if isinstance(part, ast.Subscript)]
    elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        places = [keyword.value for keyword in call.keywords if keyword.arg == "out"]
        if isinstance(function := unhooked(call.func), ast.Attribute) and function.attr in _WRITERS:
            places += [function.value, *call.args[:1]]
    else:
        return []
    return [_without_subscripts(place) for place in places]


def _without_subscripts(node: ast.expr) -> ast.expr:
    node = unhooked(node)
    return _without_subscripts(node.value) if isinstance(node, ast.Subscript) else node


def _rebinds(statement: ast.AST, name: str) -> bool:
    """Whether the variable may get its first value in this very statement, as in ``y = y[0] = []``."""
    own = getattr(statement, "target", None)
    stored = [x for x in ast.walk(statement) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    return any(x.id == name and x is not own for x in stored)
