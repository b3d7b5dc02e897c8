"""Work out from a function's bytecode which parts of its variables it can read.

Only straight chains such as ``self.options["rate"]`` are followed. A value that is used in any other
way escapes, and all of it may then be read. So bytecode that is not recognised here costs extra
probes, and never hides a change.
"""

import dis
import functools
import types
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_SKIPPED = frozenset({"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL", "NOT_TAKEN"})
_KINDS = {
    "LOAD_GLOBAL": "global",
    "LOAD_NAME": "global",
    "LOAD_DEREF": "local",
    "LOAD_CLASSDEREF": "local",
    "LOAD_FROM_DICT_OR_DEREF": "local",
    "LOAD_CONST": "constant",
    "LOAD_SMALL_INT": "constant",
    "LOAD_ATTR": "attribute",
    "LOAD_METHOD": "attribute",
    "LOAD_SUPER_ATTR": "attribute",
    "IMPORT_FROM": "attribute",
    "BINARY_SUBSCR": "subscript",
    "STORE_GLOBAL": "store global",
    "STORE_DEREF": "store local",
}
_OPERATORS = {"[]": "subscript", "+": "add", "+=": "add"}
_VARIABLES = ("global", "local")
_SIMPLE = ("global", "local", "constant")

# The instructions that follow the load of x in ``x.name += 1`` and in ``x[key] += 1``.
_COUNT_IN_ATTRIBUTE = ("COPY", "attribute", _SIMPLE, "add", "SWAP", "STORE_ATTR")
_COUNT_IN_ITEM = (_SIMPLE, "COPY", "COPY", "subscript", _SIMPLE, "add", "SWAP", "SWAP", "STORE_SUBSCR")

_BY_ANY_NAME = frozenset({"vars", "__dict__", "asdict", "astuple", "attrgetter", "methodcaller", "__getattribute__"})
_MAKE_INSTANCES = frozenset({"type", "__class__", "replace"})
_NUMBER_TYPES = {"int": int, "float": float}


class Use:
    """What code does with one value.

    `attributes` and `items` say what it does in turn with the parts that it reads under a constant
    name or key. `aliases` are the uses of the variables that the value is stored in.
    """

    def __init__(self, escapes: bool = False) -> None:
        self.escapes = escapes
        self.attributes: dict[str, Use] = defaultdict(Use)
        self.items: dict[Any, Use] = defaultdict(Use)
        self.aliases: list[Use] = []
        self.called_bare = False
        """Whether it is called with no arguments, which for a random generator means with no seed."""


ANY_USE = Use(escapes=True)


class Reads:
    """What a code object, with the functions and comprehensions inside it, reads.

    Attributes
    ----------
    variables, globals, imports
        The use of each parameter, local and closure variable; of each global; and of each module
        that it imports, by name and relative level.
    all_globals
        The use of the dict that ``globals()`` gives.
    attributes
        Every use of an attribute, by its name, whatever object it belongs to.
    any_attribute
        Whether it reads attributes whose names are computed, as ``getattr(x, name)`` does.
    asks_types, number_types
        Whether it calls `type`, and the number types that it names and so could compare the answer with.
    """

    def __init__(self, code: types.CodeType) -> None:
        self.variables: dict[str, Use] = defaultdict(Use)
        self.globals: dict[str, Use] = defaultdict(Use)
        self.all_globals = Use()
        self.imports: set[tuple[str, int]] = set()
        self.attributes: dict[str, list[Use]] = defaultdict(list)
        self.any_attribute = self.asks_types = False
        self.number_types: set[type] = set()
        self._steps, self._free = list(_steps(code)), code.co_freevars
        self._read_instructions()
        if not self.asks_types:
            self.number_types.clear()
        elif "issubclass" in self.globals or "issubdtype" in self.attributes:
            self.number_types.update(_NUMBER_TYPES.values())
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self._include(inner)
        if "super" in self.globals and code.co_argcount:
            self.variables[code.co_varnames[0]].escapes = True
        evaluates = not self.globals.keys().isdisjoint(("eval", "exec"))  # The text may name anything.
        self.all_globals.escapes |= evaluates
        self.any_attribute |= evaluates
        if evaluates or "locals" in self.globals:
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                self.variables[name].escapes = True
        names = self.globals.keys() | self.attributes.keys()
        self.any_attribute |= not names.isdisjoint(_BY_ANY_NAME)
        if not names.isdisjoint(_MAKE_INSTANCES):
            self.attributes["__init__"].append(ANY_USE)
        del self._steps

    def _include(self, code: types.CodeType) -> None:
        inner = reads_of(code)
        for name in code.co_freevars:
            self.variables[name].aliases.append(inner.variables[name])
        for name, use in inner.globals.items():
            self.globals[name].aliases.append(use)
        for name, uses in inner.attributes.items():
            self.attributes[name] += uses
        self.all_globals.aliases.append(inner.all_globals)
        self.imports |= inner.imports
        self.any_attribute |= inner.any_attribute
        self.asks_types |= inner.asks_types
        self.number_types |= inner.number_types

    def _at(self, i: int, *pattern: str | tuple[str, ...]) -> bool:
        """Whether the instructions from `i` on are of these kinds. A tuple allows any of its kinds."""
        kinds = [kind for kind, _ in self._steps[i : i + len(pattern)]]
        return len(kinds) == len(pattern) and all(
            kind in wanted if type(wanted) is tuple else kind == wanted
            for kind, wanted in zip(kinds, pattern, strict=True)
        )

    def _read_instructions(self) -> None:
        i = 0
        while i < len(self._steps):
            kind, argument = self._steps[i]
            self._note_special(i)
            if kind in _VARIABLES:
                i = self._follow_variable(i)
            elif kind == "attribute":
                self.attributes[argument].append(use := Use())
                i = self._follow(use, i + 1)
            else:
                i += 1

    def _note_special(self, i: int) -> None:
        """Note the instructions that read something other than a variable or a named attribute."""
        kind, argument = self._steps[i]
        if kind == "IMPORT_NAME":
            self.imports.add((argument, self._steps[i - 2][1]))
        elif kind == "MATCH_CLASS":
            self.any_attribute = True
        elif kind in ("COMPARE_OP", "CONTAINS_OP") and not self._at(i - 1, "constant"):
            if kind == "CONTAINS_OP" or argument in ("==", "!="):
                self.attributes["__eq__"] = [ANY_USE]
        elif kind in ("constant", "global") and type(argument) is str and argument in _NUMBER_TYPES:
            self.number_types.add(_NUMBER_TYPES[argument])
        elif kind == "global" and argument == "type":
            self.asks_types |= self._steps[i + 1] != ("local", "self")
        elif kind == "global" and argument in ("getattr", "hasattr"):
            if self._at(i + 1, _VARIABLES, "constant", (*_SIMPLE, "CALL")) and self._ends_call(i + 3):
                self.attributes[self._steps[i + 2][1]].append(ANY_USE)
            else:
                self.any_attribute = True

    def _ends_call(self, i: int) -> bool:
        """Whether a call comes at `i`, or after one more simple argument."""
        return self._at(i, "CALL") or self._at(i, _SIMPLE, "CALL")

    def _follow_variable(self, i: int) -> int:
        kind, name = self._steps[i]
        if self._steps[i : i + 2] == [("global", "globals"), ("CALL", 0)]:
            return self._follow(self.all_globals, i + 2)
        counts = self._at(i + 1, "constant", "add", f"store {kind}") and self._steps[i + 3][1] == name
        if counts and (kind == "global" or name in self._free):
            return i + 4  # ``calls += 1`` reads a counter only in order to write it.
        return self._follow((self.globals if kind == "global" else self.variables)[name], i + 1)

    def _follow(self, use: Use, i: int) -> int:
        """Add to `use` the chain of attributes and items that starts at `i`. Gives the place after the chain."""
        while True:
            kind, argument = self._steps[i]
            if self._steps[i] == ("attribute", "get") and self._is_constant_lookup(i + 1):
                self.attributes["get"].append(ANY_USE)
                use.items[self._steps[i + 1][1]].escapes = True
                return i + 2
            if kind == "attribute":
                use, i = use.attributes[argument], i + 1
                self.attributes[argument].append(use)
            elif self._at(i, "constant", "subscript"):
                use, i = use.items[argument], i + 2
            else:
                return self._end_chain(use, i)

    def _is_constant_lookup(self, i: int) -> bool:
        """Whether the instructions from `i` complete ``.get(constant)`` or ``.get(constant, default)``."""
        if self._at(i, "constant", "CALL"):
            return self._steps[i + 1][1] == 1
        return self._at(i, "constant", _SIMPLE, "CALL") and self._steps[i + 2][1] == 2

    def _end_chain(self, use: Use, i: int) -> int:
        if self._at(i, *_COUNT_IN_ATTRIBUTE):
            return i + 2
        use.called_bare |= self._steps[i] == ("CALL", 0) or self._steps[i : i + 2] == [("constant", None), ("CALL", 1)]
        if self._at(i, "store local") and self._steps[i][1] not in self._free:
            use.aliases.append(self.variables[self._steps[i][1]])
        elif not (self._at(i, "STORE_ATTR") or self._at(i, _SIMPLE, "STORE_SUBSCR") or self._at(i, *_COUNT_IN_ITEM)):
            use.escapes = True
        return i


def _steps(code: types.CodeType) -> Iterator[tuple[str, Any]]:
    """The instructions as pairs of a kind and an argument, in one form for every version of Python."""
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if "_FAST" in name:  # One instruction may do two things, as STORE_FAST_LOAD_FAST does.
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            for verb, variable in zip(verbs, argument if type(argument) is tuple else [argument], strict=False):
                yield "local" if verb == "LOAD" else "store local", variable
        elif name == "BINARY_OP":
            yield _OPERATORS.get(instruction.argrepr, name), None
        elif name not in _SKIPPED:
            yield _KINDS.get(name, name), argument


@functools.lru_cache(maxsize=2048)
def reads_of(code: types.CodeType) -> Reads:
    """What `code` reads."""
    return Reads(code)
