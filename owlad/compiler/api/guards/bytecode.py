"""Work out from a function's bytecode which parts of its variables it can read.

Only straight chains such as ``self.options["rate"]`` are followed. A value that is used in any other
way escapes, and all of it may then be read. So bytecode that is not recognised here costs extra
probes, and never hides a change.
"""

import functools
import types
from collections import defaultdict
from typing import Any, Literal, NamedTuple

from owlad.compiler.api.guards.instructions import Instructions
from owlad.tracing.callers import Position, has_handler
from owlad.tracing.rewritten import as_written

_VARIABLES = ("global", "local")
_SIMPLE = ("global", "local", "constant")

# Functions that are known by their names: those that read only a shape, only multiply, or only show a message, and
# the transforms that call their function once.
_MEASURING = frozenset({"len", "np.zeros_like", "np.ones_like", "np.shape", "np.size", "np.ndim"})
_MULTIPLYING = frozenset({"np.dot", "np.matmul"})
_SHOWING = frozenset(
    ["print", *(f"{log}.{level}" for log in ("log", "logger", "logging") for level in ("debug", "info", "warning"))]
)
_CALLING = frozenset({"grad", "value_and_grad", "owlad.grad", "owlad.value_and_grad"})

_BY_ANY_NAME = frozenset({"vars", "__dict__", "asdict", "astuple", "attrgetter", "methodcaller", "__getattribute__"})
_MAKE_INSTANCES = frozenset({"type", "__class__", "replace"})
_NUMBER_TYPES = {"int": int, "float": float}


class Site(NamedTuple):
    """An instruction, outside any loop, that takes a value as a factor of a matrix product or calls it."""

    position: Position
    kind: Literal["product", "call"]


class Argument(NamedTuple):
    """The argument at `place` in a call that `code` makes to the function in a global or a closure variable."""

    code: types.CodeType
    is_global: bool
    callee: str
    place: int


class Use:
    """What code does with one value.

    `attributes` and `items` say what it does in turn with the parts that it reads under a constant
    name or key. `aliases` are the uses of the variables that the value is stored in. `measures` names the
    functions, such as `len`, that are given the value and read only its shape. `arguments` are the calls that it is
    passed to. `sites` has an entry for each other use, which is None unless a `Site` describes it.
    """

    def __init__(self, escapes: bool = False) -> None:
        self.sites: list[Site | None] = [None] if escapes else []
        self.attributes: dict[str, Use] = defaultdict(Use)
        self.items: dict[Any, Use] = defaultdict(Use)
        self.aliases: list[Use] = []
        self.measures: set[str] = set()
        self.arguments: list[Argument] = []
        self.is_written = False
        """Whether one of its items is assigned to."""
        self.called_bare = False
        """Whether it is called with no arguments, which for a random generator means with no seed."""

    @property
    def escapes(self) -> bool:
        """Whether any part of the value may be read."""
        return bool(self.sites)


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
    arguments
        Every `Argument` in those uses.
    any_attribute
        Whether it reads attributes whose names are computed, as ``getattr(x, name)`` does.
    asks_types, number_types
        Whether it calls `type`, and the number types that it names and so could compare the answer with.
    catches
        Whether it can catch an error.
    """

    def __init__(self, code: types.CodeType) -> None:
        self.variables: dict[str, Use] = defaultdict(Use)
        self.globals: dict[str, Use] = defaultdict(Use)
        self.all_globals = Use()
        self.imports: set[tuple[str, int]] = set()
        self.attributes: dict[str, list[Use]] = defaultdict(list)
        self.arguments: set[Argument] = set()
        self.any_attribute = self.asks_types = False
        self.number_types: set[type] = set()
        self.catches = has_handler(code)
        self._code, self._instructions = code, Instructions(code)
        self._steps, self._at, self._free = self._instructions.steps, self._instructions.at, code.co_freevars
        self._callees: dict[int, str] = {}  # By the step of a call, the name of its function.
        self._helpers: dict[int, tuple[int, int]] = {}  # Likewise its variable's step, and the first argument it gets.
        self._stores: dict[tuple[Any, str], list[int]] = defaultdict(list)  # The steps of each ``variable.name = ...``.
        self._read_instructions()
        if not self.asks_types:
            self.number_types.clear()
        elif "issubclass" in self.globals or "issubdtype" in self.attributes:
            self.number_types.update(_NUMBER_TYPES.values())
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self._include(inner)
        if "super" in self.globals and code.co_argcount:
            self.variables[code.co_varnames[0]].sites.append(None)
        evaluates = not self.globals.keys().isdisjoint(("eval", "exec"))  # The text may name anything.
        self.all_globals.sites += [None] if evaluates else []
        self.any_attribute |= evaluates
        if evaluates or "locals" in self.globals:
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                self.variables[name].sites.append(None)
        names = self.globals.keys() | self.attributes.keys()
        self.any_attribute |= not names.isdisjoint(_BY_ANY_NAME)
        if not names.isdisjoint(_MAKE_INSTANCES):
            self.attributes["__init__"].append(ANY_USE)
        del self._instructions, self._steps, self._at, self._callees, self._helpers, self._stores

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
        self.arguments |= inner.arguments
        self.any_attribute |= inner.any_attribute
        self.asks_types |= inner.asks_types
        self.catches |= inner.catches
        self.number_types |= inner.number_types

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
        use = (self.globals if kind == "global" else self.variables)[name]
        if self._at(i + 1, "STORE_ATTR"):
            self._stores[self._steps[i], self._steps[i + 1][1]].append(i + 1)
        elif self._reads_own_store(i):
            # The attribute is looked up, since it may be a property, but its value from before the call is not read.
            self.attributes[self._steps[i + 1][1]].append(use.attributes[self._steps[i + 1][1]])
            return self._follow(Use(), i + 2)
        message_end = self._note_callee(i)
        return max(self._follow(use, i + 1), message_end)

    def _reads_own_store(self, i: int) -> bool:
        """Whether the steps from `i` read an attribute that this call has always set by then."""
        kind, name = self._steps[i]
        stores = self._stores.get((self._steps[i], self._steps[i + 1][1])) if self._at(i + 1, "attribute") else None
        if not stores or (f"store {kind}", name) in self._steps:
            return False
        return any(self._instructions.always_precedes(store, i) for store in stores)

    def _note_callee(self, i: int) -> int:
        """Note the name of the function, if the variable at `i` starts a call.

        If the call's arguments only go into a message, so that they need no probes, this gives the step of the call.
        """
        end = i + 1
        while self._at(end, "attribute"):
            end += 1
        call = self._instructions.consumer(end)
        if call is None or not self._at(call, "CALL"):
            return i
        if not self._instructions.is_callee(end, call):
            if end == i + 1 == call and self._steps[call][1] == 1 and self._callees.get(call) in _CALLING:
                self._note_gradient(i, call + 1)
            return i
        if end == i + 1:
            self._helpers[call] = i, 0
        name = self._callees[call] = ".".join(name for _, name in self._steps[i:end])
        is_error = self._at(call - 1, "BUILD_STRING", "CALL", "RAISE_VARARGS") and self._steps[call][1] == 1
        has_calls = any(kind.startswith("CALL") for kind, _ in self._steps[end:call])
        return call if (name in _SHOWING or is_error) and not has_calls else i

    def _note_gradient(self, i: int, end: int) -> None:
        """Note that in ``grad(f)(x, y)``, where f is at `i`, the arguments after the first reach f as they are."""
        call = self._instructions.consumer(end)
        if call is not None and self._at(call, "CALL") and self._instructions.is_callee(end, call):
            self._helpers[call] = i, 1

    def _follow(self, use: Use, i: int) -> int:
        """Add to `use` the chain of attributes and items that starts at `i`. Gives the place after the chain."""
        while True:
            kind, argument = self._steps[i]
            if self._steps[i] == ("attribute", "get") and self._is_constant_lookup(i + 1):
                self.attributes["get"].append(ANY_USE)
                use.items[self._steps[i + 1][1]].sites.append(None)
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
        if self._at(i, "COPY", "attribute") and self._is_added_to(i + 2, "SWAP", "STORE_ATTR"):  # ``x.name += ...``
            return i + 2
        if self._at(i, _SIMPLE, "COPY", "COPY", "subscript") and self._is_added_to(
            i + 4, "SWAP", "SWAP", "STORE_SUBSCR"
        ):
            use.is_written = True
            return i
        use.called_bare |= self._steps[i] == ("CALL", 0) or self._steps[i : i + 2] == [("constant", None), ("CALL", 1)]
        if self._at(i, "store local") and self._steps[i][1] not in self._free:
            use.aliases.append(self.variables[self._steps[i][1]])
        elif self._steps[i] == ("CALL", 1) and self._callees.get(i) in _MEASURING:
            use.measures.add(self._callees[i])
        elif self._at(i, _SIMPLE, "STORE_SUBSCR"):
            use.is_written = True
        elif argument := self._argument(i):
            use.arguments.append(argument)
            self.arguments.add(argument)
        elif not self._at(i, "STORE_ATTR"):
            use.sites.append(self._site(i))
        return i

    def _is_added_to(self, i: int, *store: str) -> bool:
        """Whether the value that was loaded just before `i` is only added to, and stored again."""
        step = self._instructions.consumer(i)
        return step is not None and self._at(step, "add", *store)

    def _argument(self, i: int) -> Argument | None:
        """The argument of a named function, if that is what the value that was loaded just before `i` becomes."""
        call = self._instructions.consumer(i)
        if call not in self._helpers or call is None or self._at(call - 1, "KW_NAMES"):
            return None
        (variable, first), place = self._helpers[call], self._instructions.argument(i, call)
        kind, name = self._steps[variable]
        if place < first or (kind == "local" and name not in self._free) or self._callees.get(call) in _CALLING:
            return None
        return None if (f"store {kind}", name) in self._steps else Argument(self._code, kind == "global", name, place)

    def _site(self, i: int) -> Site | None:
        """What is done with the value that was loaded just before `i`."""
        instructions = self._instructions
        step = instructions.consumer(i)
        if step is None or instructions.is_in_loop(step) or None in instructions.positions(step):
            return None
        position, callee = Position(self._code, instructions.positions(step)), self._callees.get(step)
        if callee in _CALLING and not instructions.is_callee(i, step):  # In ``grad(f)(x)``, the second call runs f.
            return site if (site := self._site(step + 1)) and site.kind == "call" else None
        if self._at(step, "CALL") and instructions.is_callee(i, step):
            return Site(position, "call")
        return Site(position, "product") if self._at(step, "matmul") or callee in _MULTIPLYING else None


@functools.lru_cache(maxsize=2048)
def reads_of(code: types.CodeType) -> Reads:
    """What `code` reads. Rewritten code hides that behind its hooks, so it is read as it was written."""
    return Reads(as_written(code))
