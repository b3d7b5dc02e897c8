"""Python's rules for a binary operator, with each method that they run passed through `resolve`."""

import operator
from types import FunctionType
from typing import Any

from owlad.rewriting.objects import member, special
from owlad.tracing.control_releases import is_python_control
from owlad.tracing.traced import Traced

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def operate(name: str, a: Any, b: Any) -> Any:
    """The binary operator `name`, such as "add" or "iadd", where an operand may be of the user's class."""
    plain = name[1:] if name.startswith("i") else name
    forward, reflected = f"__{plain}__", f"__{_MIRRORED.get(plain, 'r' + plain)}__"
    attempts = [(a, forward, b), (b, reflected, a)]
    if type(a) is type(b):
        attempts = attempts if name in _MIRRORED else attempts[:1]
    elif type(a) in type(b).__mro__ and (name in _MIRRORED or member(type(b), reflected) != member(type(a), reflected)):
        attempts.reverse()  # A subclass goes first.
    if issubclass(type(a), Traced) and is_python_control(getattr(member(type(b), reflected), "__module__", None)):
        attempts = attempts[1:]  # A gain would only hand itself over to the system, and note that as a risk.
    elif plain != name:
        attempts.insert(0, (a, f"__{name}__", b))
    if any(type(member(type(x), method)) is FunctionType for x, method, _ in attempts):
        for x, method, other in attempts:
            run = None if _joins_sequences(x, method) else special(x, method)
            if run is not None and (result := run(other)) is not NotImplemented:
                return result
    return getattr(operator, f"__{name}__")(a, b)  # Python's last resort, or its error.


def _joins_sequences(x: Any, method: str) -> bool:
    """Whether this is the `+` or `*` of a built-in sequence, which Python tries only after the other operand's."""
    owner = getattr(member(type(x), method), "__objclass__", None)
    return owner in (list, tuple, str, bytes) and method.endswith(("add__", "mul__"))
