"""The rewrite behind `traceable`: wherever Python would run other code, ask first what should run.

    g(x)        resolve(g)(x)
    x.a         view(x, "a").a                  likewise x[i], -x, `if`, `for`, `in` and `with`
    x.a = v     target(x, "a").a = v            likewise x[i] = v
    a + b       call(*operation("add", a, b))

Each hook returns before the operation starts. So that runs in the user's own frame, as tracebacks and `super()` need.
"""

import ast
from types import ModuleType
from typing import Any

from owlad.rewriting.engine.rewrite import hook, is_hook, unhooked
from owlad.rewriting.engine.trees import is_scope, replace_children
from owlad.rewriting.objects import PRIVATE

_BINARY: dict[Any, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_UNARY = {ast.Not: "__bool__", ast.USub: "__neg__", ast.UAdd: "__pos__", ast.Invert: "__invert__"}
_ITEMS = {ast.Load: "__getitem__", ast.Store: "__setitem__", ast.Del: "__delitem__"}
_LITERALS = (ast.Constant, ast.JoinedStr, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_NOT_RUN = ("annotation", "returns", "pattern", "type_params")

_DEEPEST = 60
"""Operators above this many levels of an expression are left, since each triples the depth that Python must compile."""


class Redirect:
    """Rewrites the bodies of the functions in a module, so that they call the hooks of `runtime`."""

    def __init__(self, tree: ast.Module, runtime: ModuleType) -> None:
        self.runtime = runtime
        self.comparisons: set[int] = set()
        heights: dict[int, int] = {}
        results: dict[int, Any] = {}
        for node in reversed(inside_functions(tree)):  # Children come before their parents.
            heights[id(node)] = 1 + max((heights.get(id(child), 0) for child in ast.iter_child_nodes(node)), default=0)
            replace_children(node, lambda child: results.get(id(child), child))
            rule = getattr(self, f"on_{type(node).__name__}", None)
            if rule and not (isinstance(node, ast.BinOp) and heights[id(node)] > _DEEPEST):
                results[id(node)] = rule(node) or node
            if isinstance(node, ast.Compare):
                self.comparisons.add(id(results[id(node)]))

    def _hook(self, name: str, like: ast.AST, *args: Any) -> ast.expr:
        parts = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in args]
        return ast.copy_location(hook(self.runtime, name, *parts), like)

    def _view(self, value: ast.expr, name: str, context: ast.expr_context | None = None) -> ast.expr:
        if isinstance(value, _LITERALS):
            return value
        return self._hook("target" if isinstance(context, ast.Store) else "view", value, value, name)

    def _operation(self, like: ast.AST, name: str, a: ast.expr, b: ast.expr) -> ast.expr:
        return self._hook("call", like, ast.Starred(self._hook("operation", like, name, a, b), ast.Load()))

    def on_Call(self, node: ast.Call) -> None:
        makes_class = isinstance(node.func, ast.Name) and node.func.id == "type" and len(node.args) == 3
        if not (is_hook(node.func) or makes_class):  # A new class takes its module from the calling frame.
            node.func = self._hook("resolve", node.func, node.func)

    def on_Attribute(self, node: ast.Attribute) -> None:
        name = PRIVATE if node.attr.startswith("__") and not node.attr.endswith("__") else node.attr
        if name == "__class__" and isinstance(node.ctx, ast.Load):
            node.value = self._hook("posing", node.value, node.value)
        else:
            node.value = self._view(node.value, name, node.ctx)

    def on_Subscript(self, node: ast.Subscript) -> None:
        node.value = self._view(node.value, _ITEMS[type(node.ctx)], node.ctx)
        if isinstance(unhooked(node.slice), ast.Name) or id(node.slice) in self.comparisons:
            node.slice = self._hook("as_index", node.slice, node.slice)

    def on_UnaryOp(self, node: ast.UnaryOp) -> None:
        if isinstance(node.op, ast.USub) and id(node.operand) in self.comparisons:
            node.operand = self._hook("counted", node.operand, node.operand)
        # Under `not`, Python tests each part of an `and` or an `or` only once, so their result must not be named.
        if not (isinstance(node.op, ast.Not) and isinstance(node.operand, ast.BoolOp)):
            node.operand = self._view(node.operand, _UNARY[type(node.op)])

    def on_If(self, node: ast.If | ast.IfExp | ast.While) -> None:
        if isinstance(node.test, ast.Name | ast.Attribute | ast.Call):
            node.test = self._view(node.test, "__bool__")

    on_IfExp = on_While = on_If

    def on_BinOp(self, node: ast.BinOp) -> ast.expr | None:
        if _is_text(node.left) or _is_text(node.right) or (_is_constant(node.left) and _is_constant(node.right)):
            return None
        return self._operation(node, _BINARY[type(node.op)], node.left, node.right)

    def on_Compare(self, node: ast.Compare) -> ast.expr | None:
        (operator, *others), right = node.ops, node.comparators[0]
        if not others and isinstance(operator, ast.In | ast.NotIn):
            node.comparators = [self._view(right, "__contains__")]
        if isinstance(operator, ast.Is | ast.IsNot) and _is_true_or_false(unhooked(right)):
            node.left = self._hook("as_singleton", node.left, node.left)
        if others or type(operator) not in _BINARY or _is_text(right):
            return None
        return self._operation(node, _BINARY[type(operator)], node.left, right)

    def on_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        """``x[i] += v`` as ``x[i] = x[i] + v``, but in place. `x` and `i` are kept under names that no code can use."""
        kept: dict[str, ast.expr] = {}
        if not isinstance(node.target, ast.Name):
            viewed: Any = node.target.value
            kept[".owner"] = viewed if isinstance(viewed, _LITERALS) else viewed.args[0]
        if isinstance(node.target, ast.Subscript):
            kept[".index"] = node.target.slice
        result = self._operation(node, "i" + _BINARY[type(node.op)], self._place(node, ast.Load()), node.value)
        statements: list[ast.stmt] = [ast.Assign([ast.Name(name, ast.Store())], x) for name, x in kept.items()]
        statements.append(ast.Assign([self._place(node, ast.Store())], result))
        statements += [ast.Delete([ast.Name(name, ast.Del())]) for name in kept]
        return [ast.copy_location(statement, node) for statement in statements]

    def _place(self, node: ast.AugAssign, context: ast.expr_context) -> ast.expr:
        target = node.target
        if isinstance(target, ast.Name):
            return ast.copy_location(ast.Name(target.id, context), target)
        owner = ast.copy_location(ast.Name(".owner", ast.Load()), target)
        if isinstance(target, ast.Attribute):
            self.on_Attribute(attribute := ast.Attribute(owner, target.attr, context))
            return ast.copy_location(attribute, target)
        self.on_Subscript(item := ast.Subscript(owner, ast.Name(".index", ast.Load()), context))
        return ast.copy_location(item, target)

    def on_For(self, node: ast.For | ast.comprehension) -> None:
        node.iter = self._view(node.iter, "__iter__")

    def on_comprehension(self, node: ast.comprehension) -> None:
        if not node.is_async:
            self.on_For(node)

    def on_Starred(self, node: ast.Starred | ast.YieldFrom) -> None:
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            node.value = self._view(node.value, "__iter__")

    on_YieldFrom = on_Starred

    def on_Assign(self, node: ast.Assign) -> None:
        if all(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            node.value = self._view(node.value, "__iter__")

    def on_With(self, node: ast.With) -> None:
        for item in node.items:
            item.context_expr = self._view(item.context_expr, "__enter__")

    def on_FunctionDef(self, node: ast.FunctionDef) -> None:
        node.decorator_list = [self._hook("resolve", x, x) for x in node.decorator_list]


def inside_functions(tree: ast.Module) -> list[ast.AST]:
    """The functions, and the nodes that run in their frames, parents first. A class's own statements are left out."""
    found: list[ast.AST] = []
    pending: list[tuple[ast.AST, bool]] = [(tree, False)]
    while pending:
        node, inside = pending.pop()
        if inside or isinstance(node, _FUNCTIONS):
            found.append(node)
        for field, value in ast.iter_fields(node):
            runs = isinstance(node, _FUNCTIONS) if field == "body" and is_scope(node) else inside
            if field not in _NOT_RUN and not is_hook(node):
                children = value if isinstance(value, list) else [value]
                pending += [(child, runs) for child in children if isinstance(child, ast.AST)]
    return found


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str | bytes))


def _is_true_or_false(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is bool


def _is_constant(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)
