"""Rewrite expressions, so that a body which is being recorded shows all that it touches before it does.

    x, x.a, x[i]        seen(x), attribute(x, "a").a, indexed(x)[i]
    g(x)                resolve(g)(argument(x))
    a if c else b       pick(c, bool, lambda: a, lambda: b)()        likewise `and`, `or`, `not` and a < x < b

While no body is being recorded, each hook gives back what it was given.
"""

import ast
from types import ModuleType
from typing import Any

from owlad.compiler.plain.jumps import load
from owlad.compiler.plain.liveness import loads, stores, within
from owlad.rewriting.engine.rewrite import hook, is_hook
from owlad.rewriting.engine.trees import copied, replace_children
from owlad.rewriting.syntax import inside_functions

_READS = (ast.Name, ast.Attribute, ast.Subscript)


class Watch:
    """Rewrites the functions in a module, so that they call the hooks of `runtime`."""

    def __init__(self, tree: ast.Module, runtime: ModuleType) -> None:
        self.runtime = runtime
        self._reads: dict[int, ast.expr] = {}  # By id, the calls of `seen`. Holding them keeps the ids their own.
        results: dict[int, Any] = {}
        for node in reversed(inside_functions(tree)):  # Children come before their parents.
            replace_children(node, lambda child: results.get(id(child), child))
            new = getattr(self, f"on_{type(node).__name__}", lambda node: None)(node) or node
            if isinstance(node, _READS) and isinstance(node.ctx, ast.Load) and not (is_hook(node) or _is_hidden(node)):
                new = self._hook("seen", node)
                self._reads[id(new)] = new
            results[id(node)] = new

    def _hook(self, name: str, first: ast.expr, *args: Any) -> ast.expr:
        parts = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in args]
        return ast.copy_location(hook(self.runtime, name, first, *parts), first)

    def _bare(self, node: Any) -> ast.expr:
        """An expression without the `seen` around it."""
        return node.args[0] if id(node) in self._reads else node

    def on_Call(self, node: ast.Call) -> None:
        if is_hook(node.func) or _calls_hook(node.func, "described"):
            return
        function = self._bare(node.func)
        asks_identity = isinstance(function, ast.Name) and function.id in ("type", "id") and len(node.args) == 1
        node.func = self._hook("resolve", function, any(_calls_hook(x, "listed") for x in node.args[:1]))

        def argument(x: ast.expr) -> ast.expr:
            if asks_identity and not isinstance(x, ast.Starred):
                return self._hook("exact", x)
            return x if self._bare(x) is x else self._hook("argument", self._bare(x))

        node.args = list(map(argument, node.args))
        for keyword in node.keywords:
            keyword.value = argument(keyword.value)

    def on_Attribute(self, node: ast.Attribute) -> None:
        if not is_hook(node):
            node.value = self._hook("attribute", self._bare(node.value), node.attr, isinstance(node.ctx, ast.Load))

    def on_Starred(self, node: ast.Starred) -> None:
        if isinstance(node.ctx, ast.Load):
            node.value = self._hook("seen_whole", node.value)

    def on_Subscript(self, node: ast.Subscript) -> None:
        node.value = self._hook("indexed", self._bare(node.value), isinstance(node.ctx, ast.Load))

    def on_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt] | None:
        if not isinstance(node.target, ast.Name):
            return None
        check = self._hook("updated", ast.copy_location(load(node.target.id), node.target))
        return [ast.copy_location(ast.Expr(check), node), node]

    def on_Global(self, node: ast.Global | ast.Nonlocal) -> list[ast.stmt] | None:
        """Only a function that assigns such a variable needs to declare it."""
        if getattr(node, "is_shared", False):
            return None
        return [node, ast.copy_location(ast.Expr(hook(self.runtime, "assigns_outside")), node)]

    on_Nonlocal = on_Global

    def on_FunctionDef(self, node: ast.FunctionDef) -> None:
        node.decorator_list = [self._hook("resolve", self._bare(x)) for x in node.decorator_list]

    def on_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        node.body.insert(0, ast.copy_location(ast.Expr(hook(self.runtime, "handling")), node))

    def on_With(self, node: ast.With) -> None:
        for item in node.items:
            item.context_expr = self._hook("entered", item.context_expr)

    def on_FormattedValue(self, node: ast.FormattedValue) -> None:
        node.value = self._hook("as_text", node.value)

    def on_BinOp(self, node: ast.BinOp) -> None:
        if isinstance(node.op, ast.Mod) and isinstance(node.left, ast.Constant) and type(node.left.value) is str:
            node.right = self._hook("as_text", node.right)

    def on_Assert(self, node: ast.Assert) -> None:
        node.test = self._hook("holds", node.test)

    def on_UnaryOp(self, node: ast.UnaryOp) -> ast.expr | None:
        if not isinstance(node.op, ast.Not):
            return None
        return ast.copy_location(self._hook("negate", node.operand, _is_true(node)), node)

    def on_IfExp(self, node: ast.IfExp) -> ast.expr | None:
        if not can_wait(node.body, node.orelse):
            return None
        return _called(self._hook("pick", node.test, _is_true(node), later(node.body), later(node.orelse)), node)

    def on_BoolOp(self, node: ast.BoolOp) -> ast.expr | None:
        if not can_wait(*node.values[1:]) or len(node.values) > 8:
            return None
        *others, result = node.values
        name = "both" if isinstance(node.op, ast.And) else "either"
        for value in reversed(others):
            result = _called(self._hook(name, value, _is_true(node), later(result)), node)
        return result

    def on_Compare(self, node: ast.Compare) -> ast.expr | None:
        operands = [node.left, *node.comparators]
        if len(node.ops) == 2 and isinstance(self._bare(middle := operands[1]), (ast.Name, ast.Constant)):
            pairs = [(operands[0], middle), (copied(middle), operands[2])]
            parts = [ast.Compare(a, [operator], [b]) for operator, (a, b) in zip(node.ops, pairs, strict=True)]
            both = ast.BoolOp(ast.And(), [ast.copy_location(part, node) for part in parts])
            return self.on_BoolOp(ast.copy_location(both, node))
        is_none = any(isinstance(x, ast.Constant) and x.value is None for x in operands)
        if not is_none and any(isinstance(operator, (ast.Is, ast.IsNot)) for operator in node.ops):
            node.left, *node.comparators = [self._hook("exact", x) for x in operands]
        return None


def _calls_hook(node: Any, name: str) -> bool:
    """Whether a node is a call of the hook with this name."""
    return isinstance(node, ast.Call) and is_hook(node.func) and getattr(node.func, "attr", None) == name


def _is_hidden(node: ast.expr) -> bool:
    """Whether a node names one of the functions or objects that the rewrite of statements has made."""
    return isinstance(node, ast.Name) and node.id.startswith(".") and node.id != ".result"


def can_wait(*nodes: ast.expr) -> bool:
    """Whether expressions mean the same inside a lambda."""
    pauses = any(isinstance(x, (ast.Yield, ast.YieldFrom, ast.Await)) for x in within(nodes))
    return not (pauses or stores(nodes) or loads(*nodes) & {"super", "locals", "vars", "eval"})


def later(body: ast.expr, *names: str) -> ast.expr:
    """``lambda *names: body``. It is put on line 0, so that it is not taken for a lambda of the user's."""
    place: Any = dict.fromkeys(["lineno", "col_offset", "end_lineno", "end_col_offset"], 0)
    args = [ast.arg(name, **place) for name in names]
    return ast.Lambda(
        ast.arguments(posonlyargs=[], args=args, kwonlyargs=[], kw_defaults=[], defaults=[]), body, **place
    )


def _is_true(like: ast.AST) -> ast.expr:
    return later(ast.copy_location(ast.IfExp(load(".x"), ast.Constant(True), ast.Constant(False)), like), ".x")


def _called(function: ast.expr, like: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Call(function, [], []), like)
