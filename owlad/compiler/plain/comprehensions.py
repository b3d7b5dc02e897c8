"""Offer a long list comprehension, or the sum of a generator expression, to the graph as a loop.

Each gets two functions of a `part` of its iterable. One is the comprehension as it was written, which runs whenever the
offer is declined. The other is a step, which is recorded on a part of one item::

    [f(x) for x in xs if c]         [results.append(f(x)) if c else None for x in part]
    sum(f(x) for x in xs if c)      [f(x) if c else 0 for x in part]
"""

import ast
import itertools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from owlad.compiler.flow.bodies import BODY
from owlad.compiler.plain.conversion import active
from owlad.compiler.plain.expressions import can_wait, later
from owlad.compiler.plain.jumps import load
from owlad.compiler.plain.loops import Offer
from owlad.compiler.plain.sequences import Items, items_of
from owlad.compiler.plain.statements import as_items
from owlad.core.spec import Function
from owlad.rewriting.engine.rewrite import hook
from owlad.rewriting.engine.trees import copied, replace_children
from owlad.rewriting.syntax import inside_functions

_SHORT = 64
"""A comprehension of at most this many items is unrolled."""

_PART, _RESULTS = ".part", ".results"


def offer_comprehensions(tree: ast.Module, runtime: ModuleType) -> None:
    """Rewrite the comprehensions of a module's functions in place."""
    nodes = inside_functions(tree)
    sums = {id(node): node for node in nodes if _is_sum(node)}
    summed = {id(node.args[0]) for node in sums.values()}  # type: ignore[attr-defined]
    lists = {id(node) for node in nodes if type(node) is ast.ListComp and id(node) not in summed and _can_offer(node)}
    for node in reversed(nodes):  # Children come before their parents.
        replace_children(node, lambda child: _list_offer(child, runtime) if id(child) in lists else child)
        if id(node) in sums:
            _offer_sum(node, runtime)


def _is_sum(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("sum"), [ast.GeneratorExp() | ast.ListComp() as comprehension], []):
            return _can_offer(comprehension)
    return False


def _can_offer(node: ast.ListComp | ast.GeneratorExp) -> bool:
    return can_wait(node) and not any(isinstance(x, ast.comprehension) and x.is_async for x in ast.walk(node))


def _take_iterable(node: Any, runtime: ModuleType) -> ast.expr:
    """The first iterable of a comprehension, which now goes over the variable `_PART` instead."""
    first = node.generators[0]
    iterable, first.iter = first.iter, ast.copy_location(load(_PART), first.iter)
    return as_items(iterable, runtime)


def _step(node: Any, element: ast.expr, otherwise: ast.Constant) -> ast.ListComp:
    """A list of one `element` for each item of the first iterable, or of `otherwise` where its tests fail."""
    first = node.generators[0]
    for test in reversed(first.ifs):
        element = ast.copy_location(ast.IfExp(test, element, otherwise), node)
    first.ifs = []
    return ast.copy_location(ast.ListComp(element, [first]), node)


def _list_offer(node: ast.ListComp, runtime: ModuleType) -> ast.expr:
    iterable = _take_iterable(node, runtime)
    twin = copied(node)
    append: ast.expr = ast.Call(ast.Attribute(load(_RESULTS), "append", ast.Load()), [twin.elt], [])
    if inner := twin.generators[1:]:
        append = ast.ListComp(ast.copy_location(append, node), inner)
    step = _step(twin, ast.copy_location(append, node), ast.Constant(None))
    return ast.copy_location(hook(runtime, "listed", iterable, later(node, _PART), later(step, _PART, _RESULTS)), node)


def _offer_sum(call: Any, runtime: ModuleType) -> None:
    (node,) = call.args
    iterable = _take_iterable(node, runtime)
    twin = copied(node)
    term = twin.elt
    if inner := twin.generators[1:]:
        term = ast.copy_location(
            ast.Call(load("sum"), [ast.copy_location(ast.GeneratorExp(term, inner), node)], []), node
        )
        _offer_sum(term, runtime)
    step = _step(twin, term, ast.Constant(0))
    offer = hook(runtime, "terms", load("sum"), iterable, later(node, _PART), later(step, _PART))
    call.args = [ast.copy_location(offer, node)]


def _long_items(iterable: Any) -> Items | None:
    """The description of an iterable, if a loop over it is worth an op."""
    items = items_of(iterable) if active() else None
    return items if items is not None and (type(items.count) is not int or items.count > _SHORT) else None


def listed(iterable: Any, comprehension: Function, step: Function) -> list[Any]:
    """``comprehension(iterable)``."""
    items, results = _long_items(iterable), list[Any]()

    def body(item: Any) -> None:
        step([item], results)

    if items is not None and (type(items.count) is int or (BODY.get() is None and int(items.count) > _SHORT)):
        offer = Offer(((), (), ()), body, None)
        if offer.is_open and offer.make(int(items.count), items.at, None):
            return results
    return comprehension(iterable)


def terms(g: Any, iterable: Any, comprehension: Function, step: Function) -> Iterator[Any]:
    """Terms that have the sum of ``comprehension(iterable)``, for the function `g`, which may not be Python's `sum`."""
    items, total = _long_items(iterable) if g is sum else None, 0

    def body(item: Any) -> None:
        nonlocal total
        total = total + step([item])[0]

    if items is None or not (offer := Offer([("total",)] * 3, body, None)).is_open:
        return comprehension(iterable)
    if offer.make(items.count, items.at, None):
        return iter([total])
    if not offer.is_open or type(items.count) is not int:
        return comprehension(iterable)
    remaining = iter(items)
    body(next(remaining))  # The sum starts as an int, and only its first term can make it an array.
    if offer.make(items.count - 1, lambda i: items.at(i + 1), None):
        return iter([total])
    return itertools.chain([total], comprehension(remaining))
