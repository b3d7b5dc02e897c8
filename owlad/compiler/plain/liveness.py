"""Find the variables that a block of statements assigns, and those whose values it may read: the live ones."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While, ast.AsyncFor)
Names = frozenset[str]


def within(nodes: Iterable[ast.AST], boundary: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    """The nodes and all that they hold, except what lies inside a node of one of the `boundary` types."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        pending.extend(() if isinstance(node, boundary) else ast.iter_child_nodes(node))


def loads(*nodes: ast.AST) -> Names:
    """The names that are read anywhere in these nodes."""
    found = {x.id for x in within(nodes, ()) if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Store)}
    updated = [x.target for x in within(nodes, ()) if isinstance(x, ast.AugAssign)]
    return frozenset(found | {x.id for x in updated if isinstance(x, ast.Name)})


def stores(nodes: Iterable[ast.AST]) -> Names:
    """The variables that these nodes may assign."""
    found = list(within(nodes))
    own = {id(x) for each in found if isinstance(each, ast.comprehension) for x in ast.walk(each.target)}
    names = {x.id for x in found if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store) and id(x) not in own}
    return frozenset(names | {x.name for x in found if isinstance(x, ast.FunctionDef)})


def _bound(target: ast.expr) -> Names:
    """The names that an assignment to `target` is sure to bind."""
    return frozenset(x.id for x in within([target], (ast.Subscript, ast.Attribute)) if isinstance(x, ast.Name))


class Exits(NamedTuple):
    """The names that are live at the end of a block, and where a `break` and a `continue` in it lead."""

    end: Names = frozenset()
    on_break: Names = frozenset()
    on_continue: Names = frozenset()


def live_before(block: Sequence[ast.stmt], exits: Exits = Exits()) -> Names:  # noqa: B008
    """The names that may be read, from the start of `block` on, before they are assigned."""
    live = exits.end
    for statement in reversed(block):
        live = _before(statement, exits._replace(end=live))
    return live


def _before(statement: ast.stmt, exits: Exits) -> Names:
    match statement:
        case ast.Assign(targets):
            return exits.end.difference(*map(_bound, targets)) | loads(statement)
        case ast.AnnAssign(target, _, ast.expr()):
            return (exits.end - _bound(target)) | loads(statement)
        case ast.FunctionDef(name):
            return (exits.end - {name}) | loads(statement)
        case ast.If(test, body, orelse):
            return loads(test) | live_before(body, exits) | live_before(orelse, exits)
        case ast.For():
            return loads(statement.iter) | at_each_step(statement, exits)
        case ast.While():
            return at_each_step(statement, exits)
        case ast.Break():
            return exits.on_break
        case ast.Continue():
            return exits.on_continue
        case ast.Return() | ast.Raise():
            return loads(statement)
        case ast.Expr() | ast.AugAssign() | ast.Assert() | ast.Pass():
            return exits.end | loads(statement)
    return loads(statement).union(*exits)


def at_each_step(loop: ast.For | ast.While, exits: Exits) -> Names:
    """The names that are live just before a loop takes its next item, or tests its condition."""
    after = live_before(loop.orelse, exits) | exits.end
    if isinstance(loop, ast.While):
        return after | loads(loop.test) | live_before(loop.body)
    return after | loads(loop.target) | (live_before(loop.body) - _bound(loop.target))
