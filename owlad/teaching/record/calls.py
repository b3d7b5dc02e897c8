"""A call of a library's function as the user wrote it: its name and its arguments."""

import inspect
import itertools
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np

from owlad.core.hooks import Source
from owlad.core.level import Layer
from owlad.core.spec import Spec, Value
from owlad.teaching.notation import Invocation, is_literal
from owlad.teaching.record.origins import RunningCall
from owlad.tracing.callers import Activation

_WRAPPED = ("ufunc", "original", "function")
_CONVERSIONS = "owlad.arrays.conversion"
_DEEPEST = 3


@dataclass(eq=False)
class LibraryCall:
    """One call. `variables` has the names that its `caller` then gave to values, by their numbers.

    A conversion is one that the user did not ask for by name, and is not worth showing unless its result is used.
    """

    invocation: Invocation
    source: Source | None
    caller: Activation | None
    is_loop: bool = False
    is_conversion: bool = False
    is_op: bool = False  # The function is an op, so its results are the op's outputs.
    variables: dict[int, str] = field(default_factory=dict)


def describe(running: RunningCall, operand: Callable[[Value], Any]) -> LibraryCall:
    """A call that has begun. `operand` gives what to write for an array."""
    first = running.stack[0]
    is_conversion = first.module == _CONVERSIONS
    named = ((name, activation) for activation in running.stack if (name := _name(activation)))
    name, activation = ("array", first) if is_conversion else next(named, (first.code.co_name, first))
    is_op = type(activation.variables.get("spec")) is Spec
    args, kw = _arguments(activation)
    if name == "call" and args:  # The method `__call__`.
        name, args = _kind_of(args[0]), args[1:]
    invocation = Invocation(
        name,
        [_argument(x, operand) for x in args],
        {key: _argument(x, operand) for key, x in kw.items() if x is not np._NoValue},
    )
    return LibraryCall(invocation, running.source, running.caller, running.is_loop, is_conversion, is_op)


def _name(activation: Activation) -> str:
    """The name of a running function. A wrapper has that of the public function or op that it stands for, or none."""
    name, variables = activation.code.co_name, activation.variables
    if name == "__init__" and "self" in variables:
        return type(variables["self"]).__name__
    if "<locals>" not in activation.code.co_qualname and not name.startswith("__array_"):
        return name.strip("_")
    if type(spec := variables.get("spec")) is Spec and "args" in variables:
        return spec.label
    name = next((getattr(variables[key], "__name__", "") for key in _WRAPPED if key in variables), "")
    method = variables.get("method")
    name += f".{method}" if type(method) is str and method != "__call__" else ""
    return name.strip("_") if name[:1].isalpha() or name.startswith("__") else ""


def _arguments(activation: Activation) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of a running call, without those that have their default values."""
    code, variables = activation.code, activation.variables
    if code.co_name.startswith("__array_") and "args" in variables:
        return list(variables["args"]), dict(variables.get("kw", {}))
    names, rest, keywords = inspect.getargs(code)
    positional, defaults = names[: code.co_argcount], _defaults(activation)
    given = {name: variables[name] for name in names if name in variables}
    given.pop("self" if code.co_name == "__init__" else "cls", None)
    if code.co_name == "reflected":
        given = dict(reversed(given.items()))
    kw = {name: x for name, x in given.items() if name not in defaults or x is not defaults[name]}
    leading = itertools.takewhile(kw.__contains__, [name for name in given if name in positional])
    args = [kw.pop(name) for name in list(leading)]
    kw = {name: x for name, x in kw.items() if name in defaults}
    return [*args, *variables.get(rest or "", ())], {**kw, **variables.get(keywords or "", {})}


def _defaults(activation: Activation) -> dict[str, Any]:
    """The default values of a running function, if it can be found under its own name."""
    first, *others = activation.code.co_qualname.split(".")
    function: Any = activation.globals.get(first)
    for name in others:
        function = getattr(function, name, None)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _argument(x: Any, operand: Callable[[Value], Any], depth: int = 0) -> Any:
    """What to write for an argument: a Name, a number, some text, or a list of those."""
    kind = type(x)
    if kind is np.ndarray and x.dtype.kind == "O":
        return _argument(x.tolist(), operand, depth)
    if issubclass(kind, (Layer, np.ndarray, np.bool_, Number)):
        return operand(x)
    if kind is list or (kind is tuple and not all(type(item) is int for item in x)):
        return [_argument(item, operand, depth + 1) for item in x] if depth < _DEEPEST else "[...]"
    if is_literal(x):
        return str(x) if issubclass(kind, np.dtype) else reprlib.repr(x)
    return str(getattr(x, "__name__", _kind_of(x))) if callable(x) else _kind_of(x)


def _kind_of(x: Any) -> str:
    return type(x).__name__.removesuffix("_gen")  # SciPy's `norm` is a `norm_gen`.
