"""All that rewritten code calls, and the rewrite itself."""

# ruff: noqa: F401
import ast
import sys

from owlad.compiler.plain import calls
from owlad.compiler.plain.branches import both, either, exact, handling, holds, is_open, negate, offer, pick, run_if
from owlad.compiler.plain.calls import argument, attribute, resolve
from owlad.compiler.plain.comprehensions import listed, offer_comprehensions, terms
from owlad.compiler.plain.expressions import Watch
from owlad.compiler.plain.indexing import indexed
from owlad.compiler.plain.journal import as_text, assigns_outside, entered, raises, refuse, seen, seen_whole, updated
from owlad.compiler.plain.loops import Offer, goes_on, run_for, run_while, steps
from owlad.compiler.plain.sequences import described
from owlad.compiler.plain.statements import offer_statements
from owlad.rewriting.engine.rewrite import Rewrite
from owlad.rewriting.engine.trees import locate
from owlad.tracing.registry import HOOKS


def _rewrite(tree: ast.Module) -> None:
    runtime = sys.modules[__name__]
    for function in reversed([node for node in ast.walk(tree) if type(node) is ast.FunctionDef]):
        offer_statements(function, runtime)
    locate(tree)
    offer_comprehensions(tree, runtime)
    locate(tree)
    Watch(tree, runtime)


calls.watched = Rewrite(_rewrite, order=0)
HOOKS.recorded = resolve
