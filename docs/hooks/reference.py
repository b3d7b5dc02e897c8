"""Give mkdocstrings exactly the public API: each name in an `__all__`, as it is at run time.

Ops and their like are made by builders, so reading the source would miss them. This hook writes
their signatures and docstrings into an outline of the package, which mkdocstrings reads instead.
"""

import functools
import importlib
import inspect
import re
import tempfile
import textwrap
from pathlib import Path

import numpy as np
from mkdocs.plugins import event_priority

PAGES = Path(__file__).resolve().parent.parent / "reference"
DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
TYPE_LINE = re.compile(r"^[\w, ]+ : .*", re.MULTILINE)
_outline = tempfile.TemporaryDirectory(prefix="owlad-outline-")


@event_priority(100)
def on_config(config):
    for page in PAGES.glob("*.md"):
        package = "owlad" if page.stem == "owlad" else f"owlad.{page.stem}"
        folder = Path(_outline.name, *package.split("."))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "__init__.py").write_text(outline(importlib.import_module(package)), encoding="utf-8")
    config.plugins["mkdocstrings"].config["handlers"]["python"]["paths"] = [_outline.name]


def outline(module):
    """Source with the module's docstring, and the signature and docstring of each public name."""
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    # owlad.numpy also exports all that it leaves as NumPy has it.
    own = {name: x for name, x in members.items() if callable(x) and x is not getattr(np, name, None)}
    docstring = DOCTEST.sub(r"```pycon\n\g<0>\n```", inspect.getdoc(module))
    return "\n".join([repr(docstring), *(_definition(name, x) for name, x in own.items())])


def _definition(name, x):
    if inspect.isclass(x):
        kinds = (property, functools.cached_property)
        public = {key: member for key, member in vars(x).items() if not key.startswith("_") and member.__doc__}
        methods = [_definition(key, f) for key, f in public.items() if inspect.isfunction(f) or isinstance(f, kinds)]
        return f"class {name}:\n" + textwrap.indent("\n".join([repr(_doc(x)), *methods]), "    ")
    if not callable(x):
        return f"@property\ndef {name}(self):\n    {inspect.getdoc(x)!r}"
    return f"def {name}{_signature(x)}:\n    {_docstring(name, x)!r}"


def _docstring(name, function):
    if function.__module__.startswith("numpy") or getattr(function, "__wrapped__", None) is getattr(np, name, ...):
        return f"`np.{name}`, whose result accepts traced values."
    kernel = getattr(getattr(function, "spec", None), "ff", None)
    if isinstance(kernel, np.ufunc):
        library = "np" if getattr(np, kernel.__name__, None) is kernel else "scipy.special"
        return f"`{library}.{kernel.__name__}` as an op, in every mode and at every order."
    return _doc(function) or f"`np.{name}`, for traced values too."


def _doc(x):
    """The docstring, without backticks round its types, which are set as code anyway."""
    return TYPE_LINE.sub(lambda line: line[0].replace("``", ""), inspect.getdoc(x) or "")


def _signature(function):
    """The parameters and their defaults. Annotations are left out, since nearly all say `Value`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return "(*args, **kw)"
    plain = [
        p.replace(annotation=p.empty, default=... if p.default is not p.empty and "<" in repr(p.default) else p.default)
        for p in parameters
    ]
    return str(inspect.Signature(plain)).replace("=Ellipsis", "=...")
