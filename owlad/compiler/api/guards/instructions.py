"""A function's instructions, in one form for every version of Python, and how values and control flow among them."""

import dis
import types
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
_OPERATORS = {"[]": "subscript", "+": "add", "+=": "add", "@": "matmul"}
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})


class Instructions:
    """The instructions of `code`. Each of the `steps` is a pair of a kind and an argument."""

    def __init__(self, code: types.CodeType) -> None:
        self.steps: list[tuple[str, Any]] = []
        self._originals: list[dis.Instruction] = []
        self._growths: list[int] = []
        bytecode, growth = dis.Bytecode(code), 0
        for instruction in bytecode:
            growth += dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
            steps = _steps_of(instruction)
            for step in steps:
                self.steps.append(step)
                self._originals.append(instruction)
                self._growths.append(growth if len(steps) == 1 else 1 if step[0] == "local" else -1)
                growth = 0
        self._jumps = [(x.offset, x.argval) for x in self._originals if x.opcode in _JUMPS]
        self._handlers = [(x.start, x.target) for x in bytecode.exception_entries]  # type: ignore[attr-defined]

    def at(self, i: int, *pattern: str | tuple[str, ...]) -> bool:
        """Whether the steps from `i` on are of these kinds. A tuple allows any of its kinds."""
        kinds = [kind for kind, _ in self.steps[i : i + len(pattern)]]
        return len(kinds) == len(pattern) and all(
            kind in wanted if type(wanted) is tuple else kind == wanted
            for kind, wanted in zip(kinds, pattern, strict=True)
        )

    def consumer(self, start: int) -> int | None:
        """The step that takes the value on top of the stack at `start`, unless a jump or a copy comes first."""
        above = 0
        for i in range(start, len(self.steps)):
            if self._originals[i].opcode in _JUMPS or self.at(i, ("COPY", "SWAP")):
                return None
            above += self._growths[i]
            if above <= 0:
                return i
        return None

    def argument(self, start: int, call: int) -> int:
        """Which argument of the step `call` the value on top of the stack at `start` is. The function is negative."""
        return self.steps[call][1] - 1 - sum(self._growths[start:call])

    def is_callee(self, start: int, call: int) -> bool:
        """Whether the step `call` calls the value on top of the stack at `start`, and does not just pass it."""
        return self.argument(start, call) < 0

    def positions(self, i: int) -> tuple[Any, ...]:
        """The lines and columns of the source of step `i`."""
        return tuple(self._originals[i].positions or (None,))

    def is_in_loop(self, i: int) -> bool:
        """Whether step `i` may run more than once in one call."""
        return any(target <= self._originals[i].offset <= source for source, target in self._jumps)

    def always_precedes(self, first: int, second: int) -> bool:
        """Whether every path to step `second` goes through step `first`."""
        start, end = self._originals[first].offset, self._originals[second].offset
        entries = [source for source, target in (*self._jumps, *self._handlers) if start < target <= end]
        return first < second and all(start < source <= end for source in entries)


def _steps_of(instruction: dis.Instruction) -> list[tuple[str, Any]]:
    name, argument = instruction.opname, instruction.argval
    if "_FAST" in name:  # One instruction may do two things, as STORE_FAST_LOAD_FAST does.
        kinds = ["local" if word == "LOAD" else "store local" for word in name.split("_") if word in ("LOAD", "STORE")]
        return list(zip(kinds, argument if type(argument) is tuple else [argument], strict=False))
    if name == "BINARY_OP":
        return [(_OPERATORS.get(instruction.argrepr, name), None)]
    return [] if name in _SKIPPED else [(_KINDS.get(name, name), argument)]
