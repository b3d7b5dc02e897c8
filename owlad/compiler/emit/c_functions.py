"""Write a program's tree of statements as C functions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.emit.c_nests import NestWriter, pointer
from owlad.compiler.emit.reroll import Function, outlined
from owlad.compiler.lowering import c_types
from owlad.compiler.lowering.ir import (
    Buffer,
    Call,
    Check,
    For,
    If,
    Literal,
    Offset,
    Ref,
    Stage,
    Statement,
    Status,
    Swap,
    walk,
)

PYTHON = {"python": "struct owlad_python *"}
"""The parameter through which hosted code reaches Python."""


class Launch(Statement):
    """Runs a stage on the threads of hosted code."""


class Code(NamedTuple):
    """The `lines` of a function's body, and by name the type of each pointer that they use."""

    lines: list[str]
    pointers: dict[str, str]


class Writer(NestWriter):
    """Writes statements. A value or a variable that two functions use is passed through a slot in the work memory.

    `cold_lines` counts the lines of the functions that run straight through, once.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.cold_lines = 0
        self.homes: dict[Statement, tuple[Function, int, int]] = {}
        """The function, the round and the line at which each statement stands."""
        self.crossing: set[Statement] = set()
        self.users: dict[Buffer, set[Function]] = defaultdict(set)
        """The functions that name each variable."""
        self._slots: dict[Any, Ref] = {}

    def stop(self, status: Status) -> str:
        """The C that ends the program early."""
        return f"return {status.value};"

    def without_stages(self, steps: Sequence[Statement]) -> list[Statement]:
        """`steps`, with a call in place of each stage."""
        for step in steps:
            step.bodies = list(map(self.without_stages, step.bodies))
        return [self.call(step) if type(step) is Stage else step for step in steps]

    def whole(self) -> tuple[str, dict[str, str]]:
        """Define the program's functions. Gives the call that runs it, and the pointers which that takes."""
        root = Function(rounds=[outlined(self.without_stages(self.program.steps))])
        self.survey(root)
        return self.define(root, in_loop=False)

    def survey(self, function: Function) -> None:
        """Note what `function` shares with the functions before it."""
        for r, steps in enumerate(function.rounds):
            self.homes.update({step: (function, r, line) for line, step in enumerate(walk(steps))})
        for column in zip(*map(walk, function.rounds), strict=True):
            if type(column[0]) is Function:
                self.survey(column[0])
            for used in zip(*[step.uses() for step in column], strict=True):
                if type(first := used[0]) is Statement and not self.is_local(function, used):
                    self.crossing.update(used)
                elif type(first) is Buffer and (first.base or first.role == "variable"):
                    self.users[first.base or first].add(function)

    def is_local(self, function: Function, column: Sequence[Statement]) -> bool:
        """Whether, in every round, the value is that round's own, from one line."""
        line = self.homes[column[0]][2]
        return all(self.homes[step] == (function, r, line) for r, step in enumerate(column))

    def slot(self, x: Statement | Buffer) -> Ref:
        """The work entry through which a value or a variable is passed."""
        if x not in self._slots:
            self._slots[x] = Ref(Buffer("work", x.dtype, 1), self.program.reserve(x.dtype, 1))
        return self._slots[x]

    def code(self, function: Function, in_loop: bool = False, depth: int = 1) -> Code:
        """The body of a function that has been surveyed."""
        return _Body(self, function).write(in_loop, depth)

    def define(self, function: Function, in_loop: bool) -> tuple[str, dict[str, str]]:
        """Define a function. Gives the call that runs it, and the pointers which that takes."""
        lines, pointers = self.code(function, in_loop)
        name, marks = f"{self.prefix}block{len(self.definitions)}", ""
        if not self.export:
            is_hot = in_loop or len(function.rounds) > 1 or any(type(x) is For for x in walk(function.rounds[0]))
            marks = "OWLAD_HOT " if is_hot else "OWLAD_COLD "
            self.cold_lines += 0 if is_hot else len(lines)
        parameters = ", ".join(kind + key for key, kind in pointers.items()) or "void"
        body = "\n".join([*lines, "    return 0;"])
        self.definitions.append(f"{marks}{self.qualifier} int {name}({parameters})\n{self.opening}{body}\n}}")
        return f"{name}({', '.join(pointers)})", pointers


def _callees(function: Function) -> set[Function]:
    direct = {step for step in walk(function.rounds[0]) if type(step) is Function}
    return direct.union(*map(_callees, direct))


class _Body:
    """Writes one function. A *column* has one statement or operand from each of its rounds."""

    def __init__(self, writer: Writer, function: Function) -> None:
        self.writer, self.function, self.callees = writer, function, _callees(function)
        self.has_loops = any(type(step) is For for step in walk(function.rounds[0]))
        self.pointers: dict[str, str] = {}
        self.names: dict[Any, str] = {}
        """The variables, the outside values and the tables that have been declared."""
        self.head: list[str] = []
        self.tail: list[str] = []

    def write(self, in_loop: bool, depth: int) -> Code:
        rounds = self.function.rounds
        lines = self.lines(rounds, in_loop, depth + (len(rounds) > 1))
        if len(rounds) > 1:
            lines = [f"    for (long step = 0; step < {len(rounds)}; step++) {{", *lines, "    }"]
        head, tail = (["    " * depth + line for line in part] for part in (self.head, self.tail))
        return Code([*head, *lines, *tail], self.pointers)

    def lines(self, rounds: Sequence[Sequence[Statement]], in_loop: bool, depth: int) -> list[str]:
        lines, indent = [], "    " * depth
        for column in zip(*rounds, strict=True):
            step = column[0]
            lines.append(self.writer.line(step, indent + self.statement(column, in_loop)))
            for k, body in enumerate(step.bodies):
                lines += [indent + "} else {"] if k and body else []
                lines += self.lines([body], in_loop or type(step) is For, depth + 1)
            lines += [indent + "}"] if step.bodies else []
        return lines

    def statement(self, column: Sequence[Statement], in_loop: bool) -> str:
        writer, step = self.writer, column[0]
        if type(step) is Function:
            call, pointers = writer.define(step, in_loop)
            self.pointers |= pointers
            return f"{{ int status = {call}; if (status) return status; }}"
        if type(step) is Swap:
            a, b = (self.variable(x.buffer.base) for x in step.operands)
            return f"{{ int64_t other = {a}; {a} = {b}; {b} = other; }}"
        operands = list(map(self.operand, zip(*[x.operands for x in column], strict=True)))
        text = step.form.format(*operands)
        self.pointers |= PYTHON if isinstance(step, (Call, Launch)) else {}
        if isinstance(step, Check):
            return f"if ({text}) {writer.stop(step.status)}"
        if type(step) is For:
            return f"for ({operands[0]} = 0; {text}; {operands[0]}++) {{"
        if type(step) is If:
            return f"if ({text}) {{"
        if step.dtype is None:
            return text
        name = f"s{writer.homes[step][2]}"
        text = f"{writer.variable(step.dtype)} {name} = {text};"
        return text if writer.crossing.isdisjoint(column) else f"{text} {self.slots(column)} = {name};"

    def operand(self, column: Sequence[Any]) -> str:
        first = column[0]
        if type(first) is Literal:
            return self.by_round([x.value for x in column], first.dtype)
        if type(first) is Statement:
            return self.value(column)
        buffer = first.buffer
        if buffer.role == "variable":
            return self.variable(buffer)
        terms = [self.variable(buffer.base)] if buffer.base else []
        terms += [self.value([x.at for x in column])] if first.at else []
        terms.append(self.by_round([x.buffer.offset + x.offset for x in column], c_types.I64))
        offset = " + ".join(terms).removesuffix(" + 0")
        if type(first) is Offset:
            return offset
        if buffer.role == "held":
            self.pointers |= PYTHON
            number = self.by_round([x.buffer.number for x in column], c_types.I64)
            memory = f"(({pointer(buffer)})OWLAD_DATA(python->memory, {number}))"
        else:
            self.pointers[memory := buffer.name] = pointer(buffer)
        return f"{memory}[{offset}]" if type(first) is Ref else memory if offset == "0" else f"&{memory}[{offset}]"

    def slots(self, column: Sequence[Statement | Buffer]) -> str:
        return self.operand(list(map(self.writer.slot, column)))

    def value(self, column: Sequence[Statement]) -> str:
        """An earlier statement's value. A function with loops fetches one from outside only once."""
        if self.writer.is_local(self.function, column):
            return f"s{self.writer.homes[column[0]][2]}"
        if not self.has_loops:
            return self.slots(column)
        if (x := column[0]) not in self.names:
            self.names[x] = f"given{len(self.names)}"
            self.head.append(f"{self.writer.variable(x.dtype)} {self.names[x]} = {self.slots(column)};")
        return self.names[x]

    def variable(self, x: Buffer) -> str:
        """A variable is a local one, or a local copy of its slot, unless a function that this one calls uses it too."""
        users = self.writer.users[x]
        if not self.callees.isdisjoint(users):
            return self.slots([x])
        if x not in self.names:
            self.names[x] = x.name
            self.head.append(f"{self.writer.variable(x.dtype)} {x.name} = {self.slots([x]) if len(users) > 1 else 0};")
            self.tail += [f"{self.slots([x])} = {x.name};"] if len(users) > 1 else []
        return x.name

    def by_round(self, numbers: Sequence[Any], dtype: np.dtype) -> str:
        """An expression for ``numbers[step]``: a constant, a linear function of the step, or a table's entry."""
        is_small = dtype == c_types.I64 and max(map(abs, numbers)) < 1 << 31
        items = [str(x) if is_small and x >= 0 else c_types.operand(x, dtype) for x in numbers]
        if len(set(items)) == 1:
            return items[0]
        if is_small and len(set(np.diff(numbers))) == 1:
            return f"({numbers[0]} + {numbers[1] - numbers[0]} * step)"
        if (key := (dtype, ", ".join(items))) not in self.names:
            self.names[key] = f"table{len(self.names)}"
            self.head.append(f"static const {c_types.TYPES[dtype]} {self.names[key]}[] = {{{key[1]}}};")
        return f"{self.names[key]}[step]"
