"""Rewrite each `for`, `while` and `if`, so that it is first offered to the graph.

The statement stays as it is, and runs whenever the offer is declined. Before it stands a copy of its body as a
function, which shares the variables and runs only while it is being recorded::

    def .body(.item):
        nonlocal i, x
        i = .item
        x = x + i
    for i in steps(site, range(n), .body, None):      # It yields nothing if the loop has become an op.
        x = x + i

A `site` is a tuple: the variables that the copy assigns, those of them that it reads first, and those read after it.
"""

import ast
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from owlad.compiler.plain.jumps import (
    RESULT,
    NoOffer,
    assign,
    blocks_of,
    has_jump,
    has_return,
    load,
    simplify_loops,
    without_jumps,
)
from owlad.compiler.plain.liveness import SCOPES, Exits, Names, at_each_step, live_before, loads, stores, within
from owlad.rewriting.engine.rewrite import hook
from owlad.rewriting.engine.trees import copied

_SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr, ast.Pass, ast.Assert, ast.FunctionDef)
_SEES_VARIABLES = frozenset({"locals", "vars", "eval", "exec", "dir", "breakpoint"})
_INDEX_MAKERS = frozenset({"count", "product", "combinations", "permutations", "ndindex"})
_MOST_STATEMENTS: dict[type, int] = {ast.For: 3000, ast.While: 3000, ast.If: 500}
"""The most statements of one function that are copied for each kind of offer.

A chain of n branches takes about n² copies, and one that is not offered only costs a guard.
"""

Block = Sequence[ast.stmt]


def offer_statements(function: ast.FunctionDef, runtime: ModuleType) -> None:
    """Rewrite the statements of a function in place, unless it is a generator or can look at its own variables."""
    own = list(within(function.body))
    if any(isinstance(x, (ast.Yield, ast.YieldFrom)) for x in own) or loads(function) & _SEES_VARIABLES:
        return
    if any(isinstance(x, (ast.If, ast.For, ast.While)) for x in own):
        simplify_loops(function)
        last = ast.copy_location(ast.Return(None), function.body[-1])
        function.body = _Function(function, runtime).in_place(function.body, Exits(), frozenset(), [last])
        function.body.append(ast.If(ast.Constant(False), [assign(RESULT, None, last)], []))  # It is now a variable.


class _Function:
    def __init__(self, function: ast.FunctionDef, runtime: ModuleType) -> None:
        self.runtime, own = runtime, list(within(function.body))
        self.outside = {name for x in own if isinstance(x, (ast.Global, ast.Nonlocal)) for name in x.names}
        self.captured = frozenset().union(*[_free(x) for x in own if isinstance(x, (*SCOPES, ast.GeneratorExp))])
        self.budgets = {kind: iter(range(most)) for kind, most in _MOST_STATEMENTS.items()}
        self.budget: Iterator[int] = iter(())  # That of the offer which is being made.
        self.numbers = itertools.count()

    def in_place(self, block: Block, exits: Exits, kept: Names, rest: Block | None) -> list[ast.stmt]:
        """A block with its offers. The names `kept` are always live. `rest` follows it to the end of the function."""
        parts = []
        for i, statement in reversed(list(enumerate(block))):
            live = live_before([statement], exits)
            parts.append(self._offered(statement, exits, kept, None if rest is None else [*block[i + 1 :], *rest]))
            exits = exits._replace(end=live)
        return [x for part in reversed(parts) for x in part]

    def _offered(self, original: Any, exits: Exits, kept: Names, rest: Block | None) -> list[ast.stmt]:
        """What stands for a statement, which is left as it is, since earlier offers may copy it."""
        if isinstance(original, SCOPES) or not blocks_of(original):
            return [original]
        statement, after = copied(original), exits.end | kept
        if isinstance(original, (ast.For, ast.While)):
            head = at_each_step(original, exits)
            statement.body = self.in_place(statement.body, Exits(head, exits.end, head), kept, None)
        else:
            if not isinstance(original, ast.If):  # An exception can leave the block at any point.
                others = [part for part in blocks_of(original) if part is not getattr(original, "body", None)]
                kept, rest = kept.union(*exits, *[loads(*part) for part in others]), None
            for inner in blocks_of(statement):
                inner[:] = self.in_place(inner, exits, kept, rest)
        statements, self.budget = [statement], self.budgets.get(type(original), self.budget)
        with contextlib.suppress(NoOffer):
            if isinstance(original, ast.If):
                statements = self._offer_if(original, statement, after, rest)
            elif isinstance(original, (ast.For, ast.While)):
                statements = self._offer_loop(original, statement, after)
        return [ast.copy_location(x, original) for x in statements]

    def _offer_if(self, original: ast.If, statement: ast.If, after: Names, rest: Block | None) -> list[ast.stmt]:
        arms, returns = [original.body, original.orelse], has_return([original])
        if has_jump([original]) or (returns and rest is None):
            raise NoOffer
        if returns:  # Then the rest of the function is part of the arms.
            arms = [without_jumps([*arm, *(rest or ())], "", self.budget) for arm in arms]
        definitions, arguments = self._arms(arms, frozenset({RESULT}) if returns else after)
        offer = assign(".done", hook(self.runtime, "offer", load(".test"), *arguments), original)
        test, statement.test = statement.test, ast.copy_location(load(".test"), statement.test)
        return [
            *[assign(".test", test, original), assign(".done", False, original)],
            ast.If(hook(self.runtime, "is_open", load(".test")), [*definitions, offer], []),
            ast.If(load(".done"), [ast.Return(load(RESULT)) if returns else ast.Pass()], [statement]),
        ]

    def _offer_loop(self, original: ast.For | ast.While, loop: Any, after: Names) -> list[ast.stmt]:
        definitions, arguments = self._loop(copied(original), after)
        if isinstance(loop, ast.For):
            loop.iter = ast.copy_location(hook(self.runtime, "steps", *arguments), loop.iter)
            return [*definitions, loop]
        name = f".loop{next(self.numbers)}"
        loop.test = ast.copy_location(hook(self.runtime, "goes_on", load(name), loop.test), loop.test)
        return [*definitions, assign(name, hook(self.runtime, "Offer", *arguments), loop), loop]

    def _loop(self, loop: ast.For | ast.While, after: Names) -> tuple[list[ast.stmt], list[ast.expr]]:
        """The definitions for a loop, and the arguments of its hook."""
        is_for, breaks = isinstance(loop, ast.For), has_jump(loop.body, (ast.Break,))
        tests = [] if isinstance(loop, ast.For) else [copied(loop.test)]
        if loop.orelse or has_return(loop.body) or stores(tests):
            raise NoOffer
        number = next(self.numbers)
        stop, after = f".stop{number}", after | self.captured
        body = without_jumps(loop.body, stop, self.budget)
        if isinstance(loop, ast.For):
            body.insert(0, ast.copy_location(ast.Assign([loop.target], load(".item")), loop))
        if breaks:
            body.insert(0, assign(stop, False, loop))
            tests.insert(0, ast.UnaryOp(ast.Not(), load(stop)))
        end = at_each_step(loop, Exits(after)) | {stop}
        first = live_before(body, Exits(end))
        definitions = [assign(stop, False, loop), self._define(f".body{number}", body, end, is_for)]
        test: ast.expr = ast.Constant(None)
        if tests:
            condition = tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)
            definitions.append(_function(f".test{number}", [ast.Return(condition)]))
            test = load(f".test{number}")
        items = [as_items(loop.iter, self.runtime)] if isinstance(loop, ast.For) else []
        return definitions, [*items, self._site(body, first, after), load(f".body{number}"), test]

    def _arms(self, arms: Sequence[Block], after: Names) -> tuple[list[ast.stmt], list[ast.expr]]:
        """The definitions for a branch, and the arguments of its hook."""
        after |= self.captured
        names = [f".{arm}{next(self.numbers)}" for arm in ("then", "else")]
        definitions = [self._define(name, arm, after) for name, arm in zip(names, arms, strict=True)]
        return definitions, [self._site([*arms[0], *arms[1]], frozenset(), after), *map(load, names)]

    def _assigned(self, block: Block) -> Names:
        names = stores(block) - self.outside
        if any(name.startswith("__") for name in names):  # In a class, Python would rename it.
            raise NoOffer
        return names

    def _site(self, block: Block, first: Names, after: Names) -> ast.expr:
        names = self._assigned(block)
        site: Any = tuple(tuple(sorted(part)) for part in (names, names & first, names & after))
        return ast.Constant(site)

    def _define(self, name: str, block: Block, end: Names, takes_item: bool = False) -> ast.stmt:
        """A block without jumps as a function, in which the loops and branches are functions too."""
        parts, exits = [], Exits(end)
        for statement in reversed(block):
            if next(self.budget, None) is None:
                raise NoOffer
            parts.append([ast.copy_location(x, statement) for x in self._as_calls(statement, exits.end)])
            exits = Exits(live_before([statement], exits))
        names = sorted(self._assigned(block))
        body = [*([_shared(names)] if names else []), *[x for part in reversed(parts) for x in part]]
        return _function(name, body, [".item"] * takes_item)

    def _as_calls(self, statement: ast.stmt, after: Names) -> list[ast.stmt]:
        if isinstance(statement, ast.If):
            definitions, arguments = self._arms([statement.body, statement.orelse], after)
            return [*definitions, ast.Expr(hook(self.runtime, "run_if", copied(statement.test), *arguments))]
        if isinstance(statement, (ast.For, ast.While)):
            definitions, arguments = self._loop(copied(statement), after)
            name = "run_for" if isinstance(statement, ast.For) else "run_while"
            return [*definitions, ast.Expr(hook(self.runtime, name, *arguments))]
        if isinstance(statement, ast.With) and not (has_jump([statement]) or has_return([statement])):
            twin, after = copied(statement), after | loads(statement)
            twin.body = [
                ast.copy_location(x, part) for part in statement.body for x in self._as_calls(part, after)
            ] or [ast.Pass()]
            return [twin]
        if isinstance(statement, ast.AnnAssign):
            return self._as_calls(ast.Assign([statement.target], statement.value), after) if statement.value else []
        if isinstance(statement, ast.Raise):  # The error is never seen: a step that would raise it runs as Python.
            return [ast.Expr(hook(self.runtime, "raises"))]
        if stores([statement]) & self.outside:
            return [ast.Expr(hook(self.runtime, "refuse", ast.Constant("assigns a variable outside its function")))]
        if not isinstance(statement, _SIMPLE) or "super" in loads(statement):
            cause = "calls super" if isinstance(statement, _SIMPLE) else f"has a `{_keyword(statement)}` statement"
            return [ast.Expr(hook(self.runtime, "refuse", ast.Constant(cause)))]
        return [copied(statement)]


def _keyword(statement: ast.stmt) -> str:
    name = type(statement).__name__.lower()
    return {"delete": "del", "classdef": "class", "importfrom": "import"}.get(name, name)


def _free(scope: Any) -> Names:
    """The names that an inner function may read from the one that encloses it, whenever it runs."""
    if isinstance(scope, (ast.ClassDef, ast.GeneratorExp)):
        targets = [x.target for x in getattr(scope, "generators", ())]
        return loads(scope) - {x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)}
    body = scope.body if isinstance(scope.body, list) else [scope.body]
    shared = {name for x in ast.walk(scope) if isinstance(x, ast.Nonlocal) for name in x.names}
    own = stores(body) | {x.arg for x in ast.walk(scope.args) if isinstance(x, ast.arg)}
    return (loads(*body) - own) | shared


def as_items(iterable: ast.expr, runtime: ModuleType) -> ast.expr:
    """The iterable of a `for`. A call such as `zip` or `range` in it may give a description of its items."""
    match iterable:
        case ast.Call(ast.Name("range" | "enumerate" | "zip" | "reversed") as function, args, keywords):
            call = ast.Call(hook(runtime, "described", function), [as_items(x, runtime) for x in args], keywords)
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), args, keywords) if name in _INDEX_MAKERS:
            call = ast.Call(hook(runtime, "described", iterable.func), args, keywords)
        case _:
            return iterable
    return ast.copy_location(call, iterable)


def _function(name: str, body: list[ast.stmt], parameters: Sequence[str] = ()) -> ast.stmt:
    definition: Any = ast.parse("def f(): pass").body[0]
    definition.name, definition.body = name, body or [ast.Pass()]
    definition.args.args = [ast.copy_location(ast.arg(parameter), definition) for parameter in parameters]
    for field in definition._attributes:  # It is to stand on the line of its statement.
        delattr(definition, field)
    return definition


def _shared(names: list[str]) -> ast.stmt:
    declaration: Any = ast.Nonlocal(names)
    declaration.is_shared = True  # This tells it from one that the user wrote.
    return declaration
