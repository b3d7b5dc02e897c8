"""No error or hint recommends a function that does not exist."""

import ast
import importlib
import pkgutil
import re

import pytest

from owlad import control
from tests.shared import ROOT

NAME = re.compile(r"(?<![\w./])(?:owlad|control|ct)(?:\.[A-Za-z_]\w*)+(?![\w/{])")


def texts(path):
    """The strings of a file, each joined as Python joins it, with {} for a value that is filled in."""
    source = path.read_text()
    if not NAME.search(re.sub(r"(?m)^ *(from|import) .*", "", source)):
        return
    nodes = list(ast.walk(ast.parse(source)))
    joined = [node for node in nodes if isinstance(node, ast.JoinedStr)]
    parts = {id(part) for node in joined for part in node.values}
    yield from ("".join(x.value if isinstance(x, ast.Constant) else "{}" for x in node.values) for node in joined)
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in parts:
            yield node.value


def exists(name):
    first, _, rest = name.partition(".")
    homes = {"owlad": ["owlad"], "ct": ["control"], "control": ["owlad.control", "control"]}[first]
    for home in homes:
        try:
            pkgutil.resolve_name(f"{home}.{rest}")
        except (ImportError, AttributeError):
            continue
        return True
    return False


def test_every_name_in_a_message_or_a_docstring_exists():
    pytest.importorskip("control")
    found = {
        (name, path.name) for path in (ROOT / "owlad").rglob("*.py") for x in texts(path) for name in NAME.findall(x)
    }
    assert len(found) > 100
    assert sorted(pair for pair in found if not exists(pair[0])) == []


def test_every_name_in_a_table_of_hints_exists():
    hints = importlib.import_module("owlad.transforms.error_hints")
    names = NAME.findall(" ".join([*hints._REPLACEMENTS.values(), *hints._BY_MODULE.values()]))
    assert len(names) > 50
    assert [name for name in names if not exists(name)] == []


def test_a_missing_name_is_noticed():
    assert NAME.findall("Use owlad.control.place, or control.plaice.") == ["owlad.control.place", "control.plaice"]
    assert (exists(f"owlad.control.{control.place.__name__}"), exists("owlad.control.plaice")) == (True, False)
