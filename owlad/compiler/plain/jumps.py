"""Remove jumps from syntax, since the body of a loop op or a branch op has only one way out."""

import ast
import itertools
from collections.abc import Iterable, Iterator, Sequence

from owlad.compiler.plain.liveness import LOOPS, SCOPES, within
from owlad.rewriting.engine.trees import replace_children

RESULT, _RETURNED = ".result", ".returned"
"""Variables that no user's code can name."""


class NoOffer(Exception):
    """A statement cannot be offered to the graph, or its function would grow too much."""


def load(name: str) -> ast.Name:
    """The syntax that reads a variable."""
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr | bool | None, like: ast.AST) -> ast.stmt:
    """The statement ``name = value``, on the line of the node `like`."""
    value = value if isinstance(value, ast.expr) else ast.Constant(value)
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), like)


def has_return(nodes: Iterable[ast.AST]) -> bool:
    """Whether there is a `return` among these statements, at any depth."""
    return any(isinstance(x, ast.Return) for x in within(nodes))


def has_jump(nodes: Iterable[ast.AST], kinds: tuple[type, ...] = (ast.Break, ast.Continue)) -> bool:
    """Whether these statements have a `break` or a `continue` for the loop that encloses them."""
    return any(isinstance(x, kinds) for x in within(nodes, (*SCOPES, *LOOPS)))


def simplify_loops(function: ast.FunctionDef) -> None:
    """Give the function's loops no `else` and no `return`. Each becomes a flag, a `break`, and an `if` afterwards."""
    if any(isinstance(x, (ast.Try, ast.With)) and _jumps_from_loop(x, function) for x in within(function.body)):
        return  # There the order in which blocks are left can be seen.
    function.body = _simplified(function.body, False, itertools.count())


def _jumps_from_loop(block: ast.AST, function: ast.FunctionDef) -> bool:
    loops = [x for x in within(function.body) if isinstance(x, LOOPS)]
    leaves = has_return([block]) or has_jump([block])
    return leaves and any(x is block for x in within(loops))


def _simplified(block: Sequence[ast.stmt], in_loop: bool, numbers: Iterator[int]) -> list[ast.stmt]:
    statements: list[ast.stmt] = []
    for statement in block:
        if isinstance(statement, ast.Return) and in_loop:
            statements += [assign(RESULT, statement.value, statement), assign(_RETURNED, True, statement)]
            statements.append(ast.copy_location(ast.Break(), statement))
        elif isinstance(statement, (ast.For, ast.While)):
            statements += _simple_loop(statement, in_loop, numbers)
        else:
            for inner in () if isinstance(statement, SCOPES) else blocks_of(statement):
                inner[:] = _simplified(inner, in_loop, numbers)
            statements.append(statement)
    return statements


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements that a compound statement holds."""
    owners = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    return [getattr(x, field) for x in owners for field in ("body", "orelse", "finalbody") if hasattr(x, field)]


def _simple_loop(loop: ast.For | ast.While, in_loop: bool, numbers: Iterator[int]) -> list[ast.stmt]:
    before: list[ast.stmt] = []
    after, loop.orelse = _simplified(loop.orelse, in_loop, numbers), []
    if after and has_jump(loop.body, (ast.Break,)):
        ended = f".ended{next(numbers)}"
        for node in [x for x in (loop, *within(loop.body, (*SCOPES, *LOOPS))) if x is loop or not isinstance(x, LOOPS)]:
            replace_children(node, lambda x: [assign(ended, False, x), x] if isinstance(x, ast.Break) else x)
        before, after = [assign(ended, True, loop)], [ast.copy_location(ast.If(load(ended), after, []), loop)]
    if has_return(loop.body):
        leave = ast.Break() if in_loop else ast.Return(load(RESULT))
        before.append(assign(_RETURNED, False, loop))
        after.insert(0, ast.copy_location(ast.If(load(_RETURNED), [ast.copy_location(leave, loop)], []), loop))
    loop.body = _simplified(loop.body, True, numbers)
    return [*before, loop, *after]


def without_jumps(block: Sequence[ast.stmt], stop: str, budget: Iterator[int]) -> list[ast.stmt]:
    """A block that runs to its end. What follows an `if` with a jump moves into each arm that does not jump.

    A `break` sets the variable `stop`, and a `return` sets RESULT. The result shares nodes with `block`.
    """
    statements: list[ast.stmt] = []
    for i, statement in enumerate(block):
        if next(budget, None) is None:
            raise NoOffer
        match statement:
            case ast.Break():
                return [*statements, assign(stop, True, statement)]
            case ast.Continue():
                return statements
            case ast.Return(value):
                return [*statements, assign(RESULT, value, statement)]
            case ast.Raise():
                return [*statements, statement]
            case ast.If(test, body, orelse) if has_jump([statement]) or has_return([statement]):
                arms = [without_jumps([*arm, *block[i + 1 :]], stop, budget) for arm in (body, orelse)]
                return [*statements, ast.copy_location(ast.If(test, *arms), statement)]
        statements.append(statement)
    return statements
